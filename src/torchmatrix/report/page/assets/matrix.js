// The matrix with its controls, the reasons behind its cells, and the table of predictions.

const MOST_REASONS = 40;

const axesOf = (table) => table.axes.map((axis, index) => ({ ...axis, index }));
const named = (axes, names) => [...new Set(names)].flatMap((name) => axes.filter((a) => a.name === name));
const entriesOf = (table, items) => table.at.map((at, index) => ({ at, item: items[index] }));

// What the address asks for, as far as this run has it.
function viewOf(page) {
  const axes = axesOf(page.table);
  const chosen = (side) => named(axes, state.get(side)?.split(",") ?? page.table[side]);
  const down = chosen("rows");
  const across = chosen("cols").filter((axis) => !down.includes(axis));
  const filters = axes.map((axis) => [axis, state.all(`f.${axis.name}`)]).filter(([, v]) => v.length);
  const entries = entriesOf(page.table, page.results)
    .filter((entry) => filters.every(([axis, values]) => values.includes(valueAt(axis, entry))));
  return { axes, down, across, filters, entries, looks: state.all("status") };
}

function controls(view, change) {
  const { axes, down, across, filters, entries, looks } = view;
  const varying = axes.filter((axis) => axis.values.length > 1);
  const names = { rows: down.map((axis) => axis.name), cols: across.map((axis) => axis.name) };
  const toggle = (key, label, on, changes) =>
    button("quiet", () => change(changes), label, { "aria-pressed": String(on), "data-key": key });
  const side = (own, other) =>
    axes.filter((a) => varying.includes(a) || down.includes(a) || across.includes(a)).map(({ name, title }) =>
      toggle(`${own}:${name}`, title, names[own].includes(name), {
        [own]: toggled(names[own], name).join(),
        [other]: names[other].filter((each) => each !== name).join(),
      }));
  const filter = ({ name, title, values }) => {
    const key = `f.${name}`;
    const kept = state.all(key);
    return el("details.filter", { "data-key": key, name: "filter" },
      el(kept.length ? "summary.quiet.on" : "summary.quiet", {}, title, kept.length > 0 && ` (${kept.length})`),
      el("div", { "data-key": `${key}:list` }, values.map((value) => el("label", {}, el("input", {
        type: "checkbox", value, checked: kept.includes(value), "data-key": `${key}=${value}`,
        onchange: () => change({ [key]: toggled(kept, value) }),
      }), value))));
  };
  const tally = grouped(entries, (entry) => lookOf(entry.item));
  const statuses = SEVERITY.filter((look) => tally.has(look) || looks.includes(look)).map((look) =>
    toggle(`status:${look}`, chipOfLook(look, `${tally.get(look)?.length ?? 0} `).text,
      looks.includes(look), { status: toggled(looks, look) }));
  const cleared = Object.fromEntries(["status", ...axes.map((a) => `f.${a.name}`)].map((key) => [key, null]));
  const reset = filters.length + looks.length > 0 && button("link.soft", () => change(cleared), "Clear filters");
  const line = (label, ...children) =>
    [el("span", {}, label), el("div.row", { role: "group", "aria-label": label }, children)];
  return el("div.controls", {},
    line("Rows", side("rows", "cols")),
    line("Columns", side("cols", "rows")),
    varying.length > 0 && line("Only", varying.map(filter), reset),
    line("Rows with", statuses));
}

function matrixCard(page, view, change) {
  const { axes, down, across, entries, looks } = view;
  const unplaced = axes.filter((axis) => !down.includes(axis) && !across.includes(axis));
  const fixed = unplaced.filter((axis) => axis.values.length === 1);
  const table = pivot({
    key: "tested", entries, down, across,
    spare: unplaced.filter((axis) => !axis.asked && axis.values.length > 1),
    // Whole rows, so that no filter can turn a cell of mixed results green.
    keepRow: (members) => !looks.length || members.some((entry) => looks.includes(lookOf(entry.item))),
    chipOf: chipOfResults,
    open: (results) => openResults(page, results),
  });
  const node = card(page.bisect || page.upgrade ? "Every result" : "", controls(view, change), table,
    fixed.length > 0 && el("p.soft", {}, `All cells: ${fixed.map((a) => `${a.title} ${a.values[0]}`).join(", ")}.`));
  node.append(legend(entries.map((entry) => entry.item), node.querySelector(".untested")));
  return node;
}

function reasonsCard(page, view) {
  const explained = view.entries.map((entry) => entry.item).filter((result) => "note" in result);
  const rank = (results) => SEVERITY.indexOf(lookOf(results[0]));
  const groups = [...grouped(explained, (result) => result.note).values()].sort((a, b) => rank(a) - rank(b));
  const line = (results) => {
    const chip = chipOfResults(results);
    return el("li", {}, button(chip.name, () => openResults(page, results), chip.text), page.shared[results[0].note]);
  };
  const failures = groups.filter((results) => rank(results) <= SEVERITY.indexOf("known")).length;
  const first = Math.min(failures + 3, MOST_REASONS);
  const rest = groups.slice(first, MOST_REASONS);
  return groups.length > 0 && card("Why", el("ul.reasons", {}, groups.slice(0, first).map(line)),
    rest.length > 0 && el("details", { "data-key": "reasons" },
      el("summary.soft", {}, counted(rest.length, "more reason")), el("ul.reasons", {}, rest.map(line))),
    groups.length > MOST_REASONS && el("p.soft", {}, `The cells have ${groups.length - MOST_REASONS} more reasons.`));
}

function predictionsCard({ predicted }) {
  const axes = axesOf(predicted);
  return card("Predicted for other machines", el("p.soft", {}, "From the wheels alone. Nothing here was tested."), pivot({
    key: "predicted", entries: entriesOf(predicted, predicted.items),
    down: named(axes, predicted.rows), across: named(axes, predicted.cols),
    chipOf: chipOfPredictions, open: openPredictions,
  }));
}

// An open filter closes as a menu does.
addEventListener("click", ({ target }) => {
  const open = document.querySelector(".filter[open]");
  if (open && !target.closest(".filter")) open.open = false;
});
addEventListener("keydown", ({ key }) => {
  const open = key === "Escape" && document.querySelector(".filter[open]");
  if (!open) return;
  open.open = false;
  open.firstChild.focus();
});
