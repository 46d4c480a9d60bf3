// Position k is the one after k moves. It is shown with move k + 1 marked on it.
// All text goes in through textContent, so a name or a reply is never read as HTML.

const byId = (id) => document.getElementById(id);
const overview = JSON.parse(byId("overview-data").textContent);
const games = JSON.parse(byId("games-data").textContent);
let game = null;
let at = 0;
let isTrying = false; // the mistakes are being tried again, until the reader says to stop
let isAnswered = false; // this one's answer has been found, or asked for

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
const filter = () => byId("filter").elements.agent;
const isListed = (each) => ["all", String(each.agent)].includes(filter().value);

// The summary and the list of games

function addTable(parent, [headings, rows]) {
  const table = add(parent, "table");
  for (const cells of [headings, ...rows]) {
    const row = add(table, "tr");
    cells.forEach((cell, index) => add(row, cells === headings ? "th" : "td", { "data-label": headings[index] }, cell));
  }
}

function addFilter(value, text) {
  const label = add(byId("filter"), "label");
  const radio = add(label, "input", { type: "radio", name: "agent", value });
  label.append(text);
  return radio;
}

function showSummary() {
  say("heading", overview.heading);
  for (const note of overview.notes) add(byId("notes"), "p", {}, note);
  addTable(byId("agents"), overview.table);
  addFilter("all", "All agents");
  overview.agents.forEach((agent, index) => {
    add(byId("kinds"), "h2", {}, agent.label);
    addTable(add(byId("kinds"), "div", { class: "scrolls" }), agent.kinds);
    addFilter(index, agent.label).disabled = !games.some((each) => each.agent === index);
  });
  byId("filter").hidden = overview.agents.length < 2;
  if (games.length < overview.total) {
    const [kept, total] = [games.length, overview.total].map((n) => n.toLocaleString("en"));
    const which = games.length < overview.wanted && overview.wanted === overview.total ? `the ${kept} costliest` : kept;
    say("kept", `This page holds ${which} of ${total} games. The summary covers all.`);
  }
}

function makeList() {
  for (const each of games) {
    each.button = add(add(byId("games"), "li"), "button", { tabindex: -1 });
    add(each.button, "span", {}, `${each.number}. ${each.title}`);
    add(each.button, "b", {}, each.cost);
    add(each.button, "small", {}, overview.agents[each.agent].label);
    add(each.button, "small", { class: each.result }, each.result.replace("_", " "));
    each.button.onclick = () => {
      chooseGame(each);
      scrollToBoard();
    };
  }
}

function filterList() {
  for (const each of games) each.button.parentNode.hidden = !isListed(each);
}

// Only the open game is a stop of the Tab key, which would otherwise pass through hundreds.
function markInList(button) {
  const list = byId("games");
  const earlier = list.querySelector("[aria-current]");
  earlier?.removeAttribute("aria-current");
  earlier?.setAttribute("tabindex", -1);
  button.setAttribute("aria-current", "true");
  button.setAttribute("tabindex", 0);
  if (list.contains(document.activeElement)) button.focus({ preventScroll: true });
  const lowest = button.offsetTop + button.offsetHeight - list.clientHeight;
  list.scrollTop = Math.min(Math.max(list.scrollTop, lowest), button.offsetTop);
}

function openGame(chosen) {
  game = chosen;
  markInList(game.button);
  const tallest = Math.max(4, ...game.positions.flatMap((each) => pilesOf(each).columns.map((pile) => pile.length)));
  const height = BOTTOM_ROW + FAN * (tallest - 1) + CARD.height + 16; // the same at every move
  byId("board").setAttribute("viewBox", `0 0 ${BOARD_WIDTH} ${height}`);
  say("title", `Game ${game.number}: ${game.title}, played by ${overview.agents[game.agent].label}`);
  say("ending", `${game.ending} The choices cost ${game.cost} cards.`);
  say("hindsight", game.story);
  say("total", `of ${game.moves.length}`);
  say("missing", "");
  byId("number").max = game.moves.length;
  byId("losing").hidden = !game.losing;
}

