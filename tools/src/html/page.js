"use strict";

/** Rows drawn at first, and added by each click. */
const PAGE = 300;

/**
 * An element. Strings among the children become text, never markup.
 * @param {string} tag such as "div.card"
 * @param {Record<string, unknown>} properties
 * @param {...(Node | string | null | false)} children
 * @returns {HTMLElement}
 */
function h(tag, properties, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = Object.assign(document.createElement(name), properties);
  element.classList.add(...classes);
  element.append(...children.filter(Boolean));
  return element;
}

/** @type {(title: string, hint: string, ...children: Node[]) => HTMLElement} */
const section = (title, hint, ...children) =>
  h("section", {}, h("h2", {}, title, h("small", {}, hint)), ...children);

/** A bar for a fraction, with its 95% interval. @type {(fraction: number, margin?: number) => HTMLElement} */
function meter(fraction, margin = 0) {
  const [low, high] = [Math.max(0, fraction - margin), Math.min(1, fraction + margin)];
  const whisker = h("div.whisker", { style: `left: ${100 * low}%; width: ${100 * (high - low)}%` });
  const fill = h("div.fill", { style: `width: ${100 * fraction}%` });
  return h("td.meter", {}, h("div.track", {}, fill, margin > 0 && whisker));
}

/**
 * @typedef {{name: string, parent?: number | null} & Record<string, any>} Row
 * @typedef {{title: string, key?: string, hint?: string, cell?: (row: Row, depth: number) => Node}} Column
 */

/** Rows in tree order with their depths, siblings sorted by `order`. @returns {[Row, number][]} */
function arrange(/** @type {Row[]} */ rows, /** @type {(a: Row, b: Row) => number} */ order) {
  const children = new Map();
  for (const row of rows) {
    const parent = rows[row.parent] ?? null;
    children.has(parent) ? children.get(parent).push(row) : children.set(parent, [row]);
  }
  const [arranged, pending] = [[], [[null, -1]]];
  while (pending.length > 0) {
    const [row, depth] = pending.pop();
    if (row) arranged.push([row, depth]);
    for (const child of (children.get(row) ?? []).sort(order).reverse()) pending.push([child, depth + 1]);
  }
  return arranged;
}

/** A table that sorts when a heading is clicked: down, up, and then as at first. @returns {HTMLElement} */
function table(/** @type {Column[]} */ columns, /** @type {Row[]} */ rows, /** @type {string=} */ firstKey) {
  const holder = h("div", {});
  const shown = columns.filter(({ key, cell }) => cell || rows.some((row) => row[key][1]));
  let [key, direction, limit] = [firstKey, 1, PAGE];
  const order = (a, b) =>
    !key ? 0 : direction * (key === "name" ? a.name.localeCompare(b.name) : b[key][0] - a[key][0]);
  const sortBy = (wanted) => {
    [key, direction] = key !== wanted ? [wanted, 1] : direction > 0 ? [wanted, -1] : [firstKey, 1];
    draw();
  };
  function draw() {
    const headings = shown.map(({ title, hint = "", key: own }, place) => {
      const ariaSort = own && own === key ? ((own === "name") === direction > 0 ? "ascending" : "descending") : null;
      const button = own && h("button", { onclick: () => sortBy(own) }, title);
      return h(place ? "th" : "th.left", { title: hint, ariaSort }, button);
    });
    const arranged = arrange(rows, order).filter(([row]) => !row.special || row.share[0] > 0);
    const lines = arranged.slice(0, limit).map(([row, depth]) =>
      h(row.special ? "tr.soft" : "tr", {},
        ...shown.map((column) => column.cell?.(row, depth) ?? h("td", {}, row[column.key][1]))));
    const more = h("button", { onclick: () => ((limit += PAGE), draw()) }, `Show more of ${arranged.length} rows`);
    holder.replaceChildren(h("table", {}, h("thead", {}, h("tr", {}, ...headings)), h("tbody", {}, ...lines)));
    if (arranged.length > limit) holder.append(more);
  }
  draw();
  return holder;
}

