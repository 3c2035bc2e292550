"use strict";
// Draws the frames that replay.py prepared. Names only ever enter the page as text nodes.

const game = JSON.parse(document.getElementById("data").textContent);
const seats = [...game.players.keys()];
const lastFrame = game.frames.length - 1;
const ALL = -1;
const state = { frame: 0, side: ALL };
const byId = (id) => document.getElementById(id);
const knows = (seat) => state.side === ALL || state.side === seat;

function html(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS(byId("deck").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// A card, or a back for null.
function slot(card) {
  const label = card === null ? "face down" : game.cardNames[card];
  const face = svg("use", { href: `#card-${card ?? "back"}` });
  const picture = svg("svg", { viewBox: "0 0 100 140", role: "img", "aria-label": label }, face);
  const element = html("div", card === null ? "slot back" : "slot", picture);
  if (card !== null) element.dataset.card = label;
  return element;
}

// `size` cards in a labelled row, face down unless `cards` lists them.
function group(className, label, cards, size) {
  const slots = (cards.length ? cards : Array(size).fill(null)).map(slot);
  return html("div", `group ${className}`, html("div", "label", label), html("div", "cards", ...slots));
}

function handGroup(frame, seat, hand) {
  const unsure = hand.length > frame.handSize;
  const label = unsure ? `Hand: ${frame.handSize} of these ${hand.length}` : "Hand";
  const element = group(unsure ? "hand unsure" : "hand", label, hand, frame.handSize);
  if (!knows(seat)) return element;
  element.querySelectorAll(".slot").forEach((place, index) => {
    place.classList.toggle("picked", frame.picks?.[seat] === hand[index]);
    const chance = frame.chances[seat]?.[index];
    if (chance === undefined) return;
    place.classList.toggle("searched", frame.searches[seat]?.pick === hand[index]);
    place.append(chanceBar(hand[index], chance));
  });
  return element;
}

function chanceBar(card, chance) {
  const bar = html("div", chance < 0.005 ? "chance slight" : "chance", `${Math.round(100 * chance)}%`);
  bar.style.setProperty("--chance", `${100 * chance}%`);
  bar.title = `${game.cardNames[card]}: ${(100 * chance).toFixed(2)}%`;
  return bar;
}

// What the search believes of an opponent, from the side of the seat on show.
function beliefRow({ models, cards, habits }) {
  const likely = models.flatMap(([name, chance], index) => [index ? ", " : "", html("bdi", "", name), ` ${Math.round(100 * chance)}%`]);
  const pile = group("suspected", "Pile may hold", cards.map(([card]) => card), 0);
  pile.querySelectorAll(".slot").forEach((place, index) => place.append(chanceBar(...cards[index])));
  return html("div", "belief", html("div", "note", "plays like ", ...likely, ...habits.map((habit) => html("div", "habit", habit))), ...(cards.length ? [pile] : []));
}

function pointsTable(points, score) {
  const cells = game.sources.map((source, index) => {
    const suit = game.suits.indexOf(source);
    const icon = suit < 0
      ? html("small", "", "JQK")
      : svg("svg", { viewBox: "-.55 -.55 1.1 1.1" }, svg("use", { href: `#suit-${suit}` }));
    const cell = html("div", source, icon, html("span", "", points[index] ?? "?"));
    cell.classList.toggle("unknown", points[index] === null);
    cell.title = `Points from ${source}`;
    return cell;
  });
  return html("div", "points", ...cells, html("div", score === null ? "score unknown" : "score", score ?? "?"));
}

function nameplate(frame, seat) {
  // A long name wraps after the punctuation of a path or a spec.
  const parts = game.players[seat].split(/(?<=[/\\:=_,])|(?=\.[a-z])/i).flatMap((part) => [part, html("wbr", "")]);
  const name = html("div", "name", html("bdi", "", ...parts));
  name.title = game.players[seat];
  const next = (seat + 1) % seats.length;
  const plate = html("div", "plate", name, html("div", "note", `seat ${seat}, passes ${next ? "↓" : "↑"} to ${next}`));
  if (game.match) plate.append(html("div", "note total", `match total ${frame.totals[seat]}`));
  if (knows(seat) && frame.values.length) {
    plate.append(html("div", "note value", `${game.valueWords[0]} `, html("b", "", frame.values[seat].toFixed(2))));
  }
  if (frame.winners.includes(seat)) {
    plate.append(html("div", "note won", frame.winners.length > 1 ? "SHARED WIN" : "WINNER"));
  }
  return plate;
}

function seatRow(frame, seat, [hand, pile, points, score]) {
  const holdings = html("div", "holdings");
  holdings.classList.toggle("advised", knows(seat) && frame.chances.length > 0);
  if (frame.handSize) holdings.append(handGroup(frame, seat, hand));
  if (frame.pileSize) holdings.append(group("pile", "Pile", pile, frame.pileSize));
  const row = html("section", "seat", nameplate(frame, seat), holdings);
  if (frame.pileSize) row.append(pointsTable(points, score));
  const belief = frame.searches[state.side]?.opponents[(seat - state.side + seats.length) % seats.length - 1];
  if (belief) row.append(beliefRow(belief));
  row.classList.toggle("viewer", seat === state.side);
  row.classList.toggle("winner", frame.winners.includes(seat));
  row.style.setProperty("--seat", game.colors[seat]);
  return row;
}

const CHART = { left: 44, right: 8, top: 8, bottom: 96 };

function drawChart() {
  const chart = byId("chart").querySelector("svg");
  const right = chart.clientWidth - CHART.right;
  const valued = [...game.frames.entries()].filter(([, frame]) => frame.values.length);
  const values = valued.flatMap(([, frame]) => frame.values.filter((_, seat) => knows(seat)));
  const low = Math.min(0, ...values);
  const high = Math.max(1, ...values);
  const x = (index) => CHART.left + ((right - CHART.left) * index) / Math.max(lastFrame, 1);
  const y = (value) => CHART.bottom - ((CHART.bottom - CHART.top) * (value - low)) / (high - low);
  const marks = [low, (low + high) / 2, high].flatMap((value) => [
    svg("line", { x1: CHART.left, x2: right, y1: y(value), y2: y(value) }),
    svg("text", { x: CHART.left - 8, y: y(value) + 4, "text-anchor": "end" }, +value.toPrecision(2)),
  ]);
  const now = x(state.frame);
  marks.push(svg("line", { class: "cursor", x1: now, x2: now, y1: CHART.top, y2: CHART.bottom }));
  for (const seat of seats.filter(knows)) {
    const points = valued.map(([index, frame]) => `${x(index)},${y(frame.values[seat])}`).join(" ");
    marks.push(svg("polyline", { points, stroke: game.colors[seat] }));
    const value = game.frames[state.frame].values[seat];
    if (value !== undefined) marks.push(svg("circle", { cx: now, cy: y(value), r: 4, fill: game.colors[seat] }));
  }
  chart.replaceChildren(...marks);
}

function show(frameIndex, side = state.side) {
  state.frame = Math.max(0, Math.min(lastFrame, frameIndex));
  state.side = side;
  const frame = game.frames[state.frame];
  const known = frame.sides[side + 1];
  const unfinished = frame.handSize > 0 && frame.picks === null;
  byId("clock").textContent = frame.clock;
  byId("seats").replaceChildren(...known.seats.map((place, seat) => seatRow(frame, seat, place)));
  const extras = [];
  if (game.kittySize) extras.push(group("kitty", "Kitty", known.kitty, game.kittySize));
  if (known.gone.length) extras.push(group("gone", "Taken by others", known.gone));
  if (unfinished) extras.push(html("p", "note won", "The record ends here, before this turn's picks."));
  byId("extras").replaceChildren(...extras);
  byId("position").value = state.frame;
  byId("previous").disabled = state.frame === 0;
  byId("next").disabled = state.frame === lastFrame;
  [...byId("sides").children].forEach((button, index) => button.setAttribute("aria-pressed", index === side + 1));
  if (!byId("chart").hidden) drawChart();
}

function showRound(step) {
  const round = game.frames[state.frame].round + step;
  const first = game.frames.findIndex((frame) => frame.round >= round);
  show(first < 0 ? lastFrame : first);
}

function showSide(step) {
  const sides = seats.length + 1;
  show(state.frame, ((state.side + 1 + step + sides) % sides) - 1);
}

const KEYS = new Map([
  ["arrowleft", () => show(state.frame - 1)],
  ["arrowright", () => show(state.frame + 1)],
  ["arrowup", () => showSide(-1)],
  ["arrowdown", () => showSide(1)],
  ["home", () => show(0)],
  ["end", () => show(lastFrame)],
  // Slide clickers send these two, so in a single round they step by turns.
  ["pageup", () => (game.match ? showRound(-1) : show(state.frame - 1))],
  ["pagedown", () => (game.match ? showRound(1) : show(state.frame + 1))],
  ["a", () => show(state.frame, ALL)],
  ...seats.map((seat) => [String(seat), () => show(state.frame, seat)]),
]);

function setUp() {
  document.body.classList.toggle("crowded", seats.length > 4);
  for (const side of [ALL, ...seats]) {
    const button = html("button", "", side === ALL ? "All cards" : `Seat ${side}`);
    if (side !== ALL) {
      button.title = game.players[side];
      button.style.setProperty("--seat", game.colors[side]);
    }
    button.addEventListener("click", () => show(state.frame, side));
    byId("sides").append(button);
  }
  byId("seat-keys").textContent = `0–${seats.length - 1}`;
  byId("round-keys").hidden = !game.match;
  byId("legend").append("The outlined card was picked.");
  if (game.agent !== null) {
    byId("legend").append(" Under each card is the chance that ", html("bdi", "", game.agent), " would pick it, knowing only what that seat knew.");
  }
  if (game.frames[0].searches.length) {
    byId("legend").append(" Those are the chances of its policy; a star marks its search's pick. A seat's side shows what it believed of each opponent.");
  }
  const chart = byId("chart");
  chart.hidden = !game.frames[0].values.length;
  chart.querySelector("figcaption").append(html("bdi", "", game.agent ?? ""), `'s ${game.valueWords?.[1]}, for each seat and turn`);
  chart.querySelector("svg").addEventListener("click", (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    const along = (event.clientX - box.left - CHART.left) / (box.width - CHART.left - CHART.right);
    show(Math.round(along * lastFrame));
  });
  byId("position").max = lastFrame;
  byId("position").addEventListener("input", (event) => show(Number(event.target.value)));
  byId("previous").addEventListener("click", () => show(state.frame - 1));
  byId("next").addEventListener("click", () => show(state.frame + 1));
  addEventListener("resize", () => show(state.frame));
  addEventListener("keydown", (event) => {
    const action = KEYS.get(event.key.toLowerCase());
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
  show(0);
}

setUp();
