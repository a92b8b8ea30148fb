/// <reference lib="dom" />
/// <reference lib="dom.iterable" />
// The page is complete without this: it adds the filter, the copy buttons and the chart's readout.

const findings = [...document.querySelectorAll("details")].filter((it) => it.matches(".finding"));
const folds = [...document.querySelectorAll("details")].filter((it) => it.matches(".alike"));

/** @param {HTMLElement} search */
function enableFilter(search) {
  const [input, count] = [search.querySelector("input"), search.querySelector("output")];
  if (!input || !count) return;
  search.hidden = false;
  input.addEventListener("input", () => {
    const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    for (const finding of findings) {
      const text = finding.textContent.toLowerCase();
      finding.hidden = !words.every((word) => text.includes(word));
    }
    for (const fold of folds) fold.open = words.length > 0;
    const shown = findings.filter((finding) => !finding.hidden).length;
    count.value = words.length ? `${shown} of ${findings.length}` : "";
  });
  for (const button of search.querySelectorAll("button")) {
    button.addEventListener("click", () => openAll(button.dataset.open === "true"));
  }
}

/** @param {boolean} open */
function openAll(open) {
  for (const details of [...folds, ...findings]) details.open = open;
}

function revealTarget() {
  const finding = findings.find((it) => `#${it.id}` === location.hash);
  if (!finding) return;
  Object.assign(finding, { hidden: false, open: true });
  for (const fold of folds) fold.open ||= fold.contains(finding);
  finding.scrollIntoView();
}

/** @param {HTMLButtonElement} button */
function enableCopy(button) {
  // A page that came over plain HTTP has no clipboard.
  button.hidden = !navigator.clipboard;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(button.previousElementSibling?.textContent ?? "");
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}

/** @param {HTMLElement} chart */
function enableReadout(chart) {
  const readout = chart.querySelector("output");
  const plot = readout?.parentElement;
  if (!readout || !plot) return;
  /** @type {{ seconds: number, calls: number, coverage_points: number }[]} */
  const samples = JSON.parse(chart.dataset.samples ?? "[]");
  plot.addEventListener("pointermove", (event) => {
    const { left, width } = plot.getBoundingClientRect();
    const share = (event.clientX - left) / width;
    const seconds = share * Number(chart.dataset.seconds);
    const points = samples.findLast((sample) => sample.seconds <= seconds)?.coverage_points ?? 0;
    readout.value = `${points.toLocaleString("en")} points at ${seconds.toFixed(1)} s`;
    readout.hidden = false;
    plot.style.setProperty("--at", `${share * 100}%`);
  });
  plot.addEventListener("pointerleave", () => (readout.hidden = true));
}

document.querySelectorAll("search").forEach(enableFilter);
document.querySelectorAll("figure").forEach(enableReadout);
for (const finding of findings) finding.querySelectorAll("button").forEach(enableCopy);
addEventListener("hashchange", revealTarget);
addEventListener("beforeprint", () => openAll(true));
revealTarget();