function chooseGame(chosen) {
  openGame(chosen);
  jump(isTrying ? (mistakes()[0] ?? 0) : 0);
}

function chooseNeighbour(offset) {
  const listed = games.filter(isListed);
  const neighbour = listed[listed.indexOf(game) + offset];
  if (neighbour) chooseGame(neighbour);
}

// The game's title comes along, if the screen has room for it. A try's question always does.
function scrollToBoard() {
  const isInView = (id) => {
    const { top, bottom } = byId(id).getBoundingClientRect();
    return top >= 0 && bottom <= innerHeight;
  };
  const parts = isTrying ? ["board", "controls", "feedback", "options"] : ["verdict", "board", "controls"]; // the last one wins
  if (parts.every(isInView)) return;
  byId("viewer").scrollIntoView();
  for (const id of parts) byId(id).scrollIntoView({ block: "nearest" });
}

// One position

function verdictText(judged) {
  if (at === game.moves.length) return game.ending;
  if (!judged) return "It was the only legal move.";
  return judged.verdict ?? "The expert found nothing better.";
}

function showMove() {
  const [end, piles, judged] = [game.moves.length, pilesOf(game.positions[at]), game.judged[at + 1]];
  const isMistake = Boolean(judged?.options);
  // The expert's moves are hidden away from the mistakes too, for it often wants the same move there.
  const isHiding = isTrying && !isAnswered;
  showBoard(piles, { played: game.moves[at], better: isHiding ? null : judged?.better });
  showBuried(piles);
  showCurve();
  byId("viewer").classList.toggle("hiding", isHiding);
  byId("number").value = at < end ? at + 1 : "";
  say("step", at < end ? `Move ${at + 1} of ${end}` : "The end");
  say("pass", `Pass ${parseInt(piles.pass)}${game.passes ? ` of ${game.passes}` : ""}.`);
  say("stall", piles.pass.endsWith("!") ? overview.lastPass : "");
  const isReplaced = game.replaced.includes(at + 1);
  say("played", at < end ? `${isReplaced ? "The env played" : "Played"}: ${game.moves[at][0]}` : "");
  say("replaced", isReplaced ? "The player's own choice was illegal." : "");
  say("better", judged?.better ? `${isMistake ? "Better" : "Expert"}: ${judged.better[0]}` : "");
  say("verdict", verdictText(judged));
  say("loss", judged?.loss ?? "");
  byId("verdict").classList.toggle("mistake", isMistake);
}

function showControls() {
  const all = mistakes();
  const count = all.length ? `${all.length} mistake${all.length > 1 ? "s" : ""}` : "No mistakes";
  say("count", all.includes(at) ? `Mistake ${all.indexOf(at) + 1} of ${all.length}` : count);
  say("try", isTrying ? "Stop trying" : "Try the mistakes again");
  for (const id of ["first", "back"]) enable(id, at > 0);
  for (const id of ["last", "forward"]) enable(id, at < game.moves.length);
  enable("earlier", lastMistake() !== undefined);
  enable("mistake", nextMistake() !== undefined);
  enable("try", isTrying || all.length > 0);
}

function showReplies() {
  const [box, replies] = [emptied("replies"), game.replies[at + 1] ?? []];
  const named = game.leads[at + 1];
  if (named) {
    const line = add(box, "p", {}, `This draw is on the way to move ${named}, which the reply names. `);
    add(line, "button", { class: "link" }, "Read it").onclick = () => {
      jump(named - 1);
      byId("replies").querySelector("pre").focus({ preventScroll: true });
    };
  }
  replies.forEach(({ text, refused, cut }, index) => {
    const name = replies.length > 1 ? `Reply ${index + 1} of ${replies.length}` : "The reply";
    const title = refused ? `${name} was refused, and made no move` : `${name} made this move`;
    add(box, "h3", { class: refused ? "refused" : "" }, title);
    add(box, "pre", { tabindex: 0 }, cut ? `…${text}` : text || "(an empty reply)");
    if (cut) add(box, "small", {}, `Its first ${cut.toLocaleString("en")} characters had no room: see --page-mb and --page-games.`);
  });
}

