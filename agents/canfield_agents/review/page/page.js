"use strict";
// Position k is the one after k moves. It is shown with move k + 1 marked on it.
// All text goes in through textContent, so an agent's name is never read as HTML.

const byId = (id) => document.getElementById(id);
const overview = JSON.parse(byId("overview-data").textContent);
const games = JSON.parse(byId("games-data").textContent);
const SIGNS = { C: "♣\uFE0E", S: "♠\uFE0E", D: "♦\uFE0E", H: "♥\uFE0E" }; // as text, not emoji
let game = games[0];
let at = 0;

function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function emptied(id) {
  byId(id).replaceChildren();
  return byId(id);
}

function say(id, text) {
  byId(id).textContent = text;
  byId(id).hidden = !text;
}

const rankLabel = (rank) => rank.replace("T", "10");
const isSeen = (letter) => (game.seen[letter] ?? 0) <= at;
const mistakes = () =>
  Object.keys(game.disputes).filter((move) => game.disputes[move].mistake).map((move) => move - 1);
const nextMistake = () => mistakes().find((position) => position > at) ?? mistakes()[0];

function face(letter) {
  const [rank, suit] = overview.cards[letter];
  return { rank: rankLabel(rank), sign: SIGNS[suit], colour: "DH".includes(suit) ? "red" : "" };
}

function pilesOf(position) {
  const [stock, waste, reserve, ...rest] = position.split(" ").map((pile) => [...pile]);
  return { stock, waste, reserve, columns: rest.slice(0, 4), foundations: rest.slice(4) };
}

// The summary and the list of games

function addTable(parent, [headings, rows]) {
  const table = add(parent, "table");
  for (const cells of [headings, ...rows]) {
    const row = add(table, "tr");
    for (const cell of cells) add(row, cells === headings ? "th" : "td", {}, cell);
  }
}

function showSummary() {
  say("heading", overview.heading);
  addTable(byId("agents"), overview.table);
  overview.agents.forEach((agent, index) => {
    add(byId("kinds"), "h2", {}, agent.label);
    addTable(add(byId("kinds"), "div", { class: "scrolls" }), agent.kinds);
    const option = add(byId("filter"), "option", { value: index }, agent.label);
    option.disabled = !games.some((each) => each.agent === index);
  });
  byId("filter").hidden = overview.agents.length < 2;
  if (games.length < overview.total) {
    const [kept, total] = [games.length, overview.total].map((n) => n.toLocaleString("en"));
    say("kept", `This page holds the ${kept} costliest of ${total} games. The summary covers all.`);
  }
}

function showList() {
  const list = emptied("games");
  const agent = byId("filter").value;
  for (const each of games.filter((one) => agent === "" || one.agent === Number(agent))) {
    const button = add(add(list, "li"), "button");
    add(button, "span", {}, each.title);
    add(button, "b", {}, each.cost.toFixed(1));
    add(button, "small", {}, overview.agents[each.agent].label);
    add(button, "small", { class: each.result }, each.result.replace("_", " "));
    button.onclick = () => {
      list.querySelector("[aria-current]")?.removeAttribute("aria-current");
      button.setAttribute("aria-current", "true");
      openGame(each);
    };
  }
  list.querySelector("button").click();
}

// The board, in the units of its viewBox

const CARD = { width: 78, height: 106, rx: 7 };
const FAN = 26; // between the cards of a column
const [TOP_ROW, BOTTOM_ROW, BOARD_WIDTH] = [32, 176, 620];
const slotX = (slot) => 20 + 94 * slot + (slot > 1 ? 32 : 0);

function addCard(board, letter, x, y) {
  const { rank, sign, colour } = face(letter);
  const card = add(board, "g", { class: `card ${colour}` });
  add(card, "rect", { x, y, ...CARD });
  add(card, "text", { x: x + 7, y: y + 21 }, rank + sign);
  add(card, "text", { x: x + CARD.width / 2, y: y + 80, class: "pip" }, sign);
}

