
/** An SVG element. @type {(tag: string, attributes: Record<string, unknown>, ...children: (Node | string)[]) => SVGElement} */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** A logarithmic axis over whole powers of ten, from the pixel `from` to the pixel `to`. */
function logAxis(/** @type {number[]} */ values, /** @type {number} */ from, /** @type {number} */ to) {
  const low = Math.floor(Math.log10(Math.min(...values) / 1.3));
  const high = Math.ceil(Math.log10(Math.max(...values) * 1.3));
  return {
    at: (value) => from + ((Math.log10(value) - low) / (high - low)) * (to - from),
    marks: Array.from({ length: high - low + 1 }, (_, step) => Number(`1e${low + step}`)),
  };
}

/** Each func at its operations for a byte and a second, under the ceilings. @returns {SVGElement} */
function rooflinePlot(/** @type {Row[]} */ funcs, /** @type {Row | null} */ ceilings) {
  const [width, height, left, bottom] = [560, 330, 52, 40];
  const placed = funcs.filter((func) => func.at);
  const knees = ceilings?.levels.map(([, bandwidth]) => ceilings.peak / bandwidth) ?? [];
  const x = logAxis([...placed.map((func) => func.at[0]), ...knees], left, width - 12);
  const y = logAxis([...placed.map((func) => func.at[1]), ...(ceilings ? [ceilings.peak] : [])], height - bottom, 10);
  const line = (kind, [x1, y1], [x2, y2]) => svg("line", { class: kind, x1: x.at(x1), y1: y.at(y1), x2: x.at(x2), y2: y.at(y2) });
  const label = (text, x, y, anchor = "middle") => svg("text", { x, y, "text-anchor": anchor }, String(text));
  const [xMin, xMax, yMin, yMax] = [x.marks[0], x.marks.at(-1), y.marks[0], y.marks.at(-1)];
  const roofs = (ceilings?.levels ?? []).flatMap(([name, bandwidth], index) => {
    const start = Math.max(xMin, yMin / bandwidth);
    return [
      line("roof", [start, start * bandwidth], [knees[index], ceilings.peak]),
      line("roof", [knees[index], ceilings.peak], [xMax, ceilings.peak]),
      label(name, x.at(knees[index]), y.at(ceilings.peak) - 5),
    ];
  });
  const dots = placed.map((func) =>
    svg("g", { class: "dot", transform: `translate(${x.at(func.at[0])} ${y.at(func.at[1])})` },
      svg("title", {}, func.name), svg("circle", { r: 8 + 8 * Math.sqrt(func.share) }), label(funcs.indexOf(func) + 1, 0, 4)));
  return svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Roofline plot; the table beside it has the verdicts" },
    ...x.marks.flatMap((mark) => [line("grid", [mark, yMin], [mark, yMax]), label(mark, x.at(mark), height - bottom + 16)]),
    ...y.marks.flatMap((mark) => [line("grid", [xMin, mark], [xMax, mark]), label(mark, left - 6, y.at(mark) + 4, "end")]),
    label("operations for each byte", (left + width) / 2, height - 4),
    svg("g", { transform: `translate(12 ${height / 2}) rotate(-90)` }, label("Gop/s on one core", 0, 0)),
    ...roofs, ...dots);
}

/** @returns {HTMLElement | false} */
function rooflineSection(/** @type {{funcs: Row[], ceilings: Row | null}} */ { funcs, ceilings }) {
  const hasPoints = funcs.some((func) => func.at);
  const rows = funcs.map(({ name, verdict, level, gain }, index) => [`${index + 1}`, name, ...(ceilings ? [verdict, level, gain] : [])]);
  const titles = ["", "func", ...(ceilings ? ["limited by", "data from", "most to gain"] : [])];
  const hint = ceilings?.text ?? "make the report with --roofline, where it was recorded, for ceilings and verdicts";
  return (hasPoints || ceilings !== null) && funcs.length > 0 && section("Roofline", hint,
    h("div.columns", {}, hasPoints && h("div.plot", {}, rooflinePlot(funcs, ceilings)), h("div.scroll", {}, plainTable(titles, rows))));
}
