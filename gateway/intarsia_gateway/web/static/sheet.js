// The one dialog, which shows a preview or the selection.
import { byId, on, say } from "./page.js";

export const sheet = byId("sheet");

export function showInSheet(content, label) {
  const focused = document.activeElement?.id;
  say();
  document.body.append(byId("toast"));
  sheet.replaceChildren(content);
  sheet.ariaLabel = label;
  if (!sheet.open) sheet.showModal();
  const again = byId(focused);
  (sheet.contains(again) && !again.disabled ? again : byId("close")).focus();
  document.dispatchEvent(new Event("swapped"));
}

on("click", "#sheet #close", () => sheet.close());
sheet.addEventListener("click", ({ target }) => target === sheet && sheet.close());
sheet.addEventListener("close", () => (document.body.append(byId("toast")), sheet.replaceChildren()));
addEventListener("popstate", () => sheet.close());
