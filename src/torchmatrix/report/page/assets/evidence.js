// The panel that a cell opens.

const panel = byId("evidence");
const MOST_LISTED = 300;
panel.addEventListener("close", () => panel.open || state.set({ cell: null }));
panel.addEventListener("click", (event) => event.target === panel && panel.close());

function showPanel(title, ...children) {
  const close = button("quiet", () => panel.close(), "Close");
  fill(panel, el("div", {}, el("header", {}, el("h2", { id: "evidence-title" }, title), close), children));
  if (!panel.open) panel.showModal();
  close.focus();
  panel.scrollTop = 0;
}

const part = (title, ...children) => [el("h3", {}, title), children];

function nameOf(page, result) {
  const named = page.shared[result.versions].filter(([axis, asked]) => asked || axis === "torch");
  return `${result.workload} on ${named.map(([axis, asked, got]) => `${axis} ${got || asked}`).join(", ")}`;
}

function resultButton(page, result, chip = chipOfResults([result])) {
  const more = { "data-result": result.id, "aria-label": `${chip.spoken ?? chip.text}: ${nameOf(page, result)}` };
  return button(chip.name, () => openResults(page, [result]), chip.text, more);
}

function openResults(page, results) {
  if (results.length === 1) return openResult(page, results[0]);
  const rank = (result) => SEVERITY.indexOf(lookOf(result));
  const listed = [...results].sort((a, b) => rank(a) - rank(b)).slice(0, MOST_LISTED);
  showPanel(
    counted(results.length, "result"),
    el("ul.reasons", {}, listed.map((r) => el("li", {}, resultButton(page, r), nameOf(page, r)))),
    results.length > listed.length && el("p.soft", {}, `These are the worst ${listed.length}.`),
  );
}

function openResult(page, result) {
  state.set({ cell: result.id });
  const lock = page.shared[result.lock];
  showPanel(
    nameOf(page, result),
    el("p", {}, chipLabel(chipOfResults([result]))),
    result.root && part(`Root error (${result.kind})`, code(result.root)),
    paragraphs([result.reason, result.next_step && `Next: ${result.next_step}`].filter(Boolean)),
    result.followed && part("Other errors in the log", code(result.followed.join("\n"))),
    part("The trial", el("dl", {}, factsOf(page, result).map(([name, value]) =>
      value && [el("dt", {}, name), el("dd", {}, value)]))),
    part("Versions", plainTable(["axis", "asked", "resolved", "loaded"], page.shared[result.versions])),
    result.stacks && part("Stacks", code(result.stacks, false)),
    "log" in result && part("Log", logOf(page, result)),
    part("To repeat it", code(result.command), repeating(result, lock)),
    lock && lockOf(lock),
  );
}

function factsOf(page, result) {
  const ran = result.runs > 0;
  const metrics = Object.entries(result.metrics ?? {});
  return [
    ["Device", ran ? `${result.device.toUpperCase()}, tier ${result.tier}` : "it did not run"],
    ["Runs", ran && `${result.runs}, of which ${result.failures} failed`],
    ["Tests", result.suite],
    ["Holds", result.selection],
    ["Rank", "rank" in result && String(result.rank)],
    ["Signal", result.signal],
    ["Date", moment(result.date) + (result.reused ? ", and reused since" : "")],
    ["Host", page.shared[result.host]],
    ["Runtime", result.runtime],
    ["Time", result.seconds && `${result.seconds.toFixed(1)} s${result.crowded ? ", beside other work" : ""}`],
    ["Peak memory", result.peak_memory && mebibytes(result.peak_memory)],
    ["Metrics", metrics.map(([name, value]) => `${name} = ${value ?? "not finite"}`).join(", ")],
    ["glibc from", result.glibc_origin],
    ["Result", result.id],
  ];
}

function logOf(page, result) {
  const shown = code("", false);
  const text = page.readLog ? page.readLog(result) : Promise.resolve(page.shared[result.log]);
  text.catch((error) => error.message).then((log) => {
    shown.textContent = log || "It printed nothing.";
    shown.scrollTop = shown.scrollHeight;
  });
  return shown;
}

function repeating(result, lock) {
  const copy = async ({ target }) => {
    await navigator.clipboard.writeText(result.command);
    target.textContent = "Copied";
  };
  const locked = lock && result.command.includes(`--lock ${lock.id}`);
  return el("div.row", {},
    navigator.clipboard && button("quiet", copy, "Copy"),
    locked && button("quiet", () => save(lock.id, JSON.stringify(lock)), "Save the lock"),
    locked && el("span.soft", {}, `On another machine, put the file ${lock.id} where you run it.`));
}

function lockOf(lock) {
  const rows = lock.packages.map((each) => [each.name, each.version, each.sha256.slice(0, 12)]);
  const said = `${counted(rows.length, "package")}, as of ${lock.as_of ?? "an unknown date"} (${lock.policy})`;
  return part("Lock", el("details", {}, el("summary", {}, said), plainTable(["package", "version", "sha256"], rows)));
}

function openPredictions(items, where) {
  const rules = items.flatMap((item) => item.rules).map((rule) => [rule.prediction, rule.reason]);
  showPanel(
    where,
    el("p", {}, chipLabel(chipOfPredictions(items))),
    el("p", {}, "Nothing was run there. This follows from what the wheels say of themselves."),
    plainTable(["prediction", "because"], rules),
  );
}
