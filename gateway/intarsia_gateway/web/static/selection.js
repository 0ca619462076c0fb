// The picked pictures. Only their ids are kept, in this browser, and all its tabs share them.
import { all, base, byId, fetchPage, on, say, SignedOut } from "./page.js";
import { sheet, showInSheet } from "./sheet.js";

const KEY = `intarsia picked ${base}`;
const MOST_NAMED = 5;
const tray = byId("selection");
const boxes = (within = "") => all(`${within} [name=picked]`);
const picked = () => new Set(localStorage.getItem(KEY)?.match(/\S+/g));
let anchor; // The id that a click with Shift picks from.

function show() {
  const ids = picked();
  for (const box of boxes()) box.checked = ids.has(box.value);
  tray.classList.toggle("filled", ids.size > 0);
  byId("picked").textContent = `${ids.size.toLocaleString("en")} picked`;
}

function pick(some, isPicked) {
  const ids = picked();
  for (const id of some) isPicked ? ids.add(id) : ids.delete(id);
  if (ids.size > tray.dataset.most) say(`A selection holds ${tray.dataset.most} pictures at most.`);
  else localStorage.setItem(KEY, [...ids].join(" "));
  show();
}

/** The server's account of the selection: its pictures, their paths, and what is out of reach. */
async function review() {
  const body = new URLSearchParams({ picked: [...picked()].join(" ") });
  const content = (await fetchPage(`${base}/selection`, { method: "POST", body })).getElementById("content");
  // A public site would answer as it does to a visitor, without paths.
  if (byId("download") && !content.hasAttribute("data-owner")) throw new SignedOut();
  return content;
}

function missingIn(content) {
  const lines = all("#missing li", content).map((line) => line.textContent);
  const more = lines.length > MOST_NAMED ? [`…and ${lines.length - MOST_NAMED} more`] : [];
  return { count: lines.length, text: lines.length ? ["Out of reach:", ...lines.slice(0, MOST_NAMED), ...more].join("\n") : "" };
}

async function download(button) {
  const missing = missingIn(await review());
  if (button.id === "download") say(missing.text);
  if (button.id === "download" && missing.count === picked().size) return;
  const action = tray.action;
  tray.action = button.formAction;
  tray.submit();
  tray.action = action;
}

async function copyPaths() {
  const content = await review();
  const paths = content.querySelector("#paths")?.value ?? "";
  try {
    await navigator.clipboard.writeText(paths);
    say(`Paths copied: ${paths ? paths.split("\n").length : 0}.\n${missingIn(content).text}`.trim());
  } catch {
    // Only a secure page may write to the clipboard.
    showInSheet(content, "Picked pictures");
    byId("paths")?.focus();
    byId("paths")?.select();
  }
}

/** An unticked picture stays in the sheet, so that it can be ticked again. */
async function recount() {
  sheet.querySelector("h1").textContent = byId("picked").textContent;
  const ids = localStorage.getItem(KEY);
  const paths = ids ? (await review()).querySelector("#paths")?.value : "";
  if (byId("paths") && ids === localStorage.getItem(KEY)) byId("paths").value = paths ?? "";
}

on("click", "[name=picked]", (box, { shiftKey }) => {
  const ids = boxes("main").map(({ value }) => value);
  const [from, to] = [ids.indexOf(anchor), ids.indexOf(box.value)].sort((a, b) => a - b);
  pick(shiftKey && from >= 0 ? ids.slice(from, to + 1) : [box.value], box.checked);
  anchor = box.value;
  if (box.closest("#sheet .review")) recount().catch(say);
});
on("click", "#pick-all", () => pick(boxes("main").map(({ value }) => value), boxes("main").some((box) => !box.checked)));
on("click", "#unpick", () => pick(picked(), false));
on("click", "#copy-paths", () => copyPaths().catch(say));
on("click", "#download, #table", (button, event) => (event.preventDefault(), download(button).catch(say)));
on("click", "#review", (_, event) => {
  event.preventDefault();
  review().then((content) => showInSheet(content, "Picked pictures"), say);
});
tray.addEventListener("formdata", ({ formData }) => formData.set("picked", [...picked()].join(" ")));
document.addEventListener("swapped", show);
addEventListener("storage", show);
addEventListener("pageshow", show);
show();
