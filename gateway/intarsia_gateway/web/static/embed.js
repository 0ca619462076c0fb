// For another site: a click on a detail of a picture shows the items that have the like of it.
//
//   <img src="vase.jpg" data-intarsia-item="INV-606" alt="…">
//   <form data-intarsia-filter><input name="price<"><select name="category=">…</select></form>
//   <div data-intarsia-results data-link="/items/{id}"></div>
//   <script src="https://search.example/embed.js" defer></script>
(() => {
  const api = new URL("api/v1/", document.currentScript.src);
  const PARTS = { "<=": "max", ">=": "min", "<": "below", ">": "above", "=": "anyOf" };
  const COLOR = "#ff3d71";
  let asked, newest;

  function make(tag, properties = {}, style = {}, ...children) {
    const element = Object.assign(document.createElement(tag), properties);
    Object.assign(element.style, style);
    element.append(...children);
    return element;
  }

  /** Each filled field of the filter is a condition. Its name is a field's and an operator. */
  function conditions() {
    const form = document.querySelector("[data-intarsia-filter]");
    const entries = form ? new FormData(form) : new FormData();
    return [...new Set(entries.keys())].flatMap((name) => {
      const [, field, operator = "="] = name.match(/^(.*?)(<=|>=|<|>|=)?$/);
      const values = entries.getAll(name).filter(Boolean);
      return values.length ? [{ field, [PARTS[operator]]: operator === "=" ? values : values[0] }] : [];
    });
  }

  function outlineOf(hit) {
    const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
    const rings = hit.matches.flatMap((match) => match.outline?.rings ?? []);
    svg.setAttribute("viewBox", "0 0 1 1");
    svg.setAttribute("preserveAspectRatio", "none");
    path.setAttribute("d", rings.map(({ xy }) => `M${xy.join(" ")}Z`).join(""));
    Object.assign(svg.style, { position: "absolute", inset: 0, width: "100%", height: "100%" });
    Object.assign(path.style, { fill: "none", stroke: COLOR, strokeWidth: "3px", vectorEffect: "non-scaling-stroke" });
    svg.append(path);
    return svg;
  }

  /** An item's own link, or else the page's pattern with its id. Only a web address is followed. */
  function linkOf({ id, fields = {} }, pattern) {
    const link = fields.link ?? fields.url ?? pattern?.replace("{id}", encodeURIComponent(id));
    const url = link && URL.canParse(link, location.href) && new URL(link, location.href);
    return /^https?:$/.test(url?.protocol) ? { href: url.href } : {};
  }

  function tileOf(hit, item, { link, show = "" }) {
    const { id, fields = {} } = item;
    const src = new URL(`images/${hit.image.id}/thumbnail`, api);
    const picture = make("img", { crossOrigin: "anonymous", src, alt: "" }, { display: "block", width: "100%" });
    const words = [fields.title ?? fields.name ?? id, ...show.split(",").map((name) => fields[name.trim()] ?? "")];
    const frame = make("span", {}, { display: "block", position: "relative" }, picture, outlineOf(hit));
    const tile = make("a", { className: "intarsia-hit", ...linkOf(item, link) }, {}, frame, words.filter(String).join(" · "));
    tile.dataset.item = id;
    return tile;
  }

  async function search() {
    const results = document.querySelector("[data-intarsia-results]");
    if (!asked || !results) return;
    newest?.abort();
    const { signal } = (newest = new AbortController());
    const query = { ...asked, filter: { where: conditions() }, limit: Number(results.dataset.limit ?? 12), outlines: true, distinct: true };
    results.ariaBusy = true;
    try {
      const reply = await (await fetch(new URL("search", api), { method: "POST", body: JSON.stringify(query), signal })).json();
      const tiles = (reply.hits ?? []).flatMap((hit) => hit.items.map((item) => tileOf(hit, item, results.dataset)));
      const words = reply.error?.message ?? "Nothing similar was found.";
      results.replaceChildren(...(tiles.length ? tiles : [make("p", { role: "status" }, {}, words)]));
    } catch {
      if (signal.aborted) return;
      results.replaceChildren(make("p", { role: "alert" }, {}, "The search is not available just now."));
    }
    results.ariaBusy = false;
  }

  /** Where a click lies in the picture itself, which `object-fit` may have scaled and centred. */
  function pointIn(picture, { clientX, clientY }) {
    const { x, y, width, height } = picture.getBoundingClientRect();
    const scales = [width / picture.naturalWidth, height / picture.naturalHeight];
    const scale = { cover: Math.max(...scales), contain: Math.min(...scales) }[getComputedStyle(picture).objectFit];
    const [wide, high] = scale ? [picture.naturalWidth * scale, picture.naturalHeight * scale] : [width, height];
    const within = (offset, side) => Math.min(1, Math.max(0, 0.5 + offset / side));
    return { x: within(clientX - x - width / 2, wide), y: within(clientY - y - height / 2, high) };
  }

  function ask(event, isPointed) {
    const picture = event.target.closest?.("[data-intarsia-item]");
    if (!picture) return;
    event.preventDefault();
    asked = { itemId: picture.dataset.intarsiaItem, regions: isPointed ? [{ at: pointIn(picture, event) }] : [] };
    search();
  }

  document.addEventListener("click", (event) => ask(event, true));
  document.addEventListener("keydown", (event) => event.key === "Enter" && ask(event, false));
  for (const type of ["input", "submit"]) {
    document.addEventListener(type, (event) => {
      if (!event.target.closest?.("[data-intarsia-filter]")) return;
      event.preventDefault();
      search();
    });
  }
})();
