// A large preview of any tile, with the outlines and reasons that the tile has.
import { all, base, byId, fetchPage, on, say } from "./page.js";
import { sheet, showInSheet } from "./sheet.js";

const SWIPE = 50;
let current; // The id of the picture that is shown, or on its way.

const tiles = () => all("main li[data-id]");
const placeOf = (id) => tiles().findLastIndex((tile) => tile.dataset.id === id);

async function show(tile) {
  const id = (current = tile.dataset.id);
  const onward = new URLSearchParams(tile.querySelector(".similar")?.search);
  onward.delete("image");
  onward.set("part", "preview");
  document.body.classList.add("busy");
  const content = (await fetchPage(`${base}/images/${id}?${onward}`).catch(say))?.getElementById("content");
  document.body.classList.remove("busy");
  if (!content || id !== current) return;
  const overlay = tile.querySelector(".overlay")?.cloneNode(true);
  overlay?.setAttribute("preserveAspectRatio", "xMidYMid meet");
  content.querySelector("figure").append(overlay ?? "");
  content.querySelector("#reasons").append(...all(".reasons", tile).map((reasons) => reasons.cloneNode(true)));
  content.querySelector("#earlier").disabled = placeOf(id) < 1;
  content.querySelector("#later").disabled = placeOf(id) === tiles().length - 1;
  content.querySelector("#outlined").checked = byId("outlined")?.checked ?? true;
  showInSheet(content, "Preview");
}

function step(by) {
  const tile = tiles()[placeOf(current) + by];
  if (tile) show(tile);
}

on("click", "main li[data-id] .open", (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  show(link.closest("li"));
});
on("click", "#earlier", () => step(-1));
on("click", "#later", () => step(1));
addEventListener("keydown", ({ key, altKey, ctrlKey, metaKey }) => {
  if (!sheet.querySelector(".preview") || altKey || ctrlKey || metaKey) return;
  ({ ArrowLeft: () => step(-1), ArrowRight: () => step(1), p: () => byId("pick-shown").click() })[key]?.();
});
on("touchstart", ".preview figure", (figure, { touches: [start, second] }) => {
  const finish = ({ changedTouches: [end], touches }) => {
    const moved = start.clientX - end.clientX;
    if (!second && !touches.length && visualViewport.scale === 1 && Math.abs(moved) > SWIPE) step(Math.sign(moved));
  };
  figure.addEventListener("touchend", finish, { once: true });
});
sheet.addEventListener("close", () => {
  tiles()[placeOf(current)]?.querySelector(".open").focus();
  current = undefined;
});
