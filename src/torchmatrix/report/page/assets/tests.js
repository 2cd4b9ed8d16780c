// The tests of a suite by stacks. Only a bounded number of rows is drawn, and a filter finds the rest.

const TEST_LOOKS = {
  pass: ["✓", "passed", "pass"],
  fail: ["✗", "failed", "fail"],
  flaky: ["≈", "flaky", "flaky"],
  skipped: ["○", "skipped", "skipped"],
  "not-run": ["!", "not run", "error"],
  absent: ["–", "not collected", "untested"],
  unchosen: ["·", "not chosen", "untested"],
};
const MOST_TEST_ROWS = 100;

// There is one field for the life of the page, so that a redraw does not disturb the typing.
const testFilter = el("input", {
  type: "search", placeholder: "Filter by id", "aria-label": "Filter the tests by id", "data-key": "test",
});

function testCell(page, id, column, [status, cause]) {
  const [symbol, words, name] = TEST_LOOKS[status];
  const where = column.labels.join(", ");
  const said = { title: cause || words, "aria-label": `${words} on ${where}` };
  if (!cause && status !== "fail" && status !== "flaky") return el(`span.cell.${name}`, { role: "img", ...said }, symbol);
  const open = () => showPanel(id,
    el("p", {}, `${symbol} ${words} on ${where}`),
    cause && code(cause),
    part("The whole result", resultButton(page, page.byId.get(column.result))));
  return button(`cell.${name}`, open, symbol, said);
}

function testRows(page, suite, columns, from, change) {
  const wanted = testFilter.value.toLowerCase();
  const rows = [...suite.ids.keys()].filter((row) => suite.ids[row].toLowerCase().includes(wanted));
  if (!rows.length || !columns.length) return el("p", {}, "No test matches.");
  const size = Math.min(MOST_TEST_ROWS, Math.ceil(CELLS_AT_ONCE / columns.length));
  const start = from > 0 && from < rows.length ? from : 0;
  const shown = rows.slice(start, start + size);
  const head = el("tr", {}, el("th.side", { scope: "col" }, "test"), columns.map((column) =>
    el("th", { scope: "col" }, button("link", () => openResult(page, page.byId.get(column.result)),
      column.labels.map((label) => el("div", {}, label))))));
  const drawRow = (row) => el("tr", {},
    el("th.side", { scope: "row" }, suite.ids[row]),
    columns.map((column) => el("td", {},
      testCell(page, suite.ids[row], column, suite.outcomes[suite.patterns[suite.at[row]][column.index]]))));
  const turn = (label, to) => button("quiet", () => change({ tests_from: to || null }), label, { "data-key": `tests:${label}` });
  return [
    el("div.scroll.matrix-frame", { "data-key": `tests:${start}` },
      el("table.matrix.tests", {}, el("thead", {}, head), el("tbody", {}, shown.map(drawRow)))),
    el("div.row", {},
      el("span.soft", { role: "status" }, `Tests ${start + 1} to ${start + shown.length} of ${rows.length}`),
      start > 0 && turn("Previous", Math.max(start - size, 0)),
      start + size < rows.length && turn("Next", start + size)),
  ];
}

function testsCard(page, view, change) {
  const suite = page.tests.find((each) => each.workload === state.get("suite")) ?? page.tests[0];
  if (!suite) return null;
  const kept = new Set(view.entries.map((entry) => entry.item.id));
  const columns = suite.columns.map((column, index) => ({ ...column, index })).filter((column) => kept.has(column.result));
  const table = el("div");
  const draw = () => fill(table, testRows(page, suite, columns, Math.floor(state.get("tests_from")), change));
  if (testFilter.value !== (state.get("test") ?? "")) testFilter.value = state.get("test") ?? "";
  testFilter.oninput = () => {
    state.set({ test: testFilter.value || null, tests_from: null });
    draw();
  };
  const choice = ({ workload }) => button("quiet", () => change({ suite: workload, tests_from: null }), workload,
    { "aria-pressed": String(workload === suite.workload), "data-key": `suite:${workload}` });
  const present = new Set(suite.patterns.flatMap((pattern) => [...new Set(pattern)]).map((number) => suite.outcomes[number][0]));
  const key = Object.entries(TEST_LOOKS).filter(([status]) => present.has(status))
    .map(([, [symbol, words, name]]) => el("span", {}, el(`span.cell.${name}`, {}, symbol), words));
  const differing = suite.differing ? `Those that differ between stacks come first: ${suite.differing}.` : "None differs between stacks.";
  return el("section.card", { id: "tests" }, el("h2", {}, "Tests"),
    el("p.soft", {}, `${suite.workload} has ${counted(suite.ids.length, "test")}. ${differing}`),
    el("div.row", {}, page.tests.length > 1 && page.tests.map(choice), testFilter),
    draw(), el("div.legend.soft", {}, key));
}
