// Searching by a picture that is chosen, dropped, pasted or named by its URL.
import { byId, fetchPage, on, say, swap } from "./page.js";
import { fields, load, remember, searchUrl } from "./query.js";

/** The upload form holds the filter and the sliders, which the new search keeps. */
async function searchWith(name, value) {
  const body = new FormData(byId("upload"));
  byId("upload").reset();
  body.delete("image");
  body.set(name, value);
  if (!(await load("main", searchUrl, { method: "POST", body }).catch(say))) return;
  const params = fields();
  remember(params, true);
  scrollTo(0, 0);
  try {
    // Signing in again makes a new entry in the history, which lacks the upload.
    sessionStorage.clear();
    sessionStorage.setItem(`upload ${params.get("upload")}`, params.get("analysis"));
  } catch {
    // Storage is full or switched off.
  }
}

/** Asks apart whether the very picture is there, so that no result waits for it. */
async function lookForOriginal() {
  const place = document.querySelector("#same[data-due]");
  if (!place) return;
  place.removeAttribute("data-due");
  const body = new URLSearchParams({ part: "same", analysis: byId("query").elements.analysis.value });
  const page = await fetchPage(searchUrl, { method: "POST", body }).catch(() => null);
  if (place.isConnected && page?.querySelector("li")) swap("same", page);
}

on("change", "#upload [type=file]", ({ files }) => files[0] && searchWith("image", files[0]));
on("submit", "#by-url", (form, event) => (event.preventDefault(), searchWith("url", form.elements.url.value)));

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
  const { items, files } = event.dataTransfer;
  if (items[0].webkitGetAsEntry()?.isDirectory) say("That is a folder. Drop one picture to search with it.\nTo add a folder, run: intarsia index FOLDER");
  else searchWith("image", files[0]);
});
addEventListener("paste", ({ clipboardData, target }) => {
  const text = clipboardData.getData("text").trim();
  if (clipboardData.files[0]) searchWith("image", clipboardData.files[0]);
  else if (/^https?:\/\/\S+$/.test(text) && !target.closest?.("input")) searchWith("url", text);
});
document.addEventListener("swapped", lookForOriginal);
lookForOriginal();
