// The query form holds all state and the server renders all HTML. This sends the form as it
// changes, swaps in the reply, and keeps the address in step.
import { all, base, byId, fetchPage, on, say, SignedOut, swap } from "./page.js";

export const searchUrl = `${base}/search`;
const here = () => location.pathname + location.search;
let newest; // Aborts the request in flight, so that a stale reply never lands.
let panelIsStale = false;
let shown = here();
let typing; // The timer that sends what is being typed.
let words = ""; // Added, and not yet answered.

const keyed = (selector, key) => all(selector).filter((element) => element.dataset.key === key);
export const rowOf = (shape) => keyed(".choice", shape.dataset.key)[0];
export const shapesOf = (row) => keyed(".stage [data-key]", row.dataset.key);
export const chosen = (selector = "") => all(`.choice .chip ${selector}:checked`);

/** Swaps in the results or the whole page. Resolves to false if a newer request took over. */
export async function load(id, url, options = {}) {
  newest?.abort();
  const { signal } = (newest = new AbortController());
  document.body.classList.add("busy");
  try {
    const page = await fetchPage(url, { ...options, signal });
    if (signal.aborted) return false;
    if (id === "main") keepTheView(page);
    swap(id, page);
    say();
    return true;
  } catch (problem) {
    if (signal.aborted) return false;
    throw problem;
  } finally {
    if (!signal.aborted) document.body.classList.remove("busy");
  }
}

/** What the user has opened or moved is no part of the query, and stays as it is. */
function keepTheView(page) {
  [document.title, panelIsStale] = [page.title, false];
  const box = document.activeElement;
  if (box.id !== "find-words") byId("find-words").value = words ? "" : page.getElementById("find-words").value;
  const isUnsent = box.id === "more-words" ? box.value.trim() !== words : typing && box.matches("#query input");
  if (isUnsent) page.getElementById(box.id)?.setAttribute("value", box.value);
  words = "";
  for (const [id, property] of [["adjust", "checked"], ["filters", "open"], ["brush", "value"]]) {
    if (byId("query") && byId(id) && page.getElementById(id)) page.getElementById(id)[property] = byId(id)[property];
  }
  if (byId("cursor")) page.getElementById("cursor")?.replaceWith(byId("cursor").cloneNode());
}

/** The form's fields, less those that say nothing. */
export function fields() {
  const params = new URLSearchParams();
  for (const input of byId("query").elements) {
    const { name, value } = input;
    const isOff = /checkbox|radio/.test(input.type) && !input.checked;
    const isIdle = input.closest(".choice")?.querySelector("input").checked === false;
    if (name && value && !isOff && !isIdle && name !== "q" && input.type !== "submit" && value !== input.dataset.default) {
      params.append(name, value);
    }
  }
  return params;
}

/** Results that no longer answer the query give way to the reason. */
async function request(id, params) {
  const sent = new URLSearchParams(params);
  if (id === "results") sent.set("part", "results");
  try {
    return await (sent.has("analysis") ? load(id, searchUrl, { method: "POST", body: sent }) : load(id, `${searchUrl}?${sent}`));
  } catch (problem) {
    const notice = Object.assign(document.createElement("p"), { className: "notice", role: "alert" });
    const again = Object.assign(document.createElement("button"), { id: "again", textContent: "Try again" });
    notice.append(`${problem.message} `, again);
    byId("results")?.replaceChildren(...all("#results :is([name=like], [name=unlike]):checked").map(hidden), notice);
    if (problem instanceof SignedOut || !byId("results")) say(problem);
    [panelIsStale, words] = [true, ""];
    return true;
  }
}

const hidden = (element) => Object.assign(element, { hidden: true });

/** Puts a query in the address bar. An upload's analysis rides in the history entry. */
export function remember(given, isStep) {
  const params = new URLSearchParams(given);
  params.delete("analysis");
  const url = `${searchUrl}?${params.toString().replaceAll("%2C", ",").replaceAll("%3A", ":")}`;
  try {
    history[isStep && url !== here() ? "pushState" : "replaceState"]({ analysis: given.get("analysis") }, "", url);
  } catch {
    // Safari limits how often the address may change; the slider's last move records it.
  }
  shown = here();
}

/** `extra` fields go with this request alone. If they change the form, it is drawn anew. */
export async function update({ isStep = false, extra = {}, redraws = false, scrolls = true } = {}) {
  typing = clearTimeout(typing);
  panelIsStale ||= redraws;
  if (words ||= extra.q ?? "") extra.q = words;
  reflect();
  const params = fields();
  for (const [name, value] of Object.entries(extra)) params.set(name, value);
  remember(params, isStep);
  if (!(await request(panelIsStale ? "main" : "results", params))) return;
  if (!panelIsStale && ("q" in extra || "clear" in extra)) remember(fields(), false);
  byId("results").classList.toggle("fresh", isStep);
  const top = byId("main").offsetTop;
  if (scrolls && scrollY > top) scrollTo(0, top);
}

