// A browser may keep a whole page for Back, whatever its headers say. Signing out must not leave one.
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  document.body.hidden = true;
  location.reload();
});
