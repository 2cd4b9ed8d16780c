// The form that starts a job, and the one that asks about a stack.

const KINDS = {
  matrix: {
    columns: { axes: "values" },
    help: "Separate values with commas, or give a range such as >=2.4. An empty axis keeps the definition's values.",
  },
  bisect: {
    columns: { good: "good", bad: "bad" },
    help: "Name one stack where the workload passes and one where it fails. An empty axis takes its default.",
  },
  upgrade: {
    columns: { from: "from", to: "to" },
    help: "Name what you have and what it changes to. The other axes keep the definition's values.",
  },
};
const ANSWERS = {
  yes: ["✓ Yes", "good"], no: ["✗ No", "bad"], depends: ["≈ It depends", "open"], unknown: ["? Not tested", "open"],
};

function axisFields(form, definition, columns) {
  const names = Object.entries(columns);
  const row = ([axis, { values }]) => el("tr", {}, el("th", { scope: "row" }, axis), names.map(([key, title]) =>
    el("td", {}, el("input", {
      name: `${key}:${axis}`, list: `${form}:${axis}`, autocomplete: "off", "aria-label": `${axis}, ${title}`,
      placeholder: key === "axes" && values.join(", "),
    }), key === names[0][0] && el("datalist", { id: `${form}:${axis}` }, values.map((value) => el("option", { value }))))));
  const head = names.length > 1 && el("thead", {}, el("tr", {}, el("th"), names.map(([, title]) => el("th", { scope: "col" }, title))));
  return el("table.fields", {}, head, el("tbody", {}, Object.entries(definition.axes).map(row)));
}

const filledIn = (form, key) => [...new FormData(form)]
  .filter(([name, value]) => name.startsWith(`${key}:`) && value.trim())
  .map(([name, value]) => [name.slice(key.length + 1), value.trim()]);

function orderOf(form, definition) {
  const data = new FormData(form);
  const order = { kind: data.get("kind"), workloads: data.getAll("workload") };
  const split = ([axis, text]) => [axis,
    /^[<>=!~]/.test(text) || definition.axes[axis].values.includes(text) ? [text] : text.split(",").map((v) => v.trim())];
  for (const key of Object.keys(KINDS[order.kind].columns)) {
    order[key] = Object.fromEntries(key === "axes" ? filledIn(form, key).map(split) : filledIn(form, key));
  }
  if (data.get("repeat")) order.repeat = Number(data.get("repeat"));
  if (data.get("metric")) order.metric = data.get("metric").trim();
  if (data.get("bisect")) order.bisect = true;
  return order;
}

function setUpJobForm(definition) {
  const form = byId("new-job");
  const draw = () => {
    const kind = new FormData(form).get("kind");
    const workload = (value, n) => el("label", {}, el("input", {
      type: kind === "bisect" ? "radio" : "checkbox", name: "workload", value, checked: kind !== "bisect" || n === 0,
    }), " ", value);
    byId("job-help").textContent = KINDS[kind].help;
    fill(byId("job-fields"),
      axisFields("job", definition, KINDS[kind].columns),
      el("fieldset", {}, el("legend", {}, "Workloads"), definition.workloads.map((value, n) => [workload(value, n), " "])),
      el("fieldset", {},
        el("label", {}, "Runs of each ", el("input", { type: "number", name: "repeat", min: 1, max: definition.limits.repeat })), " ",
        kind === "bisect" && el("label", {}, "Metric ", el("input", { name: "metric", placeholder: "pass or fail" })),
        kind === "upgrade" && el("label", {}, el("input", { type: "checkbox", name: "bisect" }), " Bisect regressions")));
  };
  form.addEventListener("change", ({ target }) => target.name === "kind" && draw());
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const start = form.querySelector("button");
    start.disabled = true;
    try {
      const order = orderOf(form, definition);
      if (!order.workloads.length) throw new Error("Choose a workload.");
      location.assign(`/jobs/${(await ask("jobs", "POST", order)).id}`);
    } catch (error) {
      byId("job-problem").textContent = error.message;
    }
    start.disabled = false;
  });
  draw();
}

function answerOf(found) {
  const [words, tone] = ANSWERS[found.answer];
  const onCpu = found.device === "cpu";
  const evidence = (each) => el("li", {}, el("a", { href: `/runs/${each.id.split(".")[0]}#cell=${each.id}` }, each.id),
    ` ${each.status}${each.status === "pass" ? ` on the ${each.device.toUpperCase()}` : `: ${each.root ?? each.reason}`}`);
  const workload = (each) => {
    const held = Object.entries(each.passed_with).filter(([, values]) => values.join() !== "none");
    return [
      el("h3", {}, `${each.workload}: ${ANSWERS[each.answer][0]}`),
      held.length > 0 && el("p.soft", {}, `Passed with ${held.map(([axis, values]) => `${axis} ${values.join(", ")}`).join("; ")}.`),
      el("ul.soft", {}, each.evidence.slice(0, 4).map(evidence)),
    ];
  };
  return [
    el(`p.verdict.tone-${onCpu ? "partly" : tone}`, {}, words, onCpu && " on the CPU, which says nothing of the GPU path"),
    found.answer === "unknown" && found.workloads.every((each) => each.answer === "yes")
      && el("p", {}, "No one stack has passed every workload with each of its params."),
    found.workloads.map(workload),
  ];
}

function setUpQuestionForm(definition) {
  const form = byId("ask");
  const free = { values: [] };
  fill(byId("ask-fields"), axisFields("ask", { axes: { ...definition.axes, gpu: free, driver: free } }, { stack: "version" }));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const query = new URLSearchParams([...filledIn(form, "stack"), ["device", form.gpu.checked ? "gpu" : "auto"]]);
    ask(`works?${query}`).then(answerOf, (error) => el("p.tone-bad", {}, error.message))
      .then((content) => fill(byId("answer"), content));
  });
}
