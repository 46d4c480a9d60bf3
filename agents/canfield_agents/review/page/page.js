// Position k is the one after k moves. It is shown with move k + 1 marked on it.
// All text goes in through textContent, so a name or a reply is never read as HTML.

const byId = (id) => document.getElementById(id);
const overview = JSON.parse(byId("overview-data").textContent);
const games = JSON.parse(byId("games-data").textContent);
let game = null;
let at = 0;
let isTrying = false; // the mistakes are being tried again
let isHidden = false; // and this one's answer is not shown yet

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

// A button that is really disabled would drop the keyboard's focus.
const enable = (id, isOn) => byId(id).setAttribute("aria-disabled", !isOn);
const mistakes = () => Object.keys(game.judged).filter((move) => game.judged[move].options).map((move) => move - 1);
const nextMistake = () => mistakes().find((position) => position > at);
const lastMistake = () => mistakes().findLast((position) => position < at);
const isListed = (each) => ["", String(each.agent)].includes(byId("filter").value);

// The summary and the list of games

function addTable(parent, [headings, rows]) {
  const table = add(parent, "table");
  for (const cells of [headings, ...rows]) {
    const row = add(table, "tr");
    cells.forEach((cell, index) => add(row, cells === headings ? "th" : "td", { "data-label": headings[index] }, cell));
  }
}

