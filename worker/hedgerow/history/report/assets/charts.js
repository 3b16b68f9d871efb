// Drawing the charts with Plotly. Their numbers come rounded, and their times are local, so both are shown as they are.
const COLOURS = ["#2a8c57", "#3b7dc4", "#e39a2d", "#b5569c", "#55b8c4", "#cf5c45", "#8f7bd1", "#a3b545"];
const FURTHER_COLOURS = ["#f2b8c6", "#7a4b2a", "#f0dc6e", "#34468c", "#a8dfb4", "#7d2248", "#b9d3f2", "#f5c79a"];
const GREY = "#9aa39c";
const RIVAL_COLOURS = { baseline: COLOURS[1], expert: COLOURS[2] };
const LONGEST_LABEL = 28;
const PRINTED_WIDTH = 640; // In pixels. It fits on A4 and on Letter.
const HEIGHT = 290;

const isTouched = matchMedia("(pointer: coarse)").matches;
const isPrinting = () => document.documentElement.classList.contains("printing");
const themed = (name) => getComputedStyle(document.body).getPropertyValue(name);
const axisOf = (targets, timed) => (timed ? targets.map((ms) => new Date(ms).toISOString().slice(0, -1)) : targets);

// Plotly reads tags, placeholders and TeX in its labels, and loses a category such as `__proto__`. Entities are safe.
const asText = (name) => name.replace(/[!-~]/g, (character) => `&#${character.charCodeAt(0)};`);

// Past the chosen colours, each hue is a golden angle on from the last, which keeps neighbours apart.
function expertColour(rank) {
  if (rank === null) return GREY;
  return [...COLOURS, ...FURTHER_COLOURS][rank] ?? `hsl(${Math.round(rank * 137.5) % 360}, 55%, ${[35, 72, 52][rank % 3]}%)`;
}

// Labels for some names. A long name keeps its start, its end, and the first place where no other name is like it.
function labelsOf(names) {
  const spelled = names.map((name) => [...name]);
  const labels = spelled.map((name) => {
    if (name.length <= LONGEST_LABEL) return name.join("");
    const unique = Math.max(...spelled.map((other) => name.findIndex((letter, i) => letter !== other[i])));
    const isInside = unique >= 13 && unique < name.length - 13;
    const parts = isInside ? [[0, 8], [unique - 3, unique + 7], [-8]] : [[0, 13], [-13]];
    return parts.map((part) => name.slice(...part).join("")).join("\u2026");
  });
  return labels.map((label, i) => asText(labels.indexOf(label) < i ? `${label} (${i + 1})` : label));
}

function plot(parent, traces, xaxis = {}, yaxis = {}, roomBelow = 0) {
  const figure = parent.appendChild(document.createElement("figure"));
  const labels = labelsOf(traces.map((trace) => trace.name));
  const axis = { gridcolor: themed("--line"), zerolinecolor: themed("--line"), automargin: true };
  // The legend goes below the chart, and the figure grows to hold it.
  const width = isPrinting() ? PRINTED_WIDTH : parent.clientWidth;
  const entry = 55 + 7 * Math.min(LONGEST_LABEL, Math.max(...traces.map((trace) => trace.name.length)));
  const rows = Math.ceil(traces.length / Math.max(1, Math.floor((width - 60) / entry)));
  const height = HEIGHT + 19 * (rows - 1) + roomBelow;
  figure.style.height = `${height}px`;
  const layout = {
    ...(isPrinting() ? { width, height } : {}),
    margin: { l: 10, r: 10, t: 24, b: 10 },
    paper_bgcolor: themed("--card"),
    plot_bgcolor: themed("--card"),
    font: { color: themed("--ink"), family: "system-ui, sans-serif", size: 12 },
    dragmode: isTouched ? false : "zoom", // A finger that swipes over a chart means to scroll the page.
    hovermode: "x unified",
    hoverlabel: { namelength: -1 },
    showlegend: true,
    legend: { orientation: "h", yref: "container", y: 0, yanchor: "bottom", traceorder: "normal", maxheight: 0.6 },
    xaxis: { ...axis, hoverformat: typeof traces[0].x[0] === "number" ? "d" : "", ...xaxis },
    yaxis: { ...axis, hoverformat: ",.15~g", ...yaxis },
  };
  const config = {
    responsive: true,
    displaylogo: false,
    displayModeBar: isTouched || "hover",
    modeBarButtons: [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "resetScale2d", "toImage"]],
  };
  Plotly.newPlot(figure, traces.map((trace, i) => ({ ...trace, name: labels[i] })), layout, config);
}

