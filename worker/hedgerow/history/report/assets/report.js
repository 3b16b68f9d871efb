// The page: a list of streams, and the tables and charts of the chosen view.
const byId = (id) => document.getElementById(id);
const { timed, kind, totals, streams } = JSON.parse(byId("data").textContent);
const PAGE = 100;
const state = { view: totals[0] ?? streams[0], open: null, by: "toMean", descending: true, listed: PAGE, last: 250 };

// Text is only ever appended as text, so no name is taken for markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const whole = (count) => count.toLocaleString("en");
const percent = (share) => (share === null ? "" : `${figure(100 * share, 3)}%`);
const horizonName = (view) => (view.horizon === null ? "no horizon" : `horizon ${view.horizon}`);

function figure(value, digits = 5) {
  if (value === null) return "";
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e12)) return value.toExponential(2);
  return value.toLocaleString("en", size >= 10 ** digits ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits });
}

function change(share, className = share < 0 ? "gain" : share > 0 ? "loss" : "") {
  if (share === null) return "n/a";
  const size = share < 100 ? (100 * share).toFixed(1) : figure(100 * share);
  return element("span", { className }, `${share > 0 ? "+" : ""}${size}%`);
}

const row = (cells, className = "", tag = "td") => element("tr", { className }, ...cells.map((cell) => element(tag, {}, cell)));
const table = (head, rows) => element("table", {}, row(head, "", "th"), ...rows);

function drawRanking() {
  const wanted = byId("search").value.toLowerCase();
  const { by, descending } = state;
  const order = by === "name" ? (a, b) => a.name.localeCompare(b.name, "en", { numeric: true }) : (a, b) => a[by] - b[by];
  const found = streams.filter((stream) => stream.name.toLowerCase().includes(wanted));
  found.sort((a, b) => (descending ? order(b, a) : order(a, b)));
  const rows = totals.map((view) => rankingRow(view, view.name, "total"));
  for (const stream of found.slice(0, state.listed)) {
    rows.push(rankingRow(stream, stream.name, "stream"));
    if (stream === state.open) rows.push(...stream.horizons.map((view) => rankingRow(view, horizonName(view), "horizon")));
  }
  byId("ranking").tBodies[0].replaceChildren(...rows);
  byId("more").hidden = found.length <= state.listed;
  byId("more").textContent = `Show more of the other ${whole(found.length - state.listed)}`;
  for (const button of document.querySelectorAll("[data-by]")) {
    button.parentNode.ariaSort = button.dataset.by !== by ? "none" : descending ? "descending" : "ascending";
  }
}

function rankingRow(view, name, className) {
  const made = row([name, whole(view.rounds), change(view.toMean), change(view.toBest)], className);
  made.tabIndex = 0;
  made.ariaCurrent = view === state.view;
  if (view.horizons) made.ariaExpanded = view === state.open;
  made.onkeydown = (event) => event.key === "Enter" && made.click();
  made.onclick = () => {
    const closes = view === state.view && view === state.open;
    if (className !== "horizon") state.open = view.horizons && !closes ? view : null;
    state.view = view;
    drawRanking();
    drawView();
    document.querySelector("[aria-current=true]").focus({ preventScroll: true });
  };
  return made;
}

// Each section is drawn into its last child, and returns the note that goes above it.
function drawScores(body, { measure, scores, worst }) {
  const undrawn = "This page has charts for only some streams and horizons. Backtest this one alone to see its own.";
  body.replaceChildren();
  if (!scores) return undrawn;
  const isSquare = measure === "RMSE";
  const hasPoints = scores[0][5] !== null;
  const head = [...(isSquare ? [] : [measure]), ...(hasPoints ? ["RMSE", "MAE", "MAPE", "Bias"] : [])];
  const rows = scores.map(([name, role, rounds, loss, share, rmse, mae, mape, bias], i) => {
    const points = [figure(isSquare ? loss : rmse), figure(mae), percent(mape), figure(bias, 3)];
    const cells = [...(isSquare ? [] : [figure(loss)]), ...(hasPoints ? points : [])];
    const className = role === scores[i - 1]?.[1] ? role : `${role} first`;
    return row([role === "rule" ? `combination (${name})` : name, whole(rounds), ...cells, i ? change(share) : ""], className);
  });
  body.append(table(["Forecaster", "Rounds", ...head, "Change"], rows));
  return [
    `Change: the combination's ${measure} against that row's, over that row's rounds.`,
    hasPoints ? "Bias is forecast minus outcome." : "",
    hasPoints && kind === "quantiles" ? "RMSE, MAE, MAPE and bias are the median's." : "",
    worst ? "" : undrawn,
  ].join(" ");
}

function drawWorth(body, { measure, worth }) {
  const rows = worth.map(([name, rounds, without, ours, share]) => {
    return row([name, whole(rounds), figure(ours), figure(without), change(share, "")]);
  });
  body.replaceChildren(table(["Expert", "Rounds", "With it", "Without it", "Change"], rows));
  return `The combination's ${measure}, run again without each expert. Above zero is what losing it would cost.`;
}

