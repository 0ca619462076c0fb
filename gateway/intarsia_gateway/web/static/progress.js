// Shows running jobs, and brings new pictures into the first page of the grid.
const bar = document.getElementById("progress");
const base = document.body.dataset.base;

async function refreshGrid() {
  const grid = document.getElementById("grid");
  if (!grid || new URLSearchParams(location.search).has("page_token")) return true;
  // Pictures must not move away under someone who is about to pick one.
  if (grid.querySelector("li") && grid.matches(":hover, :focus-within")) return false;
  const html = await (await fetch(location.href)).text();
  const fresh = new DOMParser().parseFromString(html, "text/html").getElementById("grid");
  if (fresh && bar.isConnected) grid.replaceWith(fresh);
  return true;
}

async function poll() {
  const status = await (await fetch(`${base}/api/v1/status`)).json();
  const job = status.jobs.toSorted((a, b) => b.total - a.total)[0];
  const wasRunning = !bar.hidden;
  bar.hidden = !job;
  if (job) {
    const counts = job.total ? ` ${job.done.toLocaleString("en")} of ${job.total.toLocaleString("en")}` : "";
    bar.firstElementChild.textContent = job.activity + counts;
    if (job.total) Object.assign(bar.lastElementChild, { max: job.total, value: job.done });
    else bar.lastElementChild.removeAttribute("value");
  }
  const total = document.getElementById("total");
  if (total) total.textContent = `${status.images.toLocaleString("en")} picture${status.images === 1 ? "" : "s"}`;
  const changed = status.images !== Number(bar.dataset.images) || (wasRunning && !job);
  if (changed && (await refreshGrid())) bar.dataset.images = status.images;
}

while (bar?.isConnected) {
  await new Promise((resolve) => setTimeout(resolve, bar.hidden ? 2500 : 800));
  // A server that is restarting is simply asked again.
  if (!document.hidden) await poll().catch(() => {});
}
