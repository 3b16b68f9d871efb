// The page: a list of streams, and the tables and charts of the chosen view.
// A view is a total over streams, a stream, or one of a stream's horizons. The tables' figures come as finished text.
const byId = (id) => document.getElementById(id);
// Only the report on a deployment has `curves`: the published rounds that await their outcomes.
const { timed, kind, totals, streams, curves } = JSON.parse(byId("data").textContent);
const LISTED = 100; // Streams in the list, until more are asked for.
const PRINTED = 2000;
const CURVES_SHOWN = 4;
const state = {
  view: null,
  stream: null, // The view's stream, or null for a total.
  isOpen: true, // Whether the list shows that stream's horizons.
  by: "toMean",
  descending: true,
  listed: LISTED,
  last: 250, // Rounds in the chart of forecasts.
  isInPrintDialog: false,
};

// Text is only ever appended as text, so no name is taken for markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const whole = (count) => count.toLocaleString("en");
const horizonName = (view) => (view.horizon === null ? "no horizon" : `horizon ${view.horizon}`);
const small = (text) => element("small", {}, text);
const timesIn = () => (timed ? `Times are in ${state.stream.zone}.` : "");

// A change, coloured by whether the combination gains.
function change(text) {
  return element("span", { className: text.startsWith("-") ? "gain" : text.includes("+") ? "loss" : "" }, text);
}

// A cell is text, an element, or a list of those.
function row(cells, className = "", tag = "td") {
  return element("tr", { className }, ...cells.map((cell) => element(tag, {}, ...[cell].flat())));
}

function table(head, rows) {
  return element("table", {}, element("thead", {}, row(head, "", "th")), element("tbody", {}, ...rows));
}

// The list of streams

function drawRanking() {
  const wanted = byId("search").value.toLowerCase();
  const { by, descending } = state;
  const order = by === "name" ? (a, b) => a.name.localeCompare(b.name, "en", { numeric: true }) : (a, b) => a[by] - b[by];
  const found = streams.filter((stream) => stream.name.toLowerCase().includes(wanted));
  found.sort((a, b) => (descending ? order(b, a) : order(a, b)));
  const room = Math.max(state.listed, isPrinting() ? PRINTED : 0);
  const listed = found.filter((stream, place) => place < room || stream === state.stream);

  const rows = totals.map((total) => rankingRow(total, null, total.name, "total"));
  for (const stream of listed) {
    rows.push(rankingRow(stream, stream, stream.name, "stream"));
    const horizons = (stream === state.stream && state.isOpen && stream.horizons) || [];
    rows.push(...horizons.map((view) => rankingRow(view, stream, horizonName(view), "horizon")));
  }
  byId("ranking").tBodies[0].replaceChildren(...rows);
  byId("unfound").textContent = found.length ? "" : `No stream's name contains "${byId("search").value}".`;
  byId("more").hidden = listed.length === found.length;
  byId("more").textContent = `Show more of the other ${whole(found.length - listed.length)}`;
  for (const button of document.querySelectorAll("[data-by]")) {
    button.parentNode.ariaSort = button.dataset.by !== by ? "none" : descending ? "descending" : "ascending";
  }
}

function rankingRow(view, stream, name, className) {
  const rivals = view.rivals.map(([share, theirs, ours]) => [change(share), small(`${ours} vs\u00a0${theirs}`)]);
  const made = row([name, whole(view.rounds), ...rivals], className);
  made.tabIndex = 0;
  made.ariaCurrent = view === state.view;
  if (view.horizons) made.ariaExpanded = view === state.stream && state.isOpen;
  made.addEventListener("keydown", (event) => {
    if (event.key === "Enter") made.click();
  });
  made.addEventListener("click", () => {
    if (view !== state.view) history.pushState(null, "", addressOf(view, stream));
    show(view, stream, !(view.horizons && view === state.view && state.isOpen));
    document.querySelector("[aria-current=true]").focus({ preventScroll: true });
  });
  return made;
}

// The chosen view is kept in the address, so that it outlives a reload, and Back and bookmarks work.

function addressOf(view, stream) {
  if (!stream) return `#${new URLSearchParams({ total: view.name })}`;
  return `#${new URLSearchParams({ stream: stream.name, ...(view === stream ? {} : { horizon: view.horizon ?? "" }) })}`;
}

function showAddressed() {
  const address = new URLSearchParams(location.hash.slice(1));
  const total = totals.find(({ name }) => name === address.get("total")) ?? totals[0];
  const stream = streams.find(({ name }) => name === address.get("stream")) ?? (total ? null : streams[0]);
  const horizon = stream?.horizons?.find((view) => (view.horizon ?? "") === address.get("horizon"));
  show(horizon ?? stream ?? total, stream, true);
  const list = document.querySelector("aside .scroll");
  list.scrollTop = (document.querySelector("[aria-current=true]")?.offsetTop ?? 0) - list.clientHeight / 2;
}

