// How results and predictions look: each has a symbol and words as well as a colour.

// Worst first. A cell that holds several results looks like the worst of them.
const LOOKS = {
  fail: ["✗", "fail", "fail", "it ran, and failed"],
  flaky: ["≈", "flaky", "flaky", "it failed in some runs"],
  error: ["!", "error", "error", "the test itself broke"],
  known: ["✗", "known fail", "fail.known", "a failure that is expected"],
  incompatible: ["⊘", "n/a", "incompatible", "the stack cannot be installed or used"],
  skipped: ["○", "skipped", "skipped", "that host could not test it"],
  some: ["✓", "some tests pass", "skipped", "says nothing of the rest of the suite"],
  cpu: ["✓", "pass CPU", "pass", "says nothing of the GPU path"],
  reduced: ["✓", "pass GPU~", "pass", "on fewer GPUs than it wants"],
  gpu: ["✓", "pass GPU", "pass.gpu", "on as many GPUs as it wants"],
};
const PREDICTIONS = {
  incompatible: "no", unknown: "unknown", caution: "maybe", compatible: "yes",
};
const UNTESTED = { text: "· untested", name: "cell.untested" };
const SEVERITY = Object.keys(LOOKS);

function lookOf(result) {
  if (result.status !== "pass") return result.expected ? "known" : result.status;
  if (result.selection) return "some";
  return result.device !== "gpu" ? "cpu" : result.tier === "faithful" ? "gpu" : "reduced";
}

function chipOfLook(look, prefix = "") {
  const [symbol, words, name] = LOOKS[look];
  return { text: `${symbol} ${prefix}${words}`, name: `cell.${name}` };
}

function chipOfResults(results) {
  const looks = grouped(results, lookOf);
  const worst = SEVERITY.find((look) => looks.has(look));
  const share = looks.size > 1 ? `${looks.get(worst).length} of ${results.length} ` : "";
  const chip = chipOfLook(worst, share || (results.length > 1 ? `${results.length} ` : ""));
  if (results.length === 1 && results[0].fraction) chip.text += ` ${results[0].fraction}`;
  if (!looks.get(worst).some((result) => result.reused)) return chip;
  return { text: `${chip.text} ↺`, name: `${chip.name}.reused`, spoken: `${chip.text}, reused` };
}

function chipOfPredictions(items) {
  const worst = Object.keys(PREDICTIONS).find((p) => items.some((item) => item.prediction === p));
  const word = PREDICTIONS[worst] ?? "unknown";
  return { text: `? predicted ${word}`, name: `cell.predicted.${word}` };
}

const chipLabel = (chip) => el(`span.${chip.name}`, {}, chip.text);

function legend(results, withUntested) {
  const present = grouped(results, lookOf);
  const entries = SEVERITY.filter((look) => present.has(look))
    .map((look) => [chipOfLook(look), LOOKS[look][3]]);
  if (results.some((result) => result.reused)) {
    entries.push([{ text: "↺", name: "cell.reused" }, "reused from an earlier, identical trial"]);
  }
  if (withUntested) entries.push([UNTESTED, "nothing is known"]);
  return el("div.legend.soft", {}, entries.map(([chip, said]) => el("span", {}, chipLabel(chip), said)));
}
