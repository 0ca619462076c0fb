// Keeps the parts of a page that are marked `data-live` as the server would render them now.
import { all, base, byId, fetchPage, say, SignedOut, swap } from "./page.js";

const [BUSY_MS, IDLE_MS] = [800, 2500];
const isWorking = () => byId("progress")?.hidden === false;
const source = () => byId("main").dataset.follows ?? (byId("badges") && `${base}/badges`);
// As the server sent each, since scripts change what is on the page.
const sent = new Map(all("[data-live]").map((part) => [part.id, part.outerHTML]));

function setOffline(problem) {
  if (Boolean(problem) === document.body.classList.contains("offline")) return;
  document.body.classList.toggle("offline", Boolean(problem));
  say(!problem || problem instanceof SignedOut ? problem : `${problem.message} Trying again…`);
}

async function refresh(url) {
  const page = await fetchPage(url, { signal: AbortSignal.timeout(15_000) });
  const isStillWorking = page.getElementById("progress")?.hidden === false;
  for (const { id, outerHTML } of url === source() ? all("[data-live]", page) : []) {
    // While pictures pour in, they must not move away under someone who is about to pick one.
    const isInUse = isStillWorking && byId(id)?.querySelector("li") && byId(id).matches(":hover, :focus-within");
    if (!byId(id) || outerHTML === sent.get(id) || isInUse) continue;
    sent.set(id, outerHTML);
    swap(id, page);
  }
}

while (true) {
  await new Promise((resolve) => setTimeout(resolve, isWorking() ? BUSY_MS : IDLE_MS));
  if (!document.hidden && source()) await refresh(source()).then(() => setOffline(), setOffline);
}
