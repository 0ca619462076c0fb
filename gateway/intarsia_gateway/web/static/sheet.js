// The one dialog, which shows a preview or the selection.
import { byId, on, say } from "./page.js";

export const sheet = byId("sheet");

export function showInSheet(content, label) {
  const focused = document.activeElement?.id;
  say();
  document.body.append(byId("toast"));
  sheet.replaceChildren(content);
  sheet.ariaLabel = label;
  // With an entry of its own in the history, Back closes it.
  if (!history.state?.sheet) history.pushState({ ...history.state, sheet: true }, "");
  if (!sheet.open) sheet.showModal();
  const again = byId(focused);
  (sheet.contains(again) && !again.disabled ? again : byId("close")).focus();
  document.dispatchEvent(new Event("swapped"));
}

on("click", "#sheet #close", () => sheet.close());
sheet.addEventListener("click", ({ target }) => target === sheet && sheet.close());
sheet.addEventListener("close", () => {
  document.body.append(byId("toast"));
  sheet.replaceChildren();
  if (history.state?.sheet) history.back();
});
on("click", "#sheet a[href]:not([target], [download])", (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  location.replace(link.href);
});
addEventListener("popstate", () => sheet.close());
addEventListener("pageshow", () => sheet.close());