function addMark(board, kind, [, letter, target], spots) {
  const [from, to] = letter ? [spots[letter], spots[target]] : [spots.stock, spots.waste];
  const mark = add(board, "g", { class: `mark ${kind}` });
  const side = kind === "better" ? 1 : -1; // so that two marks on one card both show
  const out = 4 + 2.25 * side;
  const [width, height] = [CARD.width + 2 * out, (from.height ?? CARD.height) + 2 * out];
  add(mark, "rect", { x: from.x - out, y: from.y - out, width, height, rx: CARD.rx + out });
  const [[x1, y1], [x2, y2]] = [from, to].map(({ x, y }) => [x + CARD.width / 2, y + 64 + 9 * side]);
  const [length, angle] = [Math.hypot(x2 - x1, y2 - y1), Math.atan2(y2 - y1, x2 - x1)];
  const transform = `translate(${x1} ${y1}) rotate(${(angle * 180) / Math.PI})`;
  add(mark, "path", { class: "shaft", transform, d: `M28 0H${length - 36}` });
  add(mark, "path", { class: "head", transform, d: `M${length - 20} 0l-18 -10v20z` });
}

function showBoard(piles) {
  const board = emptied("board");
  const spots = {}; // where each pile and each card lies
  const addLabel = (x, y, text) => add(board, "text", { x, y: y - 12, class: "label" }, text);
  const addPile = (name, cards, x, y, step = 0) => {
    add(board, "rect", { x, y, ...CARD, class: "slot" });
    spots[name] = { x, y: y + step * Math.max(cards.length - 1, 0) };
    cards.forEach((letter, index) => {
      const height = CARD.height + step * (cards.length - 1 - index);
      spots[letter] = { x, y: y + step * index, height };
      addCard(board, letter, x, y + step * index);
    });
  };
  addPile("stock", [], slotX(0), TOP_ROW);
  if (piles.stock.length) add(board, "rect", { ...spots.stock, ...CARD, class: "back" });
  addPile("waste", piles.waste.slice(-1), slotX(1), TOP_ROW);
  addPile("reserve", piles.reserve.slice(-1), slotX(0), BOTTOM_ROW);
  for (const name of ["stock", "waste", "reserve"]) {
    addLabel(spots[name].x + CARD.width / 2, spots[name].y, `${name} ${piles[name].length}`);
  }
  addLabel((slotX(2) + slotX(5) + CARD.width) / 2, TOP_ROW, `foundations, from ${rankLabel(game.base)}`);
  Object.keys(SIGNS).forEach((suit, index) => {
    const [x, middle] = [slotX(index + 2), slotX(index + 2) + CARD.width / 2];
    add(board, "text", { x: middle, y: TOP_ROW + 66, class: "hint" }, SIGNS[suit]);
    addPile(`foundation-${suit}`, piles.foundations[index], x, TOP_ROW);
    addPile(`column-${index}`, piles.columns[index], x, BOTTOM_ROW, FAN);
    addLabel(middle, BOTTOM_ROW, `column ${index}`);
  });
  if (game.moves[at]) addMark(board, "played", game.moves[at], spots);
  if (game.disputes[at + 1]) addMark(board, "better", game.disputes[at + 1].better, spots);
}

function showBuried(piles) {
  for (const name of ["stock", "waste", "reserve"]) {
    const row = emptied(name);
    for (const letter of [...piles[name]].reverse()) {
      const { rank, sign, colour } = face(letter);
      if (isSeen(letter)) add(row, "span", { class: `chip ${colour}` }, rank + sign);
      else if (byId("reveal").checked) add(row, "span", { class: `chip unseen ${colour}` }, rank + sign);
      else add(row, "span", { class: "chip down", title: "unseen" });
    }
  }
}

// The curve of the expected score, in the units of its viewBox

const PLOT = { left: 20, width: 294, bottom: 116, height: 108 };

function showCurve() {
  const curve = emptied("curve");
  const x = (position) => PLOT.left + (PLOT.width * position) / Math.max(game.moves.length, 1);
  const y = (cards) => PLOT.bottom - (PLOT.height * cards) / 52;
  const upright = (position, kind) => add(curve, "path", { class: kind, d: `M${x(position)} ${y(52)}V${y(0)}` });
  const line = game.expected.map((cards, position) => `${x(position)} ${y(cards)}`).join("L");
  add(curve, "path", { class: "area", d: `M${x(0)} ${y(0)}L${line}V${y(0)}z` });
  for (const cards of [0, 26, 52]) {
    add(curve, "path", { class: "grid", d: `M${x(0)} ${y(cards)}h${PLOT.width}` });
    add(curve, "text", { x: PLOT.left - 5, y: y(cards) + 3 }, cards);
  }
  add(curve, "path", { class: "line", d: `M${line}` });
  if (game.hindsight.losing_move) upright(game.hindsight.losing_move - 1, "lost");
  upright(at, "now");
  for (const position of mistakes()) add(curve, "circle", { cx: x(position), cy: y(game.expected[position]), r: 4 });
  say("expected", game.expected[at].toFixed(1));
}

