// A number over the values of one axis.

const PLOT = { width: 1100, height: 300, left: 72, right: 24, top: 26, bottom: 34 };
const MOST_SERIES = 8;
const MOST_POINTS = 2000;

function ticksBetween(least, most) {
  if (least === most) return ticksBetween(least - (Math.abs(least) || 1), most + (Math.abs(most) || 1));
  const span = most - least;
  const power = 10 ** Math.floor(Math.log10(span / 4));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => span / size <= 5);
  const first = Math.floor(least / step);
  const length = Math.min(Math.max(Math.ceil(most / step) - first, 1) + 1, 12);
  return Array.from({ length }, (_, n) => (first + n) * step);
}

const figure = (number) => String(Number(number.toPrecision(12)));

// Each of `series` has a name and points: x (a label's number), y (null if not finite), result.
function chart(page, name, labels, series, band) {
  const { width, height, left, right, top, bottom } = PLOT;
  const points = series.flatMap((each) => each.points);
  const finite = [...points.map((point) => point.y).filter((y) => y !== null), ...(band ?? [])];
  const ticks = finite.length ? ticksBetween(Math.min(...finite), Math.max(...finite)) : [0, 1];
  const x = (index) => left + ((index + 0.5) * (width - left - right)) / labels.length;
  const y = (value) => value === null ? 8
    : height - bottom - ((value - ticks[0]) / (ticks.at(-1) - ticks[0] || 1)) * (height - top - bottom);
  const longest = Math.max(...labels.map((label) => label.length));
  const every = Math.ceil((labels.length * (longest * 7 + 10)) / (width - left - right));
  const dot = (point) => el(point.failed ? "circle.failed" : "circle", {
    cx: x(point.x), cy: y(point.y), r: 4.5, onclick: () => openResult(page, point.result),
  }, el("title", {}, `${nameOf(page, point.result)}: ${point.y === null ? "not finite" : figure(point.y)}`));
  const line = (each, number) => el(`g.s${number % MOST_SERIES}`, {},
    el("polyline", { points: each.points.filter((p) => p.y !== null).map((p) => `${x(p.x)},${y(p.y)}`).join(" ") }),
    each.points.map(dot));
  const drawing = el("svg.chart", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": name },
    band && el("rect.band", { x: left, width: width - left - right, y: y(band[1]), height: Math.max(y(band[0]) - y(band[1]), 2) }),
    ticks.map((tick) => [
      el("line.rule", { x1: left, x2: width - right, y1: y(tick), y2: y(tick) }),
      el("text", { x: left - 8, y: y(tick) + 4, "text-anchor": "end" }, figure(tick)),
    ]),
    points.some((point) => point.y === null) && el("text", { x: left - 8, y: 12, "text-anchor": "end" }, "not finite"),
    labels.map((label, n) => n % every === 0 && el("text", { x: x(n), y: height - 10, "text-anchor": "middle" }, label)),
    series.map(line));
  const keyed = series.length > 1 && series.length <= MOST_SERIES;
  return [el("div.scroll", {}, drawing), el("div.legend.soft", {},
    keyed && series.map((each, number) => el(`span.swatch.s${number}`, {}, each.name)),
    series.length > MOST_SERIES && el("span", {}, `${series.length} lines; filter to tell them apart.`),
    band && el("span", {}, "The band is the good end's value, with its margin."),
    points.some((point) => point.failed) && el("span", {}, "A ring is a bad result."))];
}

// Time and memory are of passes only: a failure stops early.
function measuresOf(results) {
  const reported = new Set(results.flatMap((result) => Object.keys(result.metrics ?? {})));
  const ofPass = (read) => (result) => (result.status === "pass" && read(result)) || undefined;
  return new Map([
    ...[...reported].map((name) => [name, (r) => Object.hasOwn(r.metrics ?? {}, name) ? r.metrics[name] : undefined]),
    ["peak memory, MiB", ofPass((result) => Math.round(result.peak_memory / 2 ** 20))],
    ["wall time, s", ofPass((result) => result.seconds)],
  ]);
}

function chartCard(page, view, change) {
  const varying = view.axes.filter((axis) => axis.asked && axis.values.length > 1);
  const candidates = varying.filter((axis) => axis.name !== "workload");
  const along = candidates.find((axis) => axis.name === state.get("over")) ?? candidates[0];
  const measures = [...measuresOf(page.results)].filter(([, read]) => page.results.some((r) => read(r) !== undefined));
  if (!along || !measures.length) return null;
  const varies = ([, read]) => new Set(page.results.map(read).filter((y) => y !== undefined)).size > 1;
  const [name, read] = measures.find(([each]) => each === state.get("metric")) ?? measures.find(varies) ?? measures[0];
  const entries = view.entries.filter((entry) => read(entry.item) !== undefined);
  const used = [...new Set(entries.map((entry) => entry.at[along.index]))].sort((a, b) => a - b);
  const others = varying.filter((axis) => axis !== along && knownValues(axis, entries).length > 1);
  const series = placesOn(others, entries).map((place) => ({
    name: others.map((axis) => labelAt(axis, place)).join(", "),
    points: place.members.map(({ at, item }) => (
      { x: used.indexOf(at[along.index]), y: read(item), result: item, failed: item.status !== "pass" }
    )).sort((a, b) => a.x - b.x),
  }));
  const menu = (key, label, options, current) => el("select", {
    "aria-label": label, "data-key": key, onchange: ({ target }) => change({ [key]: target.value }),
  }, options.map(([value, text]) => el("option", { value, selected: value === current }, text)));
  const drawable = entries.length > 0 && entries.length <= MOST_POINTS;
  return card("Measurements",
    el("div.row", {}, menu("metric", "Metric", measures.map(([each]) => [each, each]), name), "over",
      menu("over", "Axis", candidates.map((axis) => [axis.name, axis.title]), along.name)),
    drawable
      ? chart(page, `${name} over ${along.title}`, used.map((index) => along.values[index]), series)
      : el("p.soft", {}, `The filters leave ${entries.length} points, and a plot takes 1 to ${MOST_POINTS}.`),
    name === "wall time, s" && entries.some((entry) => entry.item.crowded)
      && el("p.soft", {}, "Some trials ran beside other work, so their times mean little."));
}
