// A word gets its place by being dragged onto the canvas. That only sets its row's list of places.
import { rowOf, shapesOf } from "./query.js";

const labelOf = (row) => shapesOf(row)[0];

function show(row, place) {
  const [label, [x, y]] = [labelOf(row), place.split(",")];
  label.classList.toggle("placed", y !== undefined);
  if (y === undefined) return;
  label.setAttribute("x", `${x * 100}%`);
  label.setAttribute("y", `${y * 100}%`);
}

/** The place under a pointer; off the canvas, none. */
function placeAt({ clientX, clientY }) {
  const frame = document.getElementById("stage").getBoundingClientRect();
  const point = [(clientX - frame.x) / frame.width, (clientY - frame.y) / frame.height];
  return point.every((value) => value >= 0 && value <= 1) ? point.map((value) => +value.toFixed(2)).join(",") : "anywhere";
}

function choose(select, place) {
  select.querySelector(".dropped")?.remove();
  if (![...select.options].some((option) => option.value === place)) {
    select.add(Object.assign(new Option("as placed", place), { className: "dropped" }));
  }
  select.value = place;
  select.dispatchEvent(new Event("input", { bubbles: true }));
}

document.addEventListener("input", ({ target }) => {
  if (target.matches("select.place")) show(target.closest(".choice"), target.value);
});

document.addEventListener("pointerdown", (down) => {
  const label = down.target.closest?.(".words .word");
  const row = label ? rowOf(label) : down.target.closest?.(".thing .chip")?.parentElement;
  if (!row || down.button) return;
  const select = row.querySelector("select");
  const gesture = new AbortController();
  const on = (type, listener) => addEventListener(type, listener, { signal: gesture.signal });
  const isDrag = (at) => Math.hypot(at.clientX - down.clientX, at.clientY - down.clientY) > 6;
  const end = () => (gesture.abort(), document.body.classList.remove("placing"), show(row, select.value));
  on("pointermove", (move) => {
    if (!isDrag(move)) return;
    document.body.classList.add("placing");
    show(row, placeAt(move));
  });
  on("pointercancel", end);
  on("pointerup", (up) => {
    end();
    if (isDrag(up) && placeAt(up) !== select.value) choose(select, placeAt(up));
  });
});
