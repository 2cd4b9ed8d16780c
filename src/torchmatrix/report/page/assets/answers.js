// The answer of a bisect, along its axes, and of an upgrade, before and after.

const PROBES = { good: ["✓ good", "pass"], bad: ["✗ bad", "fail"], untested: ["○ unjudged", "skipped"] };
const CHANGES = { regressed: "▼", fixed: "▲", unchanged: "=", flaky: "≈", "still-failing": "✗", "not-tested": "○" };

function probeButton(page, probe, value) {
  const result = page.byId.get(probe.result);
  if (!result) return null;
  const [text, name] = PROBES[probe.state] ?? PROBES.untested;
  const runs = page.bisect.metric || !probe.failures ? counted(probe.runs, "run") : `${probe.failures}/${probe.runs} failed`;
  const said = [`${text} at ${value}`, runs, probe.reason].filter(Boolean).join(", ");
  return button(`cell.${name}${result.reused ? ".reused" : ""}`, () => openResult(page, result),
    [text, el("small", {}, runs, result.reused && " ↺")],
    { title: said, "aria-label": said, "data-result": result.id });
}

function track(page, { title, note, stops, boundaries }) {
  const spans = boundaries.map((pair) => [Math.min(...pair), Math.max(...pair)]);
  const stop = ({ value, probes }, index) => {
    const states = new Set(probes.map((probe) => probe.state));
    const edge = spans.some((span) => span.includes(index));
    const labelled = probes.length > 0 || edge || stops.length <= 12;
    const classes = [
      labelled && "probed", edge && "edge",
      states.size === 1 && ["good", "bad"].find((each) => states.has(each)),
      spans.some(([low, high]) => low < index && index < high) && "within",
    ];
    return [
      el(["li", ...classes.filter(Boolean)].join("."), { title: value, "aria-hidden": !labelled && "true" },
        el("div.probes", {}, probes.map((probe) => probeButton(page, probe, value))),
        el("div.rail"), el("div.value", {}, labelled && value)),
      spans.some(([low, high]) => low === index && high === index + 1)
        && el("li.boundary", {}, el("div"), el("div.rail"), el("div", {}, "boundary")),
    ];
  };
  const tested = stops.filter((each) => each.probes.length).length;
  return [
    el("h3", {}, title, el("span.soft", {}, ` · ${tested} of ${counted(stops.length, "value")} tried`, note && ` · ${note}`)),
    el("div.scroll", { "data-key": `track:${title}` }, el("ol.track", {}, stops.map(stop))),
    spans.some(([low, high]) => high - low > 1) && el("p.soft", {}, "The boundary is somewhere in the shaded part."),
    page.bisect.metric && metricAlong(page, title, stops),
  ];
}

function metricAlong(page, title, stops) {
  const { name, good, margin } = page.bisect.metric;
  const scaled = (value) => (name === "memory" && value !== null ? value / 2 ** 20 : value);
  const measured = (probe) => page.byId.has(probe.result) && (probe.state !== "untested" || probe.value !== null);
  const probed = stops.filter((stop) => stop.probes.some(measured));
  const points = probed.flatMap((stop, x) => stop.probes.filter(measured).map((probe) => (
    { x, y: scaled(probe.value), result: page.byId.get(probe.result), failed: probe.state === "bad" })));
  const label = `${name}${name === "memory" ? ", MiB," : ""} over ${title}`;
  const band = good === null || margin === null ? null : [good - margin, good + margin].map(scaled);
  return points.length > 0
    && [el("h3", {}, label), chart(page, label, probed.map((stop) => stop.value), [{ points }], band)];
}

function block(page, each) {
  const cell = (text) => page.byId.has(text) ? button("link", () => openResult(page, page.byId.get(text)), text) : text;
  switch (each.type) {
    case "text": return paragraphs(each.lines);
    case "code": return part(each.title, code(each.lines.join("\n")));
    case "link": return el("p", {}, el("a", { href: each.url, rel: "noreferrer" }, each.title));
    case "table": return el("p", {}, plainTable(each.titles, each.rows.map((row) => row.map(cell))));
    default: return null;
  }
}

function bisectCards(page) {
  const { tracks, blocks } = page.bisect;
  return [
    tracks.length > 0 && card("The search", tracks.map((each) => track(page, each))),
    card("The answer", blocks.map((each) => block(page, each))),
  ];
}

function upgradeCard(page) {
  const { from, to, changes, limits } = page.upgrade;
  const side = (id) => (page.byId.has(id) ? resultButton(page, page.byId.get(id)) : chipLabel(UNTESTED));
  const rows = changes.flatMap((each) => {
    const known = Object.hasOwn(CHANGES, each.change);
    const cells = [
      [each.workload, el("div.soft", {}, each.cell)], side(each.from_result), side(each.to_result),
      el(known ? `span.change.${each.change}` : "span", {}, `${known ? CHANGES[each.change] : ""} ${each.change.replace("-", " ")}`),
    ];
    const row = el(each.notes.length ? "tr.noted" : "tr", {}, cells.map((cell) => el("td", {}, cell)));
    if (!each.notes.length) return [row];
    return [row, el("tr", {}, el("td.notes.soft", { colspan: cells.length }, paragraphs(each.notes)))];
  });
  return card("Before and after",
    el("dl", {}, el("dt", {}, "Before"), el("dd", {}, from), el("dt", {}, "After"), el("dd", {}, to)),
    plainTable(["workload", "before", "after", "change"], rows, "table.plain.wide"),
    el("div.soft", {}, paragraphs(limits)));
}
