// Elements are made here and nowhere else. Text becomes a text node, so it is never markup.

const SVG_TAGS = new Set(["svg", "g", "line", "rect", "circle", "polyline", "text", "title"]);

function el(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) node.setAttribute("class", classes.join(" "));
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(key, value === true ? "" : value);
  }
  return fill(node, children);
}

function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) if (child || child === 0) node.append(child);
  return node;
}

const byId = (id) => document.getElementById(id);
const button = (name, onclick, label, more) =>
  el(`button.${name}`, { type: "button", onclick, ...more }, label);
const card = (title, ...children) =>
  el("section.card", {}, title && el("h2", {}, title), children);
const paragraphs = (lines) => lines.map((line) => el("p", {}, line));
const code = (text, wrap = true) => el(wrap ? "pre.wrap" : "pre", { tabindex: 0 }, text);
const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
const moment = (date) => `${date.slice(0, 16).replace("T", " ")} UTC`;
const mebibytes = (bytes) => `${Math.round(bytes / 2 ** 20)} MiB`;

function plainTable(titles, rows, name = "table.plain") {
  const head = el("tr", {}, titles.map((title) => el("th", { scope: "col" }, title)));
  const body = rows.map((row) =>
    row instanceof Node ? row : el("tr", {}, row.map((cell) => el("td", {}, cell))));
  return el("div.scroll", {}, el(name, {}, el("thead", {}, head), el("tbody", {}, body)));
}

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

function save(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Draws anew, and leaves the keyboard, the open menus and the scrolling where they were.
function redraw(node, ...children) {
  const keyed = () => [...node.querySelectorAll("[data-key]")];
  const before = new Map(keyed().map((each) => [each.dataset.key, {
    open: each.open, top: each.scrollTop, left: each.scrollLeft, focus: each === document.activeElement,
  }]));
  fill(node, children);
  for (const each of keyed()) {
    const was = before.get(each.dataset.key);
    if (was?.open) each.open = true;
    if (was?.top || was?.left) each.scrollTo(was.left, was.top);
    if (was?.focus) each.focus({ preventScroll: true });
  }
}
