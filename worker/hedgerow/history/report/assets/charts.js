// The charts, as Plotly's traces.
const COLOURS = ["#2a8c57", "#3b7dc4", "#e39a2d", "#b5569c", "#55b8c4", "#cf5c45", "#8f7bd1", "#a3b545", "#9aa39c"];
const CONFIG = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "resetScale2d", "toImage"]],
};

// Plotly reads tags, placeholders and TeX in its labels, and loses a category such as `__proto__`. Entities are safe.
const asText = (name) => name.replace(/[!-~]/g, (character) => `&#${character.charCodeAt(0)};`);
const themed = (name) => getComputedStyle(document.body).getPropertyValue(name);
const axisOf = (targets, timed) => (timed ? targets.map((ms) => new Date(ms).toISOString().slice(0, -1)) : targets);

function plot(figure, traces, xaxis = {}, yaxis = {}) {
  const axis = { gridcolor: themed("--line"), zerolinecolor: themed("--line"), automargin: true };
  const layout = {
    height: 290,
    margin: { l: 10, r: 10, t: 24, b: 10 },
    paper_bgcolor: themed("--card"),
    plot_bgcolor: themed("--card"),
    font: { color: themed("--ink"), family: "system-ui, sans-serif", size: 12 },
    hovermode: "x unified",
    hoverlabel: { namelength: -1 },
    showlegend: true,
    legend: { orientation: "h", yref: "container", y: 0, yanchor: "bottom", traceorder: "normal", maxheight: 0.25 },
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, hoverformat: ",.6~r", ...yaxis },
  };
  Plotly.newPlot(figure, traces, layout, CONFIG);
}

function line(name, x, y, color, more = {}) {
  const mode = x.length < 50 ? "lines+markers" : "lines";
  return { name: asText(name), x, y, mode, line: { color, width: 1.6 }, marker: { color, size: 5 }, ...more };
}

function band(name, x, low, high, color) {
  const edge = { mode: "lines", line: { width: 0, color }, legendgroup: name };
  return [
    line(`${name}, from`, x, low, color, { ...edge, showlegend: false }),
    line(name, x, high, color, { ...edge, fill: "tonexty", fillcolor: `${color}33` }),
  ];
}

function plotForecasts(figure, { targets, outcomes, lines, bands, spread }, timed, last) {
  const cut = (values) => values.slice(-last);
  const x = axisOf(cut(targets), timed);
  const dots = { mode: "markers", marker: { color: themed("--ink"), size: last > 1000 ? 2 : 4 } };
  const traces = [
    ...bands.flatMap(([name, low, high]) => band(name, x, cut(low), cut(high), COLOURS[0])),
    ...lines.map(([name, values], i) => line(name, x, cut(values), COLOURS[i])),
    line("outcome", x, cut(outcomes), themed("--ink"), dots),
  ];
  // One absurd forecast would flatten the rest, so the experts' range does not set the scale.
  const shown = traces.flatMap((trace) => trace.y).filter((value) => value !== null).sort((a, b) => a - b);
  const margin = 0.1 * (shown.at(-1) - shown[0]);
  const range = margin ? [shown[0] - margin, shown.at(-1) + margin] : undefined;
  if (spread) traces.unshift(...band("the experts' range", x, ...spread.map(cut), COLOURS[8]));
  plot(figure, traces, {}, { range });
}

function plotErrors(figure, { at, lines }, type) {
  const x = type === "category" ? at.map(asText) : at;
  const traces = lines.map(([name, values], i) => line(name, x, values, COLOURS[i]));
  plot(figure, traces, { type, nticks: 13 }, { rangemode: "tozero" });
}

function plotWeights(figure, { at, weights }, timed) {
  // Ridge regression's weights can be negative, and those cannot be stacked.
  const stacked = at.length > 1 && weights.every(([, values]) => values.every((weight) => weight >= 0));
  const x = axisOf(at, timed);
  const style = (fillcolor) => (stacked ? { stackgroup: "weights", mode: "none", fillcolor } : {});
  const traces = weights.map(([name, values], i) => line(name, x, values, COLOURS[i], style(COLOURS[i])));
  plot(figure, traces, {}, { tickformat: ".0%", hoverformat: ".1%" });
}

function plotRegret(figure, { at, regret, regretToMean, bound }, timed) {
  const x = axisOf(at, timed);
  const traces = [
    line("against the best expert", x, regret, COLOURS[0]),
    line("against the mean", x, regretToMean, COLOURS[1]),
    line("bound", x, bound, COLOURS[5], { line: { color: COLOURS[5], dash: "dash", width: 1.6 } }),
  ];
  plot(figure, traces.filter((trace) => trace.y.some((value) => value !== null)));
}
