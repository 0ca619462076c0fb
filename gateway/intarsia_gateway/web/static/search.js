// The query form holds all state and the server renders all HTML. This sends the form as it
// changes, swaps in the reply, and keeps the URL in step.
const searchUrl = `${document.body.dataset.base}/search`;
const byId = (id) => document.getElementById(id);
const MIN_DRAG = 0.03;
let newest; // Aborts the request in flight, so that a stale reply never lands.
let panelIsStale = false;
let stepIsDue = false;

function say(text) {
  Object.assign(byId("message"), { textContent: text, hidden: !text });
}

/** Fetches a page and swaps one element of it in. Resolves to whether that happened. */
async function load(id, url, options = {}) {
  newest?.abort();
  const { signal } = (newest = new AbortController());
  try {
    const response = await fetch(url, { ...options, signal });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (signal.aborted) return false;
    if (!response.ok || !page.getElementById("results")) {
      say(page.getElementById("message")?.textContent || `The server answered ${response.status}. Try reloading.`);
      return false;
    }
    const focused = document.activeElement?.id;
    byId(id).replaceWith(page.getElementById(id));
    if (id === "main") [document.title, panelIsStale] = [page.title, false];
    byId(focused)?.focus({ preventScroll: id !== "main" });
    say("");
    reflect();
    lookForOriginal();
    return true;
  } catch {
    if (!signal.aborted) say("The server cannot be reached.");
    return false;
  }
}

/** After an upload, asks apart whether the very picture is there, so that no result waits for it. */
async function lookForOriginal() {
  const place = document.querySelector("#same[data-due]");
  if (!place) return;
  place.removeAttribute("data-due");
  const body = new URLSearchParams({ part: "same", analysis: byId("query").elements.analysis.value });
  const html = await fetch(searchUrl, { method: "POST", body }).then((response) => response.text(), () => "");
  place.replaceWith(new DOMParser().parseFromString(html, "text/html").getElementById("same") ?? "");
}