function showTrial() {
  const options = (isTrying && game.judged[at + 1]?.options) || [];
  if (byId("trial").contains(document.activeElement)) byId("try").focus({ preventScroll: true });
  byId("trial").hidden = !isTrying;
  byId("solution").hidden = !options.length;
  enable("solution", options.length > 0);
  emptied("options");
  for (const { name, grade, feedback } of options) {
    const button = add(byId("options"), "button", {}, name);
    button.onclick = () => {
      button.className = grade;
      answer(feedback, grade === "right");
    };
  }
  const elsewhere = "You are trying the mistakes again, so the expert's moves are hidden. Go to a mistake, or stop trying.";
  say("feedback", options.length ? "Find a better move than the one played." : elsewhere);
}

function answer(text, isOver) {
  say("feedback", text);
  isAnswered ||= isOver;
  showMove();
}

function go(position) {
  document.body.style.minHeight = `${scrollY + innerHeight}px`; // a page that shrank would move the controls
  at = Math.min(Math.max(position, 0), game.moves.length);
  isAnswered = false;
  showMove();
  showControls();
  showTrial();
  showReplies();
}

// The address holds the place and the try, so that a link, a reload and Back all lead there.

function address() {
  const place = new URLSearchParams({ game: game.number, move: at + 1 });
  if (filter().value !== "all") place.set("agent", filter().value);
  if (isTrying) place.set("try", 1);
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
  const chosen = found ?? games[0];
  filter().value = place.get("agent") === String(chosen.agent) ? chosen.agent : "all";
  isTrying = place.has("try");
  filterList();
  openGame(chosen);
  go(found ? (parseInt(place.get("move")) || 1) - 1 : 0);
  if (!place.has("game")) return;
  if (!found) say("missing", "The game of this link is not on this page.");
  scrollToBoard();
}

// Buttons and keys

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
    byId("try").focus({ preventScroll: true }); // from which Tab leads to the options
  },
  solution: () => answer("The answer is marked in blue.", true),
};
const KEYS = { home: "first", arrowleft: "back", arrowright: "forward", end: "last", n: "mistake", p: "earlier", t: "try", a: "solution" };
const GAME_KEYS = { k: -1, j: 1 };
const LIST_KEYS = { arrowup: -1, arrowdown: 1 };
const press = (id) => byId(id).getAttribute("aria-disabled") === "true" || BUTTONS[id]();

// Whether a key has a meaning of its own where the focus is.
function isTaken(key, target) {
  if (target.matches("#number")) return !/^[a-z]$/.test(key);
  if (target.matches("#filter input")) return key.startsWith("arrow");
  return target.matches("pre") && ["home", "end"].includes(key);
}

document.onkeydown = (event) => {
  const key = event.key.toLowerCase();
  if (event.altKey || event.ctrlKey || event.metaKey || isTaken(key, event.target)) return;
  if (key in KEYS) press(KEYS[key]);
  else if (key in GAME_KEYS) chooseNeighbour(GAME_KEYS[key]);
  else if (key in LIST_KEYS && byId("games").contains(event.target)) chooseNeighbour(LIST_KEYS[key]);
  else if (/^[1-9]$/.test(key)) byId("options").children[key - 1]?.click();
  else return;
  event.preventDefault();
};
for (const id of Object.keys(BUTTONS)) byId(id).onclick = () => press(id);
byId("curve").onpointerdown = byId("curve").onpointermove = (event) => {
  if (!event.buttons) return;
  const { x } = new DOMPoint(event.clientX, event.clientY).matrixTransform(byId("curve").getScreenCTM().inverse());
  const position = Math.round(((x - PLOT.left) / PLOT.width) * game.moves.length);
  if (position !== at) step(position);
};
byId("number").onchange = () => jump((parseInt(byId("number").value) || at + 1) - 1);
byId("reveal").onchange = showMove;
byId("filter").onchange = () => {
  filterList();
  if (isListed(game)) jump(at);
  else chooseGame(games.find(isListed));
};
window.onpopstate = followAddress;
history.scrollRestoration = "manual"; // or the browser would undo scrollToBoard
showSummary();
makeList();
followAddress();