function show(view, stream, isOpen) {
  Object.assign(state, { view, stream, isOpen });
  drawRanking();
  drawView();
}

// The sections. Each function fills a section's empty body, and returns the note that goes above it.

function drawScores(body, { measure, further, scores, worst }) {
  const undrawn = `This page has charts for only some streams and horizons. ${curves ? "Report on" : "Backtest"} this one alone to see its own.`;
  if (!scores) return undrawn;
  const rows = scores.map(([role, isBest, [name, rounds, theirs, ours, share], measures], i) => {
    const mark = isBest ? [" ", element("mark", {}, `best\u00a0${role}`)] : [];
    const pairs = measures.map(([their, our]) => [their, our ? small(our) : ""]);
    const className = role === scores[i - 1]?.[0] ? role : `${role} first`;
    return row([[name, ...mark], rounds, theirs, ours, change(share), ...pairs], className);
  });
  const heading = measure[0].toUpperCase() + measure.slice(1);
  body.append(table(["Forecaster", "Rounds", heading, "Combination", "Change", ...further], rows));
  return [
    `Combination: its ${measure} over that row's rounds. A negative change is a gain.`,
    body.querySelector("small") ? "Small figures are also the combination's over that row's rounds." : "",
    scores.find(([role]) => role === "expert")[1] ? "" : "An expert with under half the rounds of the most regular one cannot be the best.",
    further.length ? "Bias is forecast minus outcome." : "",
    further.length && kind === "quantiles" ? "RMSE, MAE, MAPE and bias are the median's." : "",
    worst ? "" : undrawn,
  ].join(" ");
}

function drawWorth(body, { measure, worth }) {
  body.append(table(["Expert", "Rounds", "With it", "Without it", "Change"], worth.map((cells) => row(cells))));
  return `The combination's ${measure}, run again without each expert. Above zero is what losing it would cost.`;
}

function drawForecasts(body, forecasts) {
  const drawn = forecasts.targets.length;
  const last = Math.min(state.last, drawn);
  const spans = [...[50, 250, 1000].filter((count) => count < drawn), drawn];
  byId("spans").hidden = spans.length === 1;
  byId("spans").replaceChildren("Rounds shown:", ...spans.map((count) => {
    const onclick = () => {
      state.last = count;
      drawView();
      document.querySelector("#spans [aria-pressed=true]").focus({ preventScroll: true });
    };
    const text = `${count === forecasts.allRounds ? "All" : "Last"} ${whole(count)}`;
    return element("button", { ariaPressed: count === last, ariaLabel: `${text} rounds`, onclick }, text);
  }));
  plotForecasts(body, forecasts, timed, last);
  return [
    last < forecasts.allRounds ? `The last ${whole(last)} of ${whole(forecasts.allRounds)} rounds.` : "Every round.",
    timesIn(),
    kind === "classes" ? "A ring marks the class that came about." : "",
    isPrinting() || isTouched ? "" : "Drag to zoom, and double-click to go back.",
  ].join(" ");
}

function curvesOf(view, stream) {
  const isChosen = (curve) => curve.stream === stream.name && (view === stream || curve.horizon === view.horizon);
  return (curves ?? []).filter((curve) => !stream || isChosen(curve));
}

function drawOpen(body, chosen) {
  for (const curve of chosen.slice(0, CURVES_SHOWN)) {
    const names = [curve.stream, ...(curve.horizon === null ? [] : [horizonName(curve)])];
    const rounds = `${whole(curve.allRounds)} open${timed ? `, with times in ${curve.zone}` : ""}`;
    body.append(element("h3", {}, `${names.join(", ")}: ${rounds}`));
    plotForecasts(body, { ...curve, outcomes: null }, timed, curve.targets.length);
  }
  const more = chosen.length > CURVES_SHOWN ? `These are ${CURVES_SHOWN} of ${whole(chosen.length)} curves.` : "";
  return `What stands published for the rounds that have no outcome yet. ${more}`;
}

// All lines of one chart cover the same rounds. A best expert who skipped some has a second chart.
function drawErrors(body, charts, type) {
  for (const chart of charts) {
    const rivals = chart.rivals.map(([role, name]) => (role === "expert" ? `the best expert, ${name}` : `the ${name}`));
    const rounds = `${chart === charts[0] ? "all" : "its"} ${whole(chart.rounds)} rounds`;
    body.append(element("h3", {}, `Against ${rivals.join(" and ")}, over ${rounds}`));
    plotErrors(body, chart, type);
  }
}

function drawByHour(body, { measure, byHour }) {
  drawErrors(body, byHour, "linear");
  const zones = new Set((state.stream ? [state.stream] : streams).map(({ zone }) => zone));
  return `The ${measure}, by the target's hour in ${zones.size > 1 ? "its stream's timezone" : [...zones][0]}.`;
}

function drawByHorizon(body, { measure, byHorizon }) {
  drawErrors(body, byHorizon, "category");
  return `The ${measure} at each horizon.`;
}

