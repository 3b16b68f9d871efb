// The page: a ranking of streams, and the tables and charts of the chosen one.
const byId = (id) => document.getElementById(id);
const { timed, kind, totals, learners } = JSON.parse(byId("data").textContent);
const COLOURS = ["#2a8c57", "#3b7dc4", "#e39a2d", "#b5569c", "#55b8c4", "#cf5c45", "#8f7bd1", "#a3b545", "#9aa39c"];
const PAGE = 100;
const view = { learner: learners[0], by: "toMean", descending: true, listed: PAGE, last: 250 };

const score = ([name, kind, loss, rounds, theirs, ours]) => {
  return { name, kind, loss, rounds, theirs, ours, change: theirs ? ours / theirs - 1 : ours ? Infinity : 0 };
};

for (const learner of learners) {
  const scores = learner.scores.map(score);
  learner.name = learner.horizon === null ? learner.stream : `${learner.stream}, horizon ${learner.horizon}`;
  learner.toMean = scores.find((one) => one.kind === "baseline").change;
  // An expert with a few lucky rounds is not the best one.
  const experts = scores.filter((one) => one.kind === "expert"), most = Math.max(...experts.map((one) => one.rounds));
  learner.toBest = Math.max(...experts.filter((one) => 2 * one.rounds >= most).map((one) => one.change));
}

function changeCell(change) {
  const text = Number.isFinite(change) ? `${change > 0 ? "+" : ""}${(100 * change).toFixed(1)}%` : "worse";
  return element("td", { class: change < 0 ? "gain" : change > 0 ? "loss" : "" }, text);
}

const cells = (tag, ...texts) => texts.map((text) => element(tag, {}, text));

function scoreTables(rows) {
  const scores = rows.map(score);
  return [...new Set(scores.map((one) => one.loss))].map((loss) => {
    const head = cells("th", "Forecaster", "Rounds", loss === "square" ? "RMSE" : `${loss} loss`, "Combination", "Change");
    const body = scores.filter((one) => one.loss === loss).map((one, i, all) => {
      const name = one.kind === "rule" ? `combination (${one.name})` : one.name;
      const against = i ? [...cells("td", figure(one.ours)), changeCell(one.change)] : cells("td", "", "");
      const style = { class: `${one.kind} ${one.kind === all[i - 1]?.kind ? "" : "first"}` };
      return element("tr", style, ...cells("td", name, one.rounds.toLocaleString("en"), figure(one.theirs)), ...against);
    });
    return element("table", {}, element("tr", {}, ...head), ...body);
  });
}

function drawRanking() {
  const wanted = byId("search").value.toLowerCase(), { by, descending } = view;
  const order = by === "name" ? (a, b) => a.name.localeCompare(b.name, "en", { numeric: true }) : (a, b) => a[by] - b[by];
  const found = learners.filter((one) => one.name.toLowerCase().includes(wanted));
  found.sort((a, b) => (descending ? order(b, a) : order(a, b)));
  byId("ranking").tBodies[0].replaceChildren(...found.slice(0, view.listed).map(rankingRow));
  byId("more").hidden = found.length <= view.listed;
  byId("more").textContent = `Show more of the other ${(found.length - view.listed).toLocaleString("en")}`;
  for (const button of document.querySelectorAll("[data-by]")) {
    button.parentNode.ariaSort = button.dataset.by !== by ? "none" : descending ? "descending" : "ascending";
  }
}

function rankingRow(learner) {
  const row = element("tr", { tabindex: 0, "aria-current": learner === view.learner });
  row.append(...cells("td", learner.name, learner.rounds.toLocaleString("en")), ...[learner.toMean, learner.toBest].map(changeCell));
  row.onclick = () => {
    for (const other of row.parentNode.children) other.ariaCurrent = other === row;
    view.learner = learner;
    drawLearner();
  };
  row.onkeydown = (event) => event.key === "Enter" && row.click();
  return row;
}