function showSummary() {
  say("heading", overview.heading);
  for (const note of overview.notes) add(byId("notes"), "p", {}, note);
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

function makeList() {
  for (const each of games) {
    each.row = add(byId("games"), "li");
    const button = add(each.row, "button");
    add(button, "span", {}, `${each.number}. ${each.title}`);
    add(button, "b", {}, each.cost);
    add(button, "small", {}, overview.agents[each.agent].label);
    add(button, "small", { class: each.result }, each.result.replace("_", " "));
    button.onclick = () => {
      openGame(each);
      jump(0);
    };
  }
}

function filterList() {
  for (const each of games) each.row.hidden = !isListed(each);
}

function openGame(chosen) {
  game?.row.firstChild.removeAttribute("aria-current");
  [game, isTrying] = [chosen, false];
  game.row.firstChild.setAttribute("aria-current", "true");
  const tallest = Math.max(4, ...game.positions.flatMap((each) => pilesOf(each).columns.map((pile) => pile.length)));
  const height = BOTTOM_ROW + FAN * (tallest - 1) + CARD.height + 16; // the same at every move
  byId("board").setAttribute("viewBox", `0 0 ${BOARD_WIDTH} ${height}`);
  say("title", `Game ${game.number}: ${game.title}, played by ${overview.agents[game.agent].label}`);
  say("ending", `${game.ending} The choices cost ${game.cost} cards.`);
  say("hindsight", game.story);
  say("total", `of ${game.moves.length}`);
  byId("number").max = game.moves.length;
  byId("losing").hidden = !game.losing;
}

// One position

function verdictText(judged) {
  if (at === game.moves.length) return game.ending;
  if (!judged) return "It was the only legal move.";
  return judged.verdict ?? "The expert found nothing better.";
}

function show() {
  const [end, piles, judged] = [game.moves.length, pilesOf(game.positions[at]), game.judged[at + 1]];
  const [all, isMistake] = [mistakes(), Boolean(judged?.options)];
  showBoard(piles, isHidden ? {} : { played: game.moves[at], better: judged?.better });
  showBuried(piles);
  showCurve();
  byId("viewer").classList.toggle("hiding", isHidden);
  byId("number").value = at < end ? at + 1 : "";
  say("step", at < end ? `Move ${at + 1} of ${end}` : "The end");
  say("pass", `Pass ${parseInt(piles.pass)}${game.passes ? ` of ${game.passes}` : ""}.`);
  say("stall", piles.pass.endsWith("!") ? overview.lastPass : "");
  say("played", at < end ? `Played: ${game.moves[at][0]}` : "");
  say("better", judged?.better ? `${isMistake ? "Better" : "Expert"}: ${judged.better[0]}` : "");
  say("verdict", verdictText(judged));
  byId("verdict").classList.toggle("mistake", isMistake);
  emptied("replies");
  for (const text of game.replies[at + 1] ?? []) add(byId("replies"), "pre", {}, text || "(an empty reply)");
  byId("said").hidden = !game.replies[at + 1];
  const count = all.length ? `${all.length} mistake${all.length > 1 ? "s" : ""}` : "No mistakes";
  say("count", isMistake ? `Mistake ${all.indexOf(at) + 1} of ${all.length}` : count);
  say("try", isTrying ? "Stop trying" : "Try the mistakes again");
  for (const id of ["first", "back"]) enable(id, at > 0);
  for (const id of ["last", "forward"]) enable(id, at < end);
  enable("earlier", lastMistake() !== undefined);
  enable("mistake", nextMistake() !== undefined);
  enable("try", all.length > 0);
}

function answer(text, isOver) {
  say("feedback", text);
  isHidden &&= !isOver;
  show();
}

function go(position) {
  at = Math.min(Math.max(position, 0), game.moves.length);
  const options = game.judged[at + 1]?.options;
  const hadFocus = byId("trial").contains(document.activeElement);
  isHidden = isTrying &&= Boolean(options);
  byId("trial").hidden = !isTrying;
  emptied("options");
  for (const [name, isRight, feedback] of isTrying ? options : []) {
    const button = add(byId("options"), "button", {}, name);
    button.onclick = () => {
      button.className = isRight ? "right" : "wrong";
      answer(feedback, isRight);
    };
  }
  if (hadFocus) byId("try").focus();
  answer("Find a better move than the one played.", false);
}

// The address holds the place, so that a link, a reload and Back all lead there.

function address() {
  const place = new URLSearchParams({ game: game.number, move: at + 1 });
  if (byId("filter").value) place.set("agent", byId("filter").value);
  return `#${place}`;
}

function step(position) {
  go(position);
  history.replaceState(null, "", address());
}

function jump(position) {
  go(position);
  if (address() !== location.hash) history.pushState(null, "", address());
}

function followAddress() {
  const place = new URLSearchParams(location.hash.slice(1));
  const found = games.find((each) => each.number === Number(place.get("game")));
  say("missing", place.has("game") && !found ? "The game of this link is not on this page." : "");
  openGame(found ?? games[0]);
  byId("filter").value = place.get("agent") === String(game.agent) ? game.agent : "";
  filterList();
  byId("games").scrollTop = game.row.offsetTop - 60;
  step(found ? (parseInt(place.get("move")) || 1) - 1 : 0);
}

const BUTTONS = {
  first: () => step(0),
  back: () => step(at - 1),
  forward: () => step(at + 1),
  last: () => step(game.moves.length),
  earlier: () => jump(lastMistake()),
  mistake: () => jump(nextMistake()),
  losing: () => jump(game.losing - 1),
  try: () => {
    isTrying = !isTrying;
    jump(!isTrying || mistakes().includes(at) ? at : mistakes()[0]);
  },
  solution: () => answer("The answer is marked in blue.", true),
};
const KEYS = { Home: "first", ArrowLeft: "back", ArrowRight: "forward", End: "last", n: "mistake", p: "earlier", t: "try" };
const press = (id) => byId(id).getAttribute("aria-disabled") === "true" || BUTTONS[id]();

for (const id of Object.keys(BUTTONS)) byId(id).onclick = () => press(id);
document.onkeydown = (event) => {
  const id = KEYS[event.key] ?? KEYS[event.key.toLowerCase()];
  if (!id || event.altKey || event.ctrlKey || event.metaKey || event.target.matches("#filter, #number")) return;
  event.preventDefault();
  press(id);
};
byId("curve").onpointerdown = byId("curve").onpointermove = (event) => {
  if (!event.buttons) return;
  const { x } = new DOMPoint(event.clientX, event.clientY).matrixTransform(byId("curve").getScreenCTM().inverse());
  const position = Math.round(((x - PLOT.left) / PLOT.width) * game.moves.length);
  if (position !== at) step(position);
};
byId("number").onchange = () => jump((parseInt(byId("number").value) || at + 1) - 1);
byId("reveal").onchange = show;
byId("filter").onchange = () => {
  filterList();
  if (isListed(game)) return jump(at);
  openGame(games.find(isListed));
  jump(0);
};
window.onpopstate = followAddress;
showSummary();
makeList();
followAddress();