function seek(event) {
  if (!event.buttons) return;
  const { x } = new DOMPoint(event.clientX, event.clientY).matrixTransform(byId("curve").getScreenCTM().inverse());
  go(Math.round(((x - PLOT.left) / PLOT.width) * game.moves.length));
}

// The words beside the board

function verdictText(dispute) {
  if (at === game.moves.length) return game.ending;
  if (!game.choices.includes(at + 1)) return "It was the only legal move.";
  if (!dispute) return "The expert found nothing better.";
  const cost = `${dispute.cost.toFixed(1)} ± ${(1.96 * dispute.error).toFixed(1)} cards`;
  if (dispute.mistake) return `A mistake: it cost ${cost}.`;
  return `It cost ${cost}, so it was not clearly worse.`;
}

function hindsightText({ verdict, winnable_until: until, lost_from: lost, losing_move: losing }) {
  if (verdict === "unknown") return "The solver could not tell whether this deal can be won.";
  if (verdict === "unwinnable") return "No play could have won this deal.";
  if (game.result === "won") return "The deal was winnable, and was won.";
  if (losing) return `The deal was winnable until move ${losing} lost it.`;
  if (lost) return `The deal was winnable. One of moves ${until + 1} to ${lost} lost it; the solver could not tell which.`;
  if (until === game.moves.length) return "The game could still be won when it was left.";
  return `The game could still be won after ${until} moves. The solver could not tell beyond that.`;
}

function go(position) {
  const end = game.moves.length;
  at = Math.min(Math.max(position, 0), end);
  const [piles, dispute] = [pilesOf(game.positions[at]), game.disputes[at + 1]];
  showBoard(piles);
  showBuried(piles);
  showCurve();
  say("step", at < end ? `Move ${at + 1} of ${end}` : "The end");
  say("played", at < end ? `Played: ${game.moves[at][0]}` : "");
  say("better", dispute ? `${dispute.mistake ? "Better" : "Expert"}: ${dispute.better[0]}` : "");
  say("verdict", verdictText(dispute));
  byId("verdict").classList.toggle("mistake", Boolean(dispute?.mistake));
  byId("first").disabled = byId("back").disabled = at === 0;
  byId("last").disabled = byId("forward").disabled = at === end;
}

function openGame(chosen) {
  game = chosen;
  const tallest = Math.max(4, ...game.positions.flatMap((each) => pilesOf(each).columns.map((pile) => pile.length)));
  const height = BOTTOM_ROW + FAN * (tallest - 1) + CARD.height + 16; // the same at every move
  byId("board").setAttribute("viewBox", `0 0 ${BOARD_WIDTH} ${height}`);
  say("title", `${game.title}, played by ${overview.agents[game.agent].label}`);
  say("ending", `${game.ending} The choices cost ${game.cost.toFixed(1)} cards.`);
  say("hindsight", hindsightText(game.hindsight));
  byId("losing").hidden = !game.hindsight.losing_move;
  byId("mistake").disabled = !mistakes().length;
  say("mistake", mistakes().length ? "Next mistake" : "No mistakes");
  go(0);
}

const BUTTONS = {
  first: () => go(0),
  back: () => go(at - 1),
  forward: () => go(at + 1),
  last: () => go(game.moves.length),
  mistake: () => go(nextMistake() ?? at),
  losing: () => go(game.hindsight.losing_move - 1),
};
const KEYS = { Home: "first", ArrowLeft: "back", ArrowRight: "forward", End: "last", n: "mistake", N: "mistake" };

for (const [id, action] of Object.entries(BUTTONS)) byId(id).onclick = action;
document.onkeydown = (event) => {
  const isForBrowser = event.altKey || event.ctrlKey || event.metaKey || event.target === byId("filter");
  if (isForBrowser || !KEYS[event.key]) return;
  event.preventDefault();
  BUTTONS[KEYS[event.key]]();
};
byId("curve").onpointerdown = byId("curve").onpointermove = seek;
byId("reveal").onchange = () => go(at);
byId("filter").onchange = () => {
  showList();
  byId("filter").blur(); // or the arrow keys would go on choosing agents
};
showSummary();
showList();
