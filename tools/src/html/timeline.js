
const ROW_HEIGHT = 20;
const AXIS_HEIGHT = 22;
/** Threads and depths beyond this many rows are left out. */
const MAX_ROWS = 200;

/** @type {(nanos: number, step?: number) => string} */
function spellTime(nanos, step = nanos / 100) {
  const [unit, size] = [["s", 1e9], ["ms", 1e6], ["µs", 1e3]].find(([, size]) => nanos >= size) ?? ["ns", 1];
  const decimals = Math.min(9, Math.max(0, Math.ceil(Math.log10(size / Math.max(step, 1)))));
  return `${(nanos / size).toFixed(decimals)} ${unit}`;
}

/** The place in `row` of the first span that ends after `time`. @type {(row: number[], time: number) => number} */
function firstAfter(row, time) {
  let [low, high] = [0, row.length / 3];
  while (low < high) {
    const middle = (low + high) >> 1;
    [low, high] = row[3 * middle] + row[3 * middle + 1] > time ? [low, middle] : [middle + 1, high];
  }
  return 3 * low;
}

/**
 * Each thread's spans on a canvas. Drawing costs a search per pixel, however many spans there are.
 * @param {{threads: {name: string, rows: number[][]}[], spans: Row[], dropped: number}} data
 * @returns {HTMLElement}
 */
function timelineSection({ threads, spans, dropped }) {
  const every = threads.flatMap(({ name, rows }) => [name, ...rows]);
  const lanes = every.slice(0, MAX_ROWS);
  const rows = lanes.filter(Array.isArray);
  const end = Math.max(1, ...rows.map((row) => row.at(-3) + row.at(-2)));
  const canvas = h("canvas", { style: `height: ${AXIS_HEIGHT + lanes.length * ROW_HEIGHT}px` });
  const readout = h("p.readout.soft", {});
  // Start zoomed in far enough that single spans can be told apart.
  const twelfth = rows[0]?.[3 * 12];
  let [from, length] = twelfth ? [rows[0][0], Math.max(1, twelfth - rows[0][0])] : [0, end];

  function draw() {
    const [width, pen] = [canvas.clientWidth, canvas.getContext("2d")];
    [canvas.width, canvas.height] = [width * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle" });
    const [soft, pixel] = [getComputedStyle(readout).color, length / Math.max(width, 1)];
    const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(110 * pixel))).find((n) => n >= 110 * pixel);
    pen.fillStyle = soft;
    for (let mark = Math.ceil(from / step) * step; mark < from + length; mark += step) {
      pen.fillRect((mark - from) / pixel, 0, 1, 12);
      pen.fillText(spellTime(mark, step), (mark - from) / pixel + 4, 7);
    }
    lanes.forEach((lane, index) => {
      const top = AXIS_HEIGHT + index * ROW_HEIGHT;
      pen.fillStyle = soft;
      if (!Array.isArray(lane)) return pen.fillText(lane.slice(0, 100), 0, top + ROW_HEIGHT / 2);
      for (let at = firstAfter(lane, from); at < lane.length && lane[at] < from + length; ) {
        const left = Math.max(0, (lane[at] - from) / pixel);
        const right = Math.min(width, Math.max(left + 1, (lane[at] + lane[at + 1] - from) / pixel));
        pen.fillStyle = `oklch(0.8 0.11 ${75 + 137.5 * lane[at + 2]})`;
        pen.fillRect(left, top, right - left - (right - left > 3), ROW_HEIGHT - 2);
        pen.fillStyle = "#1d1e22";
        const { name, category } = spans[lane[at + 2]];
        pen.fillText((category ? `${name} · ${category}` : name).slice(0, Math.max(0, (right - left - 8) / 7)), left + 4, top + ROW_HEIGHT / 2);
        at = Math.max(at + 3, firstAfter(lane, from + right * pixel));
      }
    });
  }

  const timeAt = (/** @type {MouseEvent} */ event) => from + (length * event.offsetX) / canvas.clientWidth;
  function moveTo(/** @type {number} */ start, /** @type {number} */ size) {
    length = Math.min(end, Math.max(size, 50));
    from = Math.min(end - length, Math.max(0, start));
    draw();
  }
  canvas.onwheel = (event) => {
    event.preventDefault();
    const zoom = Math.exp(Math.max(-1, Math.min(1, event.deltaY / 300)));
    moveTo(timeAt(event) - (timeAt(event) - from) * zoom, length * zoom);
  };
  canvas.ondblclick = () => moveTo(0, end);
  canvas.onpointermove = (event) => {
    if (event.buttons) return moveTo(from - (length * event.movementX) / canvas.clientWidth, length);
    const lane = lanes[Math.floor((event.offsetY - AXIS_HEIGHT) / ROW_HEIGHT)];
    const at = Array.isArray(lane) ? firstAfter(lane, timeAt(event)) : NaN;
    const span = lane?.[at] <= timeAt(event) + length / canvas.clientWidth && spans[lane[at + 2]];
    readout.textContent = span ? `${span.name} · ${span.category} · ${spellTime(lane[at + 1])}` : "";
  };
  addEventListener("resize", draw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  requestAnimationFrame(draw);
  const notes = ["scroll to zoom, drag to move, double-click for all", dropped && `the oldest ${dropped} spans were dropped`,
    every.length > lanes.length && `only the first ${MAX_ROWS} rows are shown`];
  return section("Timeline", notes.filter(Boolean).join(" · "), canvas, readout);
}