/** @type {(note: (row: Row) => string) => Column["cell"]} */
const nameCell = (note) => (row, depth) =>
  h("td.left", { title: [row.name, row.about].filter(Boolean).join("\n"), style: `padding-left: ${8 + 18 * Math.min(depth, 12)}px` },
    row.name, h("small", {}, note(row)));

/** A table of text that does not sort. @type {(titles: string[], rows: (string | null)[][]) => HTMLElement} */
const plainTable = (titles, rows) =>
  h("table", {}, h("tr", {}, ...titles.map((title) => h("th.left", {}, title))),
    ...rows.map((cells) => h("tr", {}, ...cells.map((text) => h("td.left", {}, text)))));

/** @returns {HTMLElement} */
function funcsSection(/** @type {string} */ title, /** @type {Row[]} */ funcs) {
  const note = (func) => [func.causes, func.inlined && `with ${func.inlined}`].filter(Boolean).join(" · ");
  const widest = funcs.reduce((most, func) => Math.max(most, func.share[0] + func.margin[0]), 1e-9);
  const scale = 1 / Math.min(1, widest);
  return section(title, "each func's own time, nested as scheduled; ~ marks an estimate", table([
    { title: "func", key: "name", cell: nameCell(note) },
    { title: "wall / run", key: "wall" },
    { title: "share", key: "share" },
    { title: "95%", key: "margin", hint: "The interval around a sampled share. Clocked shares have none." },
    { title: "", cell: (func) => meter(func.share[0] * scale, func.margin[0] * scale) },
    { title: "CPU / run", key: "cpu", hint: "Time on a processor, summed over threads" },
    { title: "threads", key: "threads", hint: "Threads on a processor while the run is in this func" },
    { title: "ns / point", key: "perPoint", hint: "CPU time for each point computed" },
    { title: "GB/s", key: "bandwidth", hint: "Bytes loaded and stored, cached or not" },
    { title: "redo", key: "redo", hint: "Points computed for each point needed" },
  ], funcs, funcs.length > PAGE ? "wall" : undefined));
}

/** @returns {HTMLElement} */
function adviceSection(/** @type {Record<string, string>[]} */ advice) {
  const withCode = (text) => text.split("`").map((part, place) => (place % 2 ? h("code", {}, part) : part));
  return section("Advice", "the most at stake first", ...advice.slice(0, 20).map(({ func, evidence, suggestion, stake }) =>
    h("div.advice", {}, h("span.stake", {}, stake), h("b", {}, func), `: ${evidence}.`,
      h("div", {}, "Try: ", ...withCode(suggestion), "."))));
}

/** @returns {HTMLElement} */
function nestSection(/** @type {{nest: [string, number | null][], funcs: Row[]}} */ { nest, funcs }) {
  const lines = nest.slice(0, 10 * PAGE).map(([text, index]) => {
    const [share, spelled] = funcs[index]?.share ?? [0, ""];
    return h(spelled ? "div.produce" : "div", { style: `--share: ${100 * share}%` }, h("span", {}, spelled), text);
  });
  const rest = nest.length > lines.length && `and ${nest.length - lines.length} more lines`;
  return section("Loop nest", "with each func's share", h("div.nest", {}, ...lines, rest));
}

/** @returns {HTMLElement} */
function latencySection(/** @type {{histogram: Row[], sizes: string[][], slowest: string[][]}} */ { histogram, sizes, slowest }) {
  const tallest = Math.max(...histogram.map((bar) => bar.runs));
  const bars = histogram.map(({ from, to, runs, median }) =>
    h(median ? "div.median" : "div", { title: `${from} to ${to}: ${runs} runs`, style: `height: ${runs && Math.max(2, (100 * runs) / tallest)}%` }));
  const marks = [histogram[0].from, histogram[histogram.length >> 1].from, histogram.at(-1).to];
  return section("Run times", "after the first run; the median's bar is lit",
    h("div.histogram", {}, ...bars), h("div.axis", {}, ...marks.map((mark) => h("span", {}, mark))),
    sizes.length > 0 && plainTable(["size", "runs", "p50", "p99", "max"], sizes),
    slowest.length > 0 && plainTable(["slowest runs"], slowest));
}

