"use strict";
// The pictures of position `at` of `game`. page.js, which follows, says which those are.

const SIGNS = { C: "♣\uFE0E", S: "♠\uFE0E", D: "♦\uFE0E", H: "♥\uFE0E" }; // as text, not emoji
const rankLabel = (rank) => rank.replace("T", "10");
const isSeen = (letter) => (game.seen[letter] ?? 0) <= at;

function face(letter) {
  const [rank, suit] = overview.cards[letter];
  return { rank: rankLabel(rank), sign: SIGNS[suit], colour: "DH".includes(suit) ? "red" : "" };
}

function pilesOf(position) {
  const parts = position.split(" ");
  const [stock, waste, reserve, ...rest] = parts.map((pile) => [...pile]);
  return { stock, waste, reserve, columns: rest.slice(0, 4), foundations: rest.slice(4, 8), pass: parts.at(-1) };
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

function showBoard(piles, marks) {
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
  for (const [kind, move] of Object.entries(marks)) if (move) addMark(board, kind, move, spots);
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
  if (game.losing) upright(game.losing - 1, "lost");
  upright(at, "now");
  for (const position of mistakes()) add(curve, "circle", { cx: x(position), cy: y(game.expected[position]), r: 4 });
  say("expected", game.expected[at].toFixed(1));
}