function drawWeights(body, weights) {
  plotWeights(body, weights, timed);
  const drawn = weights.at.length;
  const sample = drawn < weights.allRounds ? `, at ${whole(drawn)} of ${whole(weights.allRounds)} targets` : "";
  return `The weights that went into each target's prediction${sample}. ${timesIn()}`;
}

function drawRegret(body, regret) {
  plotRegret(body, regret, timed);
  const unbounded = state.view.horizons ? "Choose a horizon to see any bound." : "No theorem bounds this rule on this stream.";
  return [
    "The combination's summed loss minus its rival's, over that rival's rounds. Below zero is a gain.",
    `The best expert is ${regret.best}.`,
    regret.bound ? "Click the bound in the legend to hide it." : curves ? "" : unbounded,
  ].join(" ");
}

function drawCoverage(body, coverage) {
  body.append(table(["Interval", "Rounds", "Held", "Mean width"], coverage.map((cells) => row(cells))));
  return "How often each central interval held its outcome.";
}

function drawWorst(body, worst) {
  body.append(...worst.map((round, i) => {
    const target = timed ? `${round.target} (${round.zone})` : round.target;
    const place = [round.stream, ...(round.horizon === null ? [] : [horizonName(round)]), target].join(", ");
    const heading = `${place}: the outcome was ${round.outcome}. ${round.share} of the loss.`;
    const forecasts = table(["Forecaster", round.quantity, "Weight"], round.rows.map((cells, j) => row(cells, j ? "" : "rule")));
    return element("details", { open: !i || isPrinting() }, element("summary", {}, heading), forecasts);
  }));
  return "Open a round to see what each expert forecast, and its weight.";
}

function drawView() {
  const { view, stream } = state;
  const hasHorizon = stream && (view !== stream || view.horizon);
  byId("scores").firstElementChild.textContent = hasHorizon ? `${stream.name}, ${horizonName(view)}` : view.name;
  // Each horizon has a learner of its own, so a stream shows the forecasts and the weights of its first.
  const learner = view.horizons?.[0] ?? view;
  const whose = view.horizons ? `At ${horizonName(learner)}. ` : "";
  const open = curvesOf(view, stream);
  const sections = [
    ["scores", drawScores, view],
    ["worth", drawWorth, view.worth?.length && view],
    ["open", drawOpen, open.length && open],
    ["forecasts", drawForecasts, learner.forecasts, whose],
    ["by-hour", drawByHour, view.byHour?.length && view],
    ["by-horizon", drawByHorizon, view.byHorizon?.length && view],
    ["weights", drawWeights, learner.weights, whose],
    ["regret", drawRegret, view.regret],
    ["coverage", drawCoverage, view.coverage?.length && view.coverage],
    ["worst", drawWorst, view.worst],
  ];
  // A chart takes its width from its section, which depends on which of the others are shown.
  for (const [id, , data] of sections) byId(id).hidden = !data;
  const scrolled = scrollY; // The page is shorter while a section is empty.
  for (const [id, draw, data, prefix = ""] of sections) {
    const body = byId(id).lastElementChild;
    for (const figure of body.querySelectorAll("figure")) Plotly.purge(figure);
    body.replaceChildren();
    if (data) body.previousElementSibling.textContent = prefix + draw(body, data);
  }
  scrollTo(scrollX, scrolled);
}

// Charts hold their colours and their width, so they are drawn again for paper, and when the screen's theme changes.
function followPrinting() {
  const printing = state.isInPrintDialog || matchMedia("print").matches;
  if (printing === isPrinting()) return;
  document.documentElement.classList.toggle("printing", printing);
  drawRanking();
  drawView();
}

function setPrintDialog(isOpen) {
  state.isInPrintDialog = isOpen;
  followPrinting();
}

function start() {
  for (const button of document.querySelectorAll("[data-by]")) {
    button.addEventListener("click", () => {
      const { by } = button.dataset;
      state.descending = by === state.by ? !state.descending : by !== "name";
      state.by = by;
      drawRanking();
    });
  }
  byId("search").addEventListener("input", drawRanking);
  byId("more").addEventListener("click", () => {
    state.listed += 5 * LISTED;
    drawRanking();
  });
  addEventListener("popstate", showAddressed);
  addEventListener("beforeprint", () => setPrintDialog(true));
  addEventListener("afterprint", () => setPrintDialog(false));
  matchMedia("print").addEventListener("change", followPrinting);
  matchMedia("screen and (prefers-color-scheme: dark)").addEventListener("change", drawView);
  document.querySelector("aside").hidden = streams.length === 1 && !streams[0].horizons;
  showAddressed();
}

function startWithoutScores() {
  const open = byId("open");
  document.querySelector("main").replaceChildren("No round has an outcome, so there is nothing to score.");
  if (!curves?.length) return;
  document.querySelector("main").after(open);
  open.querySelector("p").textContent = drawOpen(open.lastElementChild, curves);
}

if (streams.length) start();
else startWithoutScores();