/** @returns {HTMLElement} */
function memorySection(/** @type {Row[]} */ funcs) {
  const users = funcs.filter((func) => func.heap[0] || func.stack[0]).map((func) => ({ ...func, parent: null }));
  const largest = users.reduce((most, func) => Math.max(most, func.heap[0]), 1);
  return section("Memory", users.length ? "buffers and bytes are per run" : "no func has storage of its own", users.length > 0 && h("div.cool", {}, table([
    { title: "func", key: "name", cell: nameCell(() => "") },
    { title: "peak heap", key: "heap" },
    { title: "", cell: (func) => meter(func.heap[0] / largest) },
    { title: "stack", key: "stack" },
    { title: "buffers", key: "buffers", hint: "Buffers allocated in a run" },
    { title: "bytes", key: "allocated", hint: "Bytes allocated in a run" },
  ], users, "heap")));
}

/** @returns {HTMLElement} */
function pipelineView(/** @type {Row} */ pipeline) {
  const tiles = pipeline.tiles.map(([label, figure, note]) => h("div", {}, label, h("b", {}, figure), h("span.soft", {}, note)));
  return h("div", {},
    h("h1", {}, pipeline.name.slice(0, 200)),
    h("div.tiles", {}, ...tiles),
    pipeline.notes.length > 0 && h("p.soft", {}, pipeline.notes.join(" · ")),
    funcsSection("Funcs", pipeline.funcs),
    ...pipeline.setAside.map(([title, funcs]) => funcsSection(title, funcs)),
    pipeline.advice.length > 0 && adviceSection(pipeline.advice),
    rooflineSection(pipeline.roofline),
    h("div.columns", {},
      pipeline.nest.length > 0 && nestSection(pipeline),
      h("div", {}, pipeline.histogram.length > 0 && latencySection(pipeline), memorySection(pipeline.funcs))));
}

/** @returns {HTMLElement} */
function spansSection(/** @type {Row[]} */ spans) {
  const figures = ["count", "mean", "min", "max", "total"].map((key) => ({ title: key, key }));
  const name = { title: "span", key: "name", cell: nameCell((span) => [span.category, span.measured].filter(Boolean).join(" · ")) };
  return section("Spans", "every span, by name", table([name, ...figures, { title: "self", key: "own" }], spans, "total"));
}

function main() {
  const data = JSON.parse(document.getElementById("data").textContent);
  const view = h("main", {}, h("h1", {}, data.spans.length ? "Spans" : "Nothing was profiled"));
  const show = (index) => view.replaceChildren(pipelineView(data.pipelines[index]));
  const options = data.pipelines.map(({ name, total }) => h("option", {}, `${name.slice(0, 60)} · ${total}`));
  const chooser = h("select", { ariaLabel: "Pipeline", onchange: () => show(chooser.selectedIndex) }, ...options);
  const toggleTheme = () => {
    const { dataset } = document.documentElement;
    const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    dataset.theme = isDark ? "light" : "dark";
    dispatchEvent(new Event("resize"));
  };
  const hint = "Record with STAGELIGHT_SPANS=1 to see each thread's runs, stages and tasks here.";
  document.body.append(
    h("header", {}, h("span.brand", {}, "Stagelight"), h("span.grow", {}, data.machines),
      options.length > 1 && chooser, h("button", { onclick: toggleTheme }, "Light / dark")),
    view,
    data.threads.length ? timelineSection(data) : section("Timeline", hint));
  if (data.spans.length) document.body.append(spansSection(data.spans));
  if (data.pipelines.length) show(0);
}
