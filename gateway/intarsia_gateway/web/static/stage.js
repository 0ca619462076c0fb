// On the picture, a click selects a region and a drag draws a box. On the canvas, both paint.
import { all, byId, on, say } from "./page.js";
import { chosen, clearMarks, hasRoom, rowOf, update } from "./query.js";

const MIN_DRAG = 0.03;
const SAME_SPOT = 0.06;
const KEY_STEP = 1000 / 12;
// A stroke is at least this thick for its length.
const THICKNESS = 0.4;
const clamp = (value) => Math.min(1, Math.max(0, value));

/** Every paint in the order of painting, those that the server has yet to draw included. */
const paints = () => [...chosen(":is([name=paint], [name=color])"), ...all("#query > .added")];
const takeAway = (input) => (input.type === "hidden" ? input.remove() : (input.checked = false));
const earlier = []; // The paints before each change, for Undo.
const noteForUndo = () => earlier.push(paints().map(({ name, value }) => ({ name, value })));
const put = (field) => byId("query").append(Object.assign(document.createElement("input"), { type: "hidden", className: "added", ...field }));
const redraw = () => (clearMarks(), update({ isStep: true, redraws: true }));

/** Adds a box, a paint or joined regions; the server draws it. */
function add(name, parts, replaced = []) {
  if (!hasRoom(1 - replaced.length)) return;
  noteForUndo();
  replaced.forEach(takeAway);
  const value = parts.map((part) => (typeof part === "number" ? +part.toFixed(3) : part)).join(",");
  put({ name, value });
  redraw();
}

/** A second click on one spot gives it another colour, or changes nothing. */
function dab(x, y) {
  const color = byId("brush").value;
  const under = paints().filter(({ value }) => {
    const [, ...place] = value.split(",");
    return place.length === 2 && Math.hypot(place[0] - x, place[1] - y) <= SAME_SPOT;
  });
  if (!under.some(({ value }) => value.startsWith(color))) add("paint", [color, x, y], under);
}

/** After a reload there is nothing to go back to, so the last paint goes. */
function undo() {
  const before = earlier.pop();
  paints().slice(before ? 0 : -1).forEach(takeAway);
  before?.forEach(put);
  redraw();
}

function thickened([x0, y0, x1, y1]) {
  const least = THICKNESS * Math.max(x1 - x0, y1 - y0);
  const [across, down] = [x1 - x0, y1 - y0].map((side) => Math.max(0, least - side) / 2);
  return [x0 - across, y0 - down, x1 + across, y1 + down].map(clamp);
}

function showBand([x0, y0, x1, y1]) {
  for (const [name, value] of Object.entries({ x: x0, y: y0, width: x1 - x0, height: y1 - y0 })) {
    byId("band")?.setAttribute(name, value * 1000);
  }
}

on("pointerdown", "#stage", (stage, down) => {
  if (down.button || !down.isPrimary) return;
  const [frame, isPainting] = [stage.getBoundingClientRect(), Boolean(byId("brush"))];
  const pointOf = (at) => [clamp((at.clientX - frame.x) / frame.width), clamp((at.clientY - frame.y) / frame.height)];
  const trail = [pointOf(down)];
  // A box has two corners, where a stroke covers all that it has crossed.
  const boxTo = (at) => {
    trail.splice(isPainting ? trail.length : 1, 1, pointOf(at));
    const [xs, ys] = [0, 1].map((axis) => trail.map((point) => point[axis]));
    return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
  };
  const gesture = new AbortController();
  const during = (type, listener) => addEventListener(type, listener, { signal: gesture.signal });
  const end = () => (gesture.abort(), showBand([0, 0, 0, 0]));
  during("pointermove", (move) => showBand(isPainting ? thickened(boxTo(move)) : boxTo(move)));
  during("pointercancel", end);
  during("pointerup", (up) => {
    end();
    const box = boxTo(up);
    const sides = [box[2] - box[0], box[3] - box[1]];
    if (isPainting) Math.max(...sides) > 2 * MIN_DRAG ? add("paint", [byId("brush").value, ...thickened(box)]) : dab(...trail[0]);
    else if (Math.min(...sides) > MIN_DRAG) add("box", box);
    else rowOf(down.target)?.querySelector("input").click();
  });
});

on("keydown", "#stage", (_, event) => {
  const { cx, cy } = byId("cursor");
  const [axis, step] = { ArrowLeft: [cx, -1], ArrowRight: [cx, 1], ArrowUp: [cy, -1], ArrowDown: [cy, 1] }[event.key] ?? [];
  if (axis) axis.baseVal.value = 1000 * clamp((axis.baseVal.value + step * KEY_STEP) / 1000);
  else if (["Enter", " "].includes(event.key)) dab(cx.baseVal.value / 1000, cy.baseVal.value / 1000);
  else if (event.key === "Backspace" || (event.key === "z" && (event.ctrlKey || event.metaKey))) byId("undo").click();
  else return;
  event.preventDefault();
});

function showBrush() {
  for (const tint of all("[data-color]")) tint.ariaPressed = tint.dataset.color === byId("brush").value;
  for (const button of all("#undo, #wipe")) button.disabled = !paints().length && !(button.id === "undo" && earlier.length);
}

on("click", "[data-color]", (tint) => ((byId("brush").value = tint.dataset.color), showBrush()));
on("input", "#brush", showBrush);
on("click", "#add-color", () => add("color", [byId("brush").value]));
on("click", "#undo", undo);
on("click", "#wipe", () => (noteForUndo(), paints().forEach(takeAway), redraw()));
on("click", "#join", () => {
  const picked = all(".choice:not(:has(.not :checked)) [name=at]:checked");
  if (picked.length < 2) return say("Select two or more regions to join them.");
  add("join", picked.map((box) => box.value), picked);
});
addEventListener("popstate", () => earlier.splice(0));
document.addEventListener("swapped", showBrush);
showBrush();
