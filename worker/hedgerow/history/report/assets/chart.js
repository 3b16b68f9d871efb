// Charts in SVG. Names reach the page only through `append`, which makes them text.
"use strict";

function element(tag, attributes = {}, ...children) {
  const inSvg = ["svg", "path", "text"].includes(tag);
  const made = inSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function figure(value, digits = 5) {
  if (value === null) return "none";
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return value.toExponential(2);
  return value.toLocaleString("en", { maximumSignificantDigits: digits, notation: size >= 1e6 ? "compact" : "standard" });
}

function ticks(low, high, count, steps) {
  const rough = (high - low) / count, power = 10 ** Math.floor(Math.log10(rough));
  const step = [...steps, ...[1, 2, 5, 10].map((factor) => factor * power)].find((size) => size >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step + 0);
}

const HOUR = 3600e3, DAY = 24 * HOUR;
const TIME_STEPS = [1e3, 10e3, 60e3, HOUR / 6, HOUR, 6 * HOUR, ...[1, 2, 7, 14, 28, 56, 91, 182, 365, 730, 1461, 3652, 9131, 36525].map((n) => n * DAY)];

function spell(x, timed) {
  return timed ? new Date(x).toISOString().replace(/(T00:00)?(:00)?(\.000)?Z$/, "").replace("T", " ") : String(x);
}

function extent(values) {
  let low = Infinity, high = -Infinity;
  for (const value of values) if (value !== null) [low, high] = [Math.min(low, value), Math.max(high, value)];
  if (low > high) return [0, 1];
  const room = Math.max(Math.abs(low) * 1e-9, 1);
  return high - low > Math.abs(low) * 1e-9 ? [low, high] : [low - room, high + room];
}

// A series has a name, a colour and `values`. With `floor` it is an area, and with `dots` it is not joined up.
// One that is `cropped` does not set the scale, so that a wild forecast flattens nothing.
function chart(host, { xs, timed, series, height }) {
  const width = host.clientWidth, left = 56, right = width - 12, top = 8, bottom = height - 22;
  const scaled = series.filter((one) => !one.cropped).flatMap((one) => [...one.values, ...(one.floor ?? [])]);
  const [x0, x1] = extent(xs), [y0, y1] = extent(scaled);
  const across = (x) => (left + ((x - x0) / (x1 - x0)) * (right - left)).toFixed(1);
  const up = (y) => (bottom - Math.min(Math.max((y - y0) / (y1 - y0), 0), 1) * (bottom - top)).toFixed(1);
  const points = (values) => values.map((y, i) => (y === null ? null : `${across(xs[i])},${up(y)}`));

  const svg = element("svg", { width, height, role: "img", "aria-label": series.map((one) => one.name).join(", ") });
  for (const y of ticks(y0, y1, 7, [])) {
    svg.append(element("path", { d: `M${left},${up(y)}H${right}`, stroke: "var(--line)" }));
    svg.append(element("text", { x: left - 6, y: up(y), dy: 4, "text-anchor": "end" }, figure(y)));
  }
  for (const x of ticks(x0, x1, Math.max(2, width / 130), timed ? TIME_STEPS : [1])) {
    const anchor = across(x) > right - 45 ? "end" : "middle";
    svg.append(element("text", { x: across(x), y: height - 5, "text-anchor": anchor }, spell(x, timed)));
  }
  svg.append(...series.map((one) => mark(one, points)));

  const cursor = svg.appendChild(element("path", { stroke: "var(--faint)" })), legend = element("figcaption");
  const readOut = (i) => {
    cursor.setAttribute("d", i === null ? "" : `M${across(xs[i])},${top}V${bottom}`);
    legend.replaceChildren(...series.map((one) => key(one, i)), i === null ? "" : spell(xs[i], timed));
  };
  svg.onpointermove = (event) => {
    const away = (i) => Math.abs(across(xs[i]) - event.offsetX);
    readOut(xs.reduce((nearest, _, i) => (away(i) < away(nearest) ? i : nearest), 0));
  };
  svg.onpointerleave = () => readOut(null);
  readOut(null);
  host.replaceChildren(svg, legend);
}

function mark({ values, floor, dots, dashed, colour, opacity = 1 }, points) {
  const line = points(values);
  if (floor) {
    const outline = [...line, ...points(floor).reverse()].filter(Boolean);
    return element("path", { d: outline.length ? `M${outline.join("L")}Z` : "", fill: colour, opacity });
  }
  const d = line.map((point, i) => (!point ? "" : !dots && line[i - 1] ? `L${point}` : `M${point}h0`)).join("");
  const stroke = { stroke: colour, "stroke-width": dots ? (values.length > 1000 ? 2 : 4) : 1.5, "stroke-linecap": "round" };
  return element("path", { d, fill: "none", "stroke-linejoin": "round", "stroke-dasharray": dashed ? "5 5" : "none", ...stroke });
}

function key({ name, colour, opacity = 1, values, floor, shown }, i) {
  const swatch = element("i", { style: `background: ${colour}; opacity: ${Math.max(opacity, 0.3)}` });
  if (i === null) return element("span", {}, swatch, name);
  const value = shown ? figure(shown[i]) : floor ? `${figure(floor[i])} to ${figure(values[i])}` : figure(values[i]);
  return element("span", {}, swatch, name, element("b", {}, value));
}
