// Items laid out by some axes down and some across. The arrow keys move among the cells.

const CELLS_AT_ONCE = 6000;
const MOST_COLUMNS = 400;

// The distinct places of the entries on some axes, in order, each with its entries.
function placesOn(axes, entries) {
  const places = [...grouped(entries, (entry) => axes.map((axis) => entry.at[axis.index]).join())]
    .map(([key, members]) => ({ key, members, at: members[0].at }));
  const order = (a, b) => {
    for (const { index, name } of axes) {
      const difference = a.at[index] - b.at[index];
      if (difference) return name === "torch" ? -difference : difference;
    }
    return 0;
  };
  return places.sort(order);
}

const valueAt = (axis, place) => axis.values[place.at[axis.index]];
const labelAt = (axis, place) =>
  ["workload", "target"].includes(axis.name) ? valueAt(axis, place) : `${axis.title} ${valueAt(axis, place)}`;
const knownValues = (axis, entries) =>
  [...new Set(entries.map((entry) => valueAt(axis, entry)))].filter((value) => value !== "-");

function columnHeads(down, asides, across, columns) {
  const corner = [
    down.map((axis) => el("th.side", { scope: "col" }, axis.title)),
    asides.map((axis) => el("th.side.aside", { scope: "col" }, axis.title)),
  ];
  if (!across.length) return el("tr", {}, corner, el("th", { scope: "col" }, "all"));
  return across.map((axis, level) => {
    const above = across.slice(0, level + 1);
    const spans = [...grouped(columns, (column) => above.map((a) => column.at[a.index]).join()).values()];
    const last = level === across.length - 1;
    return el("tr", {}, last ? corner : [down.map(() => el("th.side")), asides.map(() => el("th.aside"))], spans.map((span) =>
      el(last ? "th" : "th.group", { scope: last ? "col" : "colgroup", colspan: span.length },
        !(level > 0 && valueAt(axis, span[0]) === "-") && labelAt(axis, span[0]))));
  });
}

// `entries` have `at` and `item`. Of the `spare` axes, those that a row settles are shown beside it.
function pivot({ key, entries, down, across, spare = [], keepRow = () => true, chipOf, open }) {
  const rows = placesOn(down, entries).filter((row) => keepRow(row.members));
  const columns = placesOn(across, rows.flatMap((row) => row.members));
  if (!rows.length) return el("p", {}, "No result matches.");
  if (columns.length > MOST_COLUMNS) {
    return el("p", {}, `That makes ${columns.length} columns. Move an axis to the rows, or filter.`);
  }
  const asides = down.length ? spare.filter((a) => rows.every((row) => knownValues(a, row.members).length <= 2)) : [];
  const contents = new WeakMap();
  const body = el("tbody");

  function drawRow(row) {
    const cells = grouped(row.members, (entry) => across.map((axis) => entry.at[axis.index]).join());
    const where = down.map((axis) => labelAt(axis, row));
    const drawCell = (column) => {
      if (!cells.has(column.key)) return el("td", {}, chipLabel(UNTESTED));
      const items = cells.get(column.key).map((entry) => entry.item);
      const chip = chipOf(items);
      const name = [...where, ...across.map((axis) => labelAt(axis, column))].join(", ");
      const node = el(`button.${chip.name}`, {
        type: "button", tabindex: -1, "aria-label": `${chip.spoken ?? chip.text}: ${name}`,
      }, chip.text);
      contents.set(node, [items, name]);
      return el("td", {}, node);
    };
    return el("tr", {},
      down.map((axis) => el("th.side", { scope: "row", title: valueAt(axis, row) }, valueAt(axis, row))),
      asides.map((axis) => el("th.side.aside", {}, knownValues(axis, row.members).join(", ") || "-")),
      columns.map(drawCell));
  }

  function drawMore() {
    const from = body.rows.length;
    body.append(...rows.slice(from, from + Math.ceil(CELLS_AT_ONCE / columns.length)).map(drawRow));
    more.textContent = `Show more: ${rows.length - body.rows.length} rows are left`;
    more.hidden = body.rows.length === rows.length;
  }

  const more = button("quiet", drawMore, "");
  drawMore();
  body.addEventListener("click", ({ target }) => contents.has(target) && open(...contents.get(target)));
  followKeys(body);
  const table = el("table.matrix", {}, el("thead", {}, columnHeads(down, asides, across, columns)), body);
  return [el("div.scroll.matrix-frame", { "data-key": key }, table), more];
}

// The table is one stop for the Tab key, however many cells it has.
function followKeys(body) {
  let current = body.querySelector("button");
  current.tabIndex = 0;
  body.addEventListener("focusin", ({ target }) => {
    current.tabIndex = -1;
    (current = target).tabIndex = 0;
  });
  body.addEventListener("keydown", (event) => {
    const cell = current.parentNode;
    const upright = event.key === "ArrowUp" || event.key === "ArrowDown";
    const line = upright ? [...body.rows].map((row) => row.cells[cell.cellIndex]) : [...cell.parentNode.cells];
    const buttons = line.map((each) => each.querySelector("button")).filter(Boolean);
    const here = buttons.indexOf(current);
    const there = {
      ArrowUp: here - 1, ArrowLeft: here - 1, ArrowDown: here + 1, ArrowRight: here + 1,
      Home: 0, End: buttons.length - 1,
    }[event.key];
    if (there === undefined || event.altKey) return;
    event.preventDefault();
    buttons[there]?.focus();
  });
}