function drawLearner() {
  const { learner } = view;
  byId("scores-title").textContent = learner.name;
  byId("scores").replaceChildren(...scoreTables(learner.scores));
  byId("forecasts-title").textContent = `Forecasts and outcomes: ${learner.name}`;
  if (learner.targets) return [drawForecasts, drawWeights, drawRegret].forEach((draw) => draw(learner));
  for (const id of ["zoom", "forecasts", "weights", "regret", "regret-note"]) byId(id).replaceChildren();
  byId("forecasts-note").textContent = "Only the best and the worst streams have charts. Backtest this one alone to see its own.";
}

function drawForecasts({ targets, outcomes, lines, bands, spread, allRounds }) {
  const last = Math.min(view.last, targets.length), cut = (values) => values.slice(-last);
  const band = ([name, low, high]) => ({ name, values: cut(high), floor: cut(low), colour: COLOURS[0], opacity: 0.2 });
  const series = [
    ...(spread ? [{ ...band(["the experts' range", ...spread]), colour: COLOURS[8], opacity: 0.35, cropped: true }] : []),
    ...bands.map(band),
    ...lines.map(([name, values], i) => ({ name, values: cut(values), colour: COLOURS[i] })),
    { name: "outcome", values: cut(outcomes), colour: "var(--ink)", dots: true },
  ];
  chart(byId("forecasts"), { xs: cut(targets), timed, series, height: 240 });
  const scope = last < allRounds ? `The last ${last.toLocaleString("en")} of ${allRounds.toLocaleString("en")} rounds` : "Every round";
  byId("forecasts-note").textContent =
    `${scope}.${timed ? " Times are in UTC." : ""}` +
    (kind === "classes" ? " A dot marks the class that came about." : "");
  const choices = [...[50, 250, 1000].filter((count) => count < targets.length), targets.length];
  byId("zoom").replaceChildren(...(choices.length > 1 ? choices : []).map((count) => {
    const button = element("button", { "aria-pressed": count === last }, count.toLocaleString("en"));
    button.onclick = () => { view.last = count; drawForecasts(view.learner); };
    return button;
  }));
}

function drawWeights({ at, weights }) {
  // Ridge regression's weights can be negative, and those cannot be stacked.
  const stacked = at.length > 1 && weights.every(([, values]) => values.every((weight) => weight >= 0));
  let top = at.map(() => 0);
  const series = weights.map(([name, shown], i) => {
    if (!stacked) return { name, values: shown, colour: COLOURS[i] };
    const floor = top;
    top = floor.map((below, t) => below + shown[t]);
    return { name, shown, values: top, floor, colour: COLOURS[i], opacity: 0.85 };
  });
  chart(byId("weights"), { xs: at, timed, series, height: 180 });
}

function drawRegret({ at, regret, regretToMean, bound }) {
  const bounded = bound.some((value) => value !== null);
  const series = [
    { name: "against the best expert", values: regret, colour: COLOURS[0] },
    { name: "against the mean", values: regretToMean, colour: COLOURS[1] },
  ];
  if (bounded && byId("with-bound").checked) series.push({ name: "bound", values: bound, colour: COLOURS[5], dashed: true });
  chart(byId("regret"), { xs: at, timed, series, height: 180 });
  byId("with-bound").parentNode.hidden = !bounded;
  byId("regret-note").textContent =
    "The combination's summed loss minus its rival's. " +
    (bounded ? "The bound is drawn while a theorem covers the stream." : "No theorem bounds this rule on this stream.");
}

for (const button of document.querySelectorAll("[data-by]")) {
  button.onclick = () => {
    const { by } = button.dataset;
    Object.assign(view, { by, descending: by === view.by ? !view.descending : by !== "name" });
    drawRanking();
  };
}
byId("search").oninput = drawRanking;
byId("more").onclick = () => { view.listed += 5 * PAGE; drawRanking(); };
byId("all").hidden = learners.length < 2;
byId("totals").replaceChildren(...scoreTables(totals));
if (learners.length) {
  window.onresize = byId("with-bound").onchange = drawLearner;
  drawRanking();
  drawLearner();
} else {
  document.querySelector("main").replaceChildren("No round has an outcome, so there is nothing to score.");
}
