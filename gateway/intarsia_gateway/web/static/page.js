// What all the scripts share: fetching HTML from the server, and telling the user what happened.
export const base = document.body.dataset.base;
export const byId = (id) => document.getElementById(id);
export const all = (selector, within = document) => [...within.querySelectorAll(selector)];

/** A fault whose message is fit to show. */
export class Problem extends Error {}
export class SignedOut extends Problem {
  message = "Your sign-in has lapsed.";
}

/** Shows a text or a Problem above everything, wherever the page is scrolled; nothing hides it. */
export function say(what = "") {
  const [toast, link] = [byId("toast"), byId("sign-in-again")];
  // Outside an open dialog, nothing can be clicked.
  (document.querySelector("dialog[open]") ?? document.body).append(toast);
  byId("message").textContent = what.message ?? what;
  link.hidden = !(what instanceof SignedOut);
  link.search = new URLSearchParams({ next: location.pathname + location.search });
  toast.togglePopover(Boolean(what));
}

/** Resolves to the parsed reply, or rejects with a Problem. */
export async function fetchPage(url, options = {}) {
  let response, html;
  try {
    response = await fetch(url, options);
    html = await response.text();
  } catch {
    throw new Problem("The server cannot be reached.");
  }
  if (response.status === 401 || new URL(response.url).pathname === `${base}/sign-in`) {
    throw new SignedOut();
  }
  const page = new DOMParser().parseFromString(html, "text/html");
  if (response.ok) return page;
  const byProxy = response.status === 413 ? "That file is too large for this server." : "The server is not answering just now.";
  throw new Problem(page.getElementById("problem")?.textContent ?? byProxy);
}

/** Puts another page's element in place of this one's, and keeps the focus where it was. */
export function swap(id, page) {
  const { id: focused, selectionStart, selectionEnd } = document.activeElement ?? {};
  byId(id).replaceWith(page.getElementById(id));
  byId(focused)?.focus({ preventScroll: true });
  if (typeof selectionStart === "number") byId(focused)?.setSelectionRange(selectionStart, selectionEnd);
  document.dispatchEvent(new Event("swapped"));
}

/** Listens for an event on whatever matches a selector, now or later. */
export function on(type, selector, listener) {
  document.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) listener(target, event);
  });
}

on("click", "#dismiss", () => say());
// Following this link would add an entry to the history that has no query of its own.
on("click", ".skip", (_, event) => (event.preventDefault(), byId("main").focus()));
// The filter's empty boxes would only clutter the address.
on("formdata", "#filter", (_, { formData }) => {
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});