/** The form's fields, less those that say nothing. */
function fields() {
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

function request(id, params, analysis) {
  const sent = new URLSearchParams(params);
  if (id === "results") sent.set("part", "results");
  if (!analysis) return load(id, `${searchUrl}?${sent}`);
  sent.set("analysis", analysis);
  return load(id, searchUrl, { method: "POST", body: sent });
}

/** Puts a query in the address bar. An upload's analysis rides in the history entry. */
function remember(params, isStep) {
  const analysis = params.get("analysis");
  params.delete("analysis");
  const url = `${searchUrl}?${params.toString().replaceAll("%2C", ",").replaceAll("%3A", ":")}`;
  const isNew = isStep && url !== location.pathname + location.search;
  try {
    history[isNew ? "pushState" : "replaceState"]({ analysis }, "", url);
  } catch {
    // Safari limits how often the address may change; the slider's last move records it.
  }
}

/** Only a query that was answered goes into the address bar, so that a reload always works. */
async function update({ isStep = false, params = fields() } = {}) {
  reflect();
  stepIsDue ||= isStep;
  const [sent, analysis] = [new URLSearchParams(params), params.get("analysis")];
  sent.delete("analysis");
  if (!(await request(panelIsStale ? "main" : "results", sent, analysis))) return false;
  remember(params.has("q") ? fields() : params, stepIsDue);
  stepIsDue = false;
  return true;
}

/** Shows the form's state on the picture and beside the sliders. */
function reflect() {
  const form = byId("query");
  if (!form) return;
  for (const shape of form.querySelectorAll("[data-choice]")) {
    const row = byId(shape.dataset.choice);
    shape.classList.toggle("on", row.querySelector(".chip input").checked);
    shape.classList.toggle("out", row.querySelector(".not input").checked);
  }
  const wanted = form.querySelectorAll(".choice:has(.chip :checked):not(:has(.not :checked))").length;
  form.classList.toggle("by-regions", wanted > 0);
  form.classList.toggle("single", wanted < 2);
  for (const value of form.querySelectorAll(".value")) value.textContent = value.previousElementSibling.value;
}

/** Marks answer one question, so they go when something else is looked for. */
function clearMarks() {
  for (const mark of document.querySelectorAll("[name=like], [name=unlike]")) mark.checked = false;
}

/** The server reads the words into rows, which then stand for them in the URL. */
function addWords(words) {
  const params = fields();
  params.set("q", words);
  panelIsStale = true;
  update({ isStep: true, params });
}

/** Adds a box, a blob or joined regions; the server draws it. */
function addShape(name, ...parts) {
  const value = parts.map((part) => (typeof part === "number" ? +part.toFixed(3) : part)).join(",");
  byId("query").append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
  panelIsStale = true;
  clearMarks();
  update({ isStep: true });
}

async function searchWith(name, value) {
  const body = new FormData();
  body.set(name, value);
  document.body.classList.add("busy");
  if (await load("main", searchUrl, { method: "POST", body })) {
    remember(fields(), true);
    scrollTo(0, 0);
  }
  document.body.classList.remove("busy");
}

function restore() {
  if (location.pathname === searchUrl) request("main", location.search, history.state?.analysis);
  else if (byId("query")) location.reload();
}

document.addEventListener("input", ({ target }) => {
  if (target.form?.id !== "query" || !target.name || target.name === "q") return;
  if (target.closest(".chip")) clearMarks();
  const isTyped = /text|search|number|date/.test(target.type);
  clearTimeout(update.timer);
  if (isTyped) update.timer = setTimeout(update, 300);
  else update({ isStep: target.type !== "range" });
});

document.addEventListener("change", ({ target }) => {
  if (target.form?.id === "upload" && target.files[0]) {
    searchWith("image", target.files[0]).then(() => target.form.reset());
  } else if (target.type === "range") remember(fields(), false);
});

document.addEventListener("submit", async (event) => {
  const { target, submitter } = event;
  if (target.id === "by-url") {
    event.preventDefault();
    searchWith("url", target.elements.url.value);
  } else if (target.id === "query") {
    event.preventDefault();
    if (byId("more-words")?.value.trim()) return addWords(byId("more-words").value);
    const params = fields();
    if (submitter?.name) params.set(submitter.name, submitter.value);
    if (await update({ isStep: true, params })) byId("results").scrollIntoView();
  }
});

document.addEventListener("click", ({ target }) => {
  if (target.id === "add-color") addShape("color", byId("brush").value);
  if (target.id === "clear-marks") (clearMarks(), update({ isStep: true }));
  if (target.id !== "join") return;
  const picked = [...document.querySelectorAll(".choice:not(:has(.not :checked)) [name=at]:checked")];
  if (picked.length < 2) return say("Select two or more regions to join them.");
  for (const box of picked) box.checked = false;
  addShape("join", ...picked.map((box) => box.value));
});

for (const [type, lit] of [["pointerover", true], ["pointerout", false], ["focusin", true], ["focusout", false]]) {
  document.addEventListener(type, ({ target }) => {
    const row = target.closest?.(".choice");
    if (row) document.querySelector(`[data-choice=${row.id}]`)?.classList.toggle("lit", lit);
  });
}

// On the picture, a click selects a region and a drag draws a box. On the canvas, both paint.
document.addEventListener("pointerdown", (down) => {
  const stage = down.target.closest?.("#stage");
  if (!stage || down.button) return;
  const frame = stage.getBoundingClientRect();
  const clamp = (value) => Math.min(1, Math.max(0, value));
  const point = (at) => [clamp((at.clientX - frame.x) / frame.width), clamp((at.clientY - frame.y) / frame.height)];
  const boxTo = (at) => {
    const [[ax, ay], [bx, by]] = [point(down), point(at)];
    return [Math.min(ax, bx), Math.min(ay, by), Math.max(ax, bx), Math.max(ay, by)];
  };
  const showBand = ([x0, y0, x1, y1]) => {
    for (const [name, value] of Object.entries({ x: x0, y: y0, width: x1 - x0, height: y1 - y0 })) {
      byId("band").setAttribute(name, value * 1000);
    }
  };
  const gesture = new AbortController();
  const on = (type, listener) => addEventListener(type, listener, { signal: gesture.signal });
  const end = () => (gesture.abort(), showBand([0, 0, 0, 0]));
  on("pointermove", (move) => showBand(boxTo(move)));
  on("pointercancel", end);
  on("pointerup", (up) => {
    end();
    const [x0, y0, x1, y1] = boxTo(up);
    const isDrag = x1 - x0 > MIN_DRAG && y1 - y0 > MIN_DRAG;
    const row = byId(down.target.dataset.choice);
    if (byId("brush")) {
      const share = isDrag ? [Math.max(0.002, (x1 - x0) * (y1 - y0))] : [];
      addShape("paint", byId("brush").value, (x0 + x1) / 2, (y0 + y1) / 2, ...share);
    } else if (isDrag) addShape("box", x0, y0, x1, y1);
    else row?.querySelector("input").click();
  });
});

if (byId("upload")) {
  const hasFile = (event) => event.dataTransfer.types.includes("Files");
  addEventListener("dragover", (event) => {
    if (!hasFile(event)) return;
    event.preventDefault();
    document.body.classList.add("dropping");
  });
  addEventListener("dragleave", ({ relatedTarget }) => relatedTarget || document.body.classList.remove("dropping"));
  addEventListener("drop", (event) => {
    document.body.classList.remove("dropping");
    if (!hasFile(event)) return;
    event.preventDefault();
    searchWith("image", event.dataTransfer.files[0]);
  });
  addEventListener("paste", ({ clipboardData, target }) => {
    const text = clipboardData.getData("text").trim();
    if (clipboardData.files[0]) searchWith("image", clipboardData.files[0]);
    else if (/^https?:\/\/\S+$/.test(text) && !target.closest?.("input")) searchWith("url", text);
  });
}

// A jump to #main also fires popstate, and changes no query.
addEventListener("popstate", () => location.hash || restore());
if (byId("query")?.hasAttribute("data-lost") && history.state?.analysis) restore();
reflect();
lookForOriginal();
