// A run's page. The service calls this again whenever the run has grown.

let shownPage = null;

function showReport(page, heading = "h1") {
  page.byId = new Map(page.results.map((result) => [result.id, result]));
  const draw = () => {
    const view = viewOf(page);
    const change = (changes) => { state.set(changes); draw(); };
    const { tone, words } = page.verdict;
    redraw(byId("report"),
      el(heading, {}, page.title),
      el(`p.verdict.tone-${tone}`, {}, page.bisect?.blocks[0].line ?? words[0].toUpperCase() + words.slice(1)),
      el("div.soft", {}, paragraphs(page.heading)),
      page.bisect && bisectCards(page),
      page.upgrade && upgradeCard(page),
      !page.bisect && page.results.length > 0 && matrixCard(page, view, change),
      !page.bisect && !page.upgrade && reasonsCard(page, view),
      testsCard(page, view, change),
      page.predicted && predictionsCard(page),
      !page.bisect && chartCard(page, view, change),
      el("footer.card.soft", {}, paragraphs(page.closing)));
  };
  const first = !shownPage;
  shownPage = { page, draw };
  draw();
  if (first) openLinked();
}

function openLinked() {
  const result = shownPage.page.byId.get(state.get("cell"));
  if (result) openResult(shownPage.page, result);
  else panel.close();
}

addEventListener("hashchange", () => {
  if (!shownPage) return;
  shownPage.draw();
  openLinked();
});

const embedded = JSON.parse(byId("data").textContent);
if (embedded) showReport(embedded);