function drawForecasts(body, forecasts) {
  const drawn = forecasts.targets.length;
  const last = Math.min(state.last, drawn);
  const spans = [...[50, 250, 1000].filter((count) => count < drawn), drawn];
  byId("spans").replaceChildren(...(spans.length > 1 ? spans : []).map((count) => {
    const onclick = () => {
      state.last = count;
      drawView();
    };
    return element("button", { ariaPressed: count === last, onclick }, whole(count));
  }));
  plotForecasts(body, forecasts, timed, last);
  return [
    last < forecasts.allRounds ? `The last ${whole(last)} of ${whole(forecasts.allRounds)} rounds.` : "Every round.",
    timed ? "Times are in UTC." : "",
    kind === "classes" ? "A dot marks the class that came about." : "",
    "Drag to zoom, and double-click to go back.",
  ].join(" ");
}

function drawByHour(body, { measure, byHour }) {
  plotErrors(body, byHour, "linear");
  return `The ${measure}, by the target's hour in its stream's timezone.`;
}

function drawByHorizon(body, { measure, byHorizon }) {
  plotErrors(body, byHorizon, "category");
  return `The ${measure} at each horizon.`;
}

function drawWeights(body, progress) {
  plotWeights(body, progress, timed);
  return "What each expert would get in a round with all of them awake.";
}

function drawRegret(body, progress) {
  plotRegret(body, progress, timed);
  const isBounded = progress.bound.some((value) => value !== null);
  const bound = isBounded ? "Click the bound in the legend to hide it." : "No theorem bounds this rule on this stream.";
  return `The combination's summed loss minus its rival's. ${bound}`;
}

function drawCoverage(body, coverage) {
  const rows = coverage.map(([name, rounds, share, width]) => row([name, whole(rounds), percent(share), figure(width)]));
  body.replaceChildren(table(["Interval", "Rounds", "Held", "Mean width"], rows));
  return "How often each central interval held its outcome.";
}

function drawWorst(body, worst) {
  body.replaceChildren(...worst.map((round, i) => {
    const [prediction, bias, share] = round.figures;
    const place = [round.stream, ...(round.horizon === null ? [] : [horizonName(round)]), round.target].join(", ");
    const outcome = kind === "classes" ? round.outcome : figure(round.outcome, 6);
    const heading = `${place}: the outcome was ${outcome}. ${percent(share)} of the loss.`;
    const experts = round.experts.toSorted((a, b) => b[2] - a[2]).map(([name, forecast, weight, isAbsurd]) => {
      return row([name, figure(forecast, 6), isAbsurd ? "set aside" : weight === null ? "" : `${(100 * weight).toFixed(1)}%`]);
    });
    const ours = [row(["combination", figure(prediction, 6), ""], "rule"), ...(bias ? [row(["its bias", figure(bias), ""])] : [])];
    const forecasts = table(["Forecaster", round.quantity, "Weight"], [...ours, ...experts]);
    return element("details", { open: !i }, element("summary", {}, heading), forecasts);
  }));
  return "Open a round to see what each expert forecast, and its weight.";
}

function drawView() {
  const { view, open } = state;
  const isHorizon = view.name === undefined;
  const name = isHorizon ? open.name : view.name;
  byId("scores").firstElementChild.textContent = isHorizon || view.horizon ? `${name}, ${horizonName(view)}` : name;
  // Each horizon has a learner of its own, so a stream's charts over time are those of its first.
  const learner = view.horizons?.[0] ?? view;
  const whose = view.horizons ? `At ${horizonName(learner)}. ` : "";
  const sections = [
    ["scores", drawScores, view],
    ["worth", drawWorth, view.worth?.length && view],
    ["forecasts", drawForecasts, learner.forecasts, whose],
    ["by-hour", drawByHour, view.byHour && view],
    ["by-horizon", drawByHorizon, view.byHorizon && view],
    ["weights", drawWeights, learner.progress, whose],
    ["regret", drawRegret, learner.progress, whose],
    ["coverage", drawCoverage, view.coverage?.length && view.coverage],
    ["worst", drawWorst, view.worst],
  ];
  // A chart takes its width from its section, which depends on which of the others are shown.
  for (const [id, , data] of sections) byId(id).hidden = !data;
  for (const [id, draw, data, prefix = ""] of sections) {
    const body = byId(id).lastElementChild;
    Plotly.purge(body);
    if (data) body.previousElementSibling.textContent = prefix + draw(body, data);
  }
}

for (const button of document.querySelectorAll("[data-by]")) {
  button.onclick = () => {
    const { by } = button.dataset;
    state.descending = by === state.by ? !state.descending : by !== "name";
    state.by = by;
    drawRanking();
  };
}
byId("search").oninput = drawRanking;
byId("more").onclick = () => {
  state.listed += 5 * PAGE;
  drawRanking();
};
if (streams.length) {
  if (state.view.horizons) state.open = state.view;
  document.querySelector("aside").hidden = streams.length === 1 && !state.open;
  drawRanking();
  drawView();
} else {
  document.querySelector("main").replaceChildren("No round has an outcome, so there is nothing to score.");
}
