// The three pages of the service: the lists, a job and a run.

const ACTIVE = ["queued", "running", "cancelling"];
const DOWNLOADS = { html: "html", markdown: "md", csv: "csv", junit: "xml", json: "json", badge: "svg" };

const link = (href, text) => el("a", { href, "data-key": href }, text);
const toned = (each) => el(`span.tone-${each.state === "failed" ? "bad" : each.tone ?? "open"}`, {}, each.summary ?? each.step ?? "");

function requested({ request }) {
  const stack = (values) => Object.entries(values).map(([axis, value]) => `${axis} ${[value].flat().join(", ")}`).join("; ");
  const ends = request.good ? [request.good, request.bad] : request.from ? [request.from, request.to] : [];
  return [request.workloads?.join(", "), request.axes && stack(request.axes), ends.map(stack).join(" → ")]
    .filter(Boolean).join(" · ");
}

// Draws only when there is something new, so that a selection or a click is not lost.
function whenChanged(draw) {
  let last = null;
  return async (...facts) => {
    const text = JSON.stringify(facts);
    if (text !== last) await draw(...facts);
    last = text;
  };
}

async function showHome() {
  await follow(async () => {
    const definition = await ask("definition");
    const watching = definition.watch_seconds ? " It watches the index for new releases." : "";
    byId("about").textContent = `A job may have ${definition.limits.cells} cells. Jobs run one at a time.${watching}`;
    setUpJobForm(definition);
    setUpQuestionForm(definition);
    return true;
  }, 5);
  byId("home").hidden = false;
  const list = (title, titles, rows) =>
    card(title, rows.length ? plainTable(titles, rows, "table.plain.wide") : el("p.soft", {}, "None yet."));
  const draw = whenChanged((jobs, runs) => redraw(byId("lists"),
    list("Jobs", ["job", "submitted", "of", "state", "outcome"], jobs.map((job) =>
      [link(`/jobs/${job.id}`, job.kind), moment(job.created), requested(job), job.state, toned(job)])),
    list("Runs", ["run", "date", "host", "outcome"], runs.map((run) =>
      [link(`/runs/${run.id}`, `${run.kind} ${run.id}`), moment(run.date), run.host, toned(run)]))));
  follow(async () => { await draw(await ask("jobs?limit=20"), await ask("runs?limit=20")); }, 3);
}

function runShower(heading) {
  const draw = whenChanged((page) => {
    page.readLog = async (result) => (await call(`results/${result.id}/log`)).text();
    showReport(page, heading);
  });
  const download = (name, style) => async () =>
    save(`torchmatrix-${name}.${DOWNLOADS[style]}`, await (await call(`runs/${name}?format=${style}`)).blob());
  return async (name) => {
    await draw(await ask(`runs/${name}/page`));
    redraw(byId("downloads"), "Save as",
      Object.keys(DOWNLOADS).map((style) => button("quiet", download(name, style), style, { "data-key": style })));
  };
}

function showJob(id) {
  const lines = [];
  const showRun = runShower("h2");
  const cancel = () => ask(`jobs/${id}/cancel`, "POST").catch((error) => complain(error.message));
  const draw = whenChanged(async (job) => {
    const active = ACTIVE.includes(job.state);
    const others = job.runs.filter((run) => run !== job.run);
    const log = code(lines.map((line) => `${line.date.slice(11, 19)}  ${line.text}`).join("\n"), false);
    document.title = `${job.kind} job: ${job.state}`;
    redraw(byId("job"), card("",
      el("h1", {}, `${job.kind[0].toUpperCase()}${job.kind.slice(1)} job: `, el("span", { id: "job-state" }, job.state)),
      el("p.soft", {}, [requested(job), `submitted ${moment(job.created)}`].filter(Boolean).join(" · ")),
      el("p", { role: "status" }, toned(job)),
      active && el("div.row", {},
        el("progress", { max: job.total || null, value: job.total ? job.done : null, "aria-label": "Progress" }),
        job.total > 0 && `${job.done} of ${job.total}`, button("quiet", cancel, "Cancel", { id: "cancel", "data-key": "cancel" })),
      others.length > 0 && el("p", {}, "Its other runs: ", others.map((run) => [link(`/runs/${run}`, run), " "])),
      lines.length > 0 && (active ? log : el("details", {}, el("summary.soft", {}, "What it did"), log))));
    log.scrollTop = log.scrollHeight;
    // A search that is under way has probes, but no table worth the name.
    if (job.run && (!active || ["matrix", "watch"].includes(job.kind))) await showRun(job.run);
  });
  follow(async () => {
    const job = await ask(`jobs/${id}`);
    const more = await ask(`jobs/${id}/events?after=${lines.at(-1)?.number ?? 0}`);
    lines.push(...more);
    await draw(job, lines.length);
    return !ACTIVE.includes(job.state) && !more.length;
  }, 1);
}

fill(byId("nav"), link("/", "Jobs"), link("/runs/all", "Table"), link("/docs", "API"));
const [, section, name] = location.pathname.split("/");
if (section === "jobs") {
  showJob(name);
} else if (section === "runs") {
  const showRun = runShower("h1");
  follow(() => showRun(name), 10);
} else {
  showHome();
}