function line(name, x, y, color, more = {}) {
  const mode = x.length < 50 ? "lines+markers" : "lines";
  return { name, x, y, mode, line: { color, width: 1.6 }, marker: { color, size: 5 }, ...more };
}

// The area between two edges or, for rounds that are not joined, a dash at each edge.
function band(name, x, low, high, color, joined) {
  const dashes = { mode: "markers", marker: { symbol: "line-ew-open", color, size: 6 } };
  const edge = { ...(joined ? { mode: "lines", line: { width: 0, color } } : dashes), legendgroup: name };
  return [
    line(`${name}, from`, x, low, color, { ...edge, showlegend: false }),
    line(name, x, high, color, { ...edge, ...(joined ? { fill: "tonexty", fillcolor: `${color}33` } : {}) }),
  ];
}

function plotForecasts(parent, { targets, joined, outcomes, lines, bands, spread }, timed, last) {
  const cut = (values) => values.slice(-last);
  const x = axisOf(cut(targets), timed);
  const size = last > 1000 ? 2 : 4;
  const outcomeMarker = joined ? { size } : { size: size + 5, symbol: "circle-open" };
  const traces = [
    ...bands.flatMap(([name, low, high]) => band(name, x, cut(low), cut(high), COLOURS[0], joined)),
    ...lines.map(([name, values], i) => line(name, x, cut(values), COLOURS[i], joined ? {} : { mode: "markers" })),
  ];
  const marker = { color: themed("--ink"), ...outcomeMarker };
  if (outcomes) traces.push(line("outcome", x, cut(outcomes), null, { mode: "markers", marker }));
  // One absurd forecast would flatten the rest, so the experts' range does not set the scale.
  const shown = traces.flatMap((trace) => trace.y).filter((value) => value !== null).sort((a, b) => a - b);
  const margin = 0.1 * (shown.at(-1) - shown[0]);
  const range = margin ? [shown[0] - margin, shown.at(-1) + margin] : undefined;
  if (spread) traces.unshift(...band("the experts' range", x, ...spread.map(cut), GREY, joined));
  plot(parent, traces, {}, { range });
}

function plotErrors(parent, { at, combination, rivals }, type) {
  const x = type === "category" ? labelsOf(at) : at;
  const traces = [
    line("combination", x, combination, COLOURS[0]),
    ...rivals.map(([role, name, values]) => line(role === "expert" ? "best expert" : name, x, values, RIVAL_COLOURS[role])),
  ];
  const xaxis = type === "category" ? { type, nticks: 13 } : { dtick: at.at(-1) - at[0] > 12 ? 2 : 1 };
  const hasLongTicks = at.some((place) => place.length > 12); // Those may be turned on their side.
  plot(parent, traces, xaxis, { rangemode: "tozero" }, hasLongTicks ? 120 : 0);
}

function plotWeights(parent, { at, lines }, timed) {
  // Ridge regression's weights can be negative, and those cannot be stacked.
  const stacked = at.length > 1 && lines.every(([, , values]) => values.every((weight) => weight >= 0));
  const x = axisOf(at, timed);
  const traces = lines.map(([name, rank, values]) => {
    const fillcolor = expertColour(rank);
    return line(name, x, values, fillcolor, stacked ? { stackgroup: "weights", mode: "none", fillcolor } : {});
  });
  plot(parent, traces, {}, { tickformat: ".0%", hoverformat: ".1%" });
}

function plotRegret(parent, { at, toBest, toMean, bound }, timed) {
  const x = axisOf(at, timed);
  const dashed = { line: { color: COLOURS[5], dash: "dash", width: 1.6 } };
  plot(parent, [
    line("against the best expert", x, toBest, RIVAL_COLOURS.expert),
    line("against the mean", x, toMean, RIVAL_COLOURS.baseline),
    ...(bound ? [line("bound", axisOf(bound.at, timed), bound.values, COLOURS[5], dashed)] : []),
  ]);
}
