// Shows running jobs, and brings new pictures into the first page of the grid.
const bar = document.getElementById("progress");
const base = document.body.dataset.base;

async function refresh(ids) {
  const html = await (await fetch(location.href)).text();
  const page = new DOMParser().parseFromString(html, "text/html");
  for (const id of bar.isConnected ? ids : []) {
    if (page.getElementById(id)) document.getElementById(id).replaceWith(page.getElementById(id));
  }
}

async function refreshGrid() {
  const grid = document.getElementById("grid");
  if (!grid || new URLSearchParams(location.search).has("page_token")) return true;
  // Pictures must not move away under someone who is about to pick one.
  if (grid.querySelector("li") && grid.matches(":hover, :focus-within")) return false;
  await refresh(["grid", "notices"]);
  return true;
}

function jobLabel({ activity, done, total, unit }) {
  const [label, meter] = [document.createElement("label"), document.createElement("progress")];
  const counts = total ? ` ${done.toLocaleString("en")} of ${total.toLocaleString("en")} ${unit}` : "";
  if (total) Object.assign(meter, { max: total, value: done });
  label.append(activity + counts.trimEnd(), meter);
  return label;
}

async function poll() {
  const status = await (await fetch(`${base}/api/v1/status`)).json();
  const wasRunning = !bar.hidden;
  bar.hidden = !status.jobs.length;
  bar.replaceChildren(...status.jobs.toSorted((a, b) => a.activity.localeCompare(b.activity)).map(jobLabel));
  const total = document.getElementById("total");
  if (total) total.textContent = `${status.images.toLocaleString("en")} picture${status.images === 1 ? "" : "s"}`;
  const changed = status.images !== Number(bar.dataset.images) || (wasRunning && bar.hidden);
  if (changed && (await refreshGrid())) bar.dataset.images = status.images;
  else if (status.incomplete && wasRunning) await refresh(["notices"]);
}

while (bar?.isConnected) {
  await new Promise((resolve) => setTimeout(resolve, bar.hidden ? 2500 : 800));
  // A server that is restarting is simply asked again.
  if (!document.hidden) await poll().catch(() => {});
}