/** Shows the form's state on the picture and beside the sliders. */
function reflect() {
  const form = byId("query");
  if (!form) return;
  for (const row of all(".choice")) {
    for (const shape of shapesOf(row)) {
      shape.classList.toggle("on", row.querySelector(".chip input").checked);
      shape.classList.toggle("out", row.querySelector(".not input").checked);
    }
  }
  const wanted = all(".choice:has(.chip :checked):not(:has(.not :checked))").length;
  form.classList.toggle("by-regions", wanted > 0);
  form.classList.toggle("single", wanted < 2);
  for (const value of all(".value", form)) value.textContent = value.previousElementSibling.value;
}

/** The server numbers the parts, and a part's number gives it its colour everywhere. */
function number() {
  const keys = JSON.parse(byId("results")?.dataset.keys ?? "[]");
  for (const element of all("#query [data-key]")) {
    const part = keys.indexOf(element.dataset.key) + 1;
    element.dataset.part = part;
    const label = element.matches(".number") ? element : element.querySelector(".number");
    if (label) label.textContent = part || "";
  }
}

/** Marks answer one question, so they go when something else is looked for. */
export function clearMarks() {
  for (const mark of all("[name=like], [name=unlike]")) mark.checked = false;
}

/** Says so, and returns false, if the query cannot take `more` further parts. */
export function hasRoom(more) {
  const most = Number(byId("query").dataset.most);
  const fits = chosen().length + all("#query > .added").length + more <= most;
  if (!fits) say(`A search has ${most} parts at most. Take one away first.`);
  return fits;
}

/** A newly chosen row follows the others, so that they keep their numbers. */
function toggle(box) {
  if (box.checked && !hasRoom(0)) return (box.checked = false);
  const row = box.closest(".choice");
  const last = chosen().findLast((other) => other !== box)?.closest(".choice");
  const hadFocus = document.activeElement === box;
  if (box.checked) last?.after(row);
  if (hadFocus) box.focus({ preventScroll: true });
  if (!box.checked) [row.querySelector(".not input").checked, row.querySelector("[type=range]").value] = [false, 1];
  clearMarks();
  update({ isStep: true });
}

/** A hit that is marked wrong leaves, so the focus goes to the one after it. */
async function mark(box) {
  const next = box.closest("li")?.nextElementSibling?.dataset.id;
  const hadFocus = document.activeElement === box;
  await update({ isStep: true, scrolls: new URLSearchParams(location.search).has("page") });
  if (hadFocus && !byId(box.id)) byId(`unlike-${next}`)?.focus({ preventScroll: true });
}

function restore() {
  if (location.pathname !== searchUrl) return location.reload();
  const params = new URLSearchParams(location.search);
  const upload = history.state?.analysis ?? sessionStorage.getItem(`upload ${params.get("upload")}`);
  if (upload) params.set("analysis", upload);
  [shown, panelIsStale, words] = [here(), true, ""];
  byId("brush")?.remove();
  request("main", params);
}

on("input", "input, select", (input) => {
  if (input.form?.id !== "query" || !input.name || ["q", "brush"].includes(input.name)) return;
  typing = clearTimeout(typing);
  if (input.closest(".chip")) toggle(input);
  else if (/like$/.test(input.name)) mark(input);
  else if (/text|search|number|date/.test(input.type)) typing = setTimeout(update, 300);
  else update({ isStep: input.type !== "range" });
});
on("change", "#query [type=range]", () => remember(fields(), false));

on("submit", "#query", (_, event) => {
  event.preventDefault();
  const { name, value } = event.submitter ?? {};
  const typed = byId("more-words")?.value.trim();
  const extra = name ? { [name]: value } : typed ? { q: typed } : {};
  words = "";
  update({ isStep: true, extra, redraws: "q" in extra || "clear" in extra });
});
on("click", "#clear-marks", () => (clearMarks(), update({ isStep: true })));
on("click", "#again", restore);

for (const [type, lit] of [["pointerover", true], ["pointerout", false], ["focusin", true], ["focusout", false]]) {
  on(type, ".choice", (row) => shapesOf(row)[0]?.classList.toggle("lit", lit));
}

document.addEventListener("swapped", () => (reflect(), number()));
// A jump within the page also fires this, with an entry that lacks the upload.
addEventListener("popstate", () => {
  if (here() !== shown) restore();
  else if (byId("query")) history.replaceState({ analysis: fields().get("analysis") }, "");
});
if (byId("query")?.hasAttribute("data-lost")) restore();
reflect();
