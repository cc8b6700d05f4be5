// Draws a Page (see page.py): once if a report holds it, or whenever live.js has one from a worker.
"use strict";

const PALETTE = ["#2f6fde", "#e8710a", "#14996b", "#c8439b", "#8460d6", "#b59a00", "#12a0bd", "#d6453d"];
const DASHES = ["dot", "dash", "dashdot", "longdash", "longdashdot"];
const SYMBOLS = ["circle", "square", "triangle-up", "diamond", "x", "triangle-down", "star", "cross", "pentagon"];
const TOUCH = matchMedia("(pointer: coarse)");

const $ = (selector, parent = document) => parent.querySelector(selector);
const theme = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
const colourOf = (place) => (place >= 0 ? PALETTE[place % PALETTE.length] : place === -1 ? "#8b94a3" : theme("--ink"));
// Plotly reads tags and entities in names, and %{...} in templates.
const plain = (text) => text.replace(/[&<>%]/g, (mark) => `&#${mark.charCodeAt(0)};`);
const shorten = (text) => plain([...text].length > 18 ? [...text].slice(0, 17).join("") + "…" : text);

// Strings become text nodes, so nothing from the data is ever parsed as HTML.
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// A refresh leaves alone what has not changed, and text that the reader has selected.
const isSelected = (node) => !getSelection().isCollapsed && getSelection().containsNode(node, true);

function setText(node, text) {
  if (node.textContent !== text && !(isSelected(node) && !node.matches("#state, #trouble"))) node.textContent = text;
}

function replace(node, data, make) {
  const source = JSON.stringify(data);
  if (node.source !== source && !isSelected(node)) node.replaceWith(Object.assign(make(data), { source }));
}

// Reuses the children in place.
function fill(parent, items, make, update) {
  [...parent.children].slice(items.length).forEach(discard);
  items.forEach((item, index) => update(parent.children[index] ?? parent.appendChild(make()), item));
}

function discard(node) {
  node.querySelectorAll(".plot").forEach((plot) => Plotly.purge(plot));
  node.remove();
}

// Rival methods often coincide. Each gets a dash, and a hollow marker of its own shape and size, so that all show.
function rivalLook(chart, line) {
  const rivals = chart.lines.filter((other) => other.legend && other.style === line.style);
  if (!line.legend || rivals.length < 2 || !["dotted", "markers"].includes(line.style)) return null;
  const place = rivals.indexOf(line);
  const marker = { symbol: SYMBOLS[place % SYMBOLS.length] + "-open", size: 5 + 1.5 * (place % 5), maxdisplayed: 20 };
  return { marker, dash: line.style === "dotted" ? DASHES[place % DASHES.length] : undefined };
}

function traces(chart, line, index) {
  const color = colourOf(line.colour ?? index);
  const convert = { time: (seconds) => seconds * 1000, category: plain }[chart.x_kind];
  const x = convert ? line.x.map(convert) : line.x;
  // A line with no entry in the legend is hidden with the one before it.
  const legendgroup = String(chart.lines.findLastIndex((other, at) => at <= index && other.legend));
  const common = { x, y: line.y, name: plain(line.name), legendgroup, showlegend: line.legend };
  const reach = (ends) => ends.map((end, at) => Math.abs(end - line.y[at]));
  const whiskers = (color) =>
    line.low ? { array: reach(line.high), arrayminus: reach(line.low), color, thickness: 1.2, width: 3 } : { visible: false };
  if (line.style === "bars") {
    return [{ ...common, type: "bar", marker: { color, opacity: 0.85 }, error_y: whiskers(theme("--ink")) }];
  }
  if (line.style === "diamonds") {
    const marker = { symbol: "diamond", size: 9, color, line: { color: theme("--panel"), width: 1 } };
    return [{ ...common, mode: "markers", marker }];
  }
  const rival = rivalLook(chart, line);
  const dash = rival?.dash ?? { dashed: "dash", dotted: "dot" }[line.style];
  const mode = rival || line.style === "markers" || (x.length < 3 && dash !== "dash") ? "lines+markers" : "lines";
  const drawn = { ...common, mode, line: { color, dash, width: dash ? 1.3 : 1.8 }, marker: rival?.marker ?? { size: 5 } };
  if (!line.low) return [drawn];
  if (x.length < 3) return [{ ...drawn, error_y: whiskers(color) }];
  const edge = { ...common, mode: "lines", line: { width: 0 }, showlegend: false, hoverinfo: "skip" };
  return [{ ...edge, y: line.low }, { ...edge, y: line.high, fill: "tonexty", fillcolor: color + "38" }, drawn];
}

function layout(chart, revision, width) {
  const axis = (title) => ({
    title: { text: plain(title), standoff: 6, font: { size: 11 } },
    gridcolor: theme("--rule"),
    zeroline: false,
    ticklabelstandoff: 4,
    automargin: true,
  });
  const xaxis = { ...axis(chart.x_title), type: chart.x_kind === "time" ? "date" : chart.x_kind, showgrid: false };
  const ticks = chart.lines[0].x;
  if (chart.x_kind === "category") Object.assign(xaxis, { tickvals: ticks.map(plain), ticktext: ticks.map(shorten) });
  if (chart.x_kind === "log") xaxis.tickvals = ticks;
  if (chart.x_kind === "time" && chart.lines.every((line) => line.x.length === 1)) {
    Object.assign(xaxis, { tickvals: [ticks[0] * 1000], tickformat: "%Y-%m-%d %H:%M" }); // or it would show milliseconds
  }
  const yaxis = { ...axis(chart.y_title), range: chart.y_range?.slice(), hoverformat: ".3f" };
  if (chart.from_zero) yaxis.rangemode = "tozero";
  if (chart.percent) Object.assign(yaxis, { tickformat: ".3~p", hoverformat: ".3p" });
  return {
    xaxis,
    yaxis,
    width,
    uirevision: revision,
    dragmode: TOUCH.matches ? false : "zoom", // a swipe scrolls the page
    hovermode: "x unified",
    hoverlabel: { bgcolor: theme("--panel"), namelength: -1 },
    showlegend: chart.size !== "small" && chart.lines.filter((line) => line.legend).length > 1,
    legend: { maxheight: 0.5, orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    margin: { l: 8, r: 8, t: 8, b: 8 },
    font: { color: theme("--muted"), family: "system-ui, sans-serif", size: 11 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
  };
}

function drawChart(figure, chart, revision) {
  const plot = $(".plot", figure);
  if (figure.className !== chart.size || !chart.lines.length) Plotly.purge(plot);
  figure.className = chart.size;
  setText($("h3", figure), chart.title);
  setText($("p", figure), chart.lines.length ? "" : chart.empty);
  plot.hidden = !chart.lines.length;
  const source = JSON.stringify([chart, revision, theme("--ink"), plot.clientWidth]);
  if (plot.hidden || (plot.data && plot.source === source)) return;
  plot.source = source;
  const data = chart.lines.flatMap((line, index) => traces(chart, line, index));
  Plotly.react(plot, data, layout(chart, revision, plot.clientWidth), { displayModeBar: false });
}

// A figure stays with its title, and so keeps its zoom while others come and go.
function drawCharts(parent, charts, subject) {
  const spare = [...parent.children];
  const figures = charts.map((chart) => {
    const at = spare.findIndex((figure) => figure.chartTitle === chart.title);
    return at < 0 ? Object.assign(makeFigure(), { chartTitle: chart.title }) : spare.splice(at, 1)[0];
  });
  spare.forEach(discard);
  figures.forEach((figure, at) => parent.children[at] === figure || parent.insertBefore(figure, parent.children[at]));
  figures.forEach((figure, at) => drawChart(figure, charts[at], subject));
}

function makeTable({ title, columns, rows, note, highlight }) {
  const row = (tag, cells, className) => element("tr", className, ...cells.map((cell) => element(tag, "", cell)));
  const body = rows.map((cells, index) => row("td", cells, index === highlight ? "highlight" : ""));
  const table = element("table", "", row("th", columns, ""), ...body);
  return element("div", "table", element("h3", "", title), element("div", "rows", table), element("p", "", note));
}

function makeCard({ question, answer, detail, tone }) {
  return element("div", `card ${tone}`, element("h3", "", question), element("strong", "", answer), element("p", "", detail));
}

const makeFigure = () => element("figure", "", element("h3", ""), element("div", "plot"), element("p", ""));
const makeSection = () =>
  element("section", "", element("h2", ""), element("p", ""), element("div", "tables"), element("div", "charts"));

let redraw = () => {};

// Zoom is kept for as long as the subject is the same.
function draw(page, subject) {
  redraw = () => draw(page, subject);
  const placeholder = () => element("div", "");
  document.title = page.title;
  setText($("h1"), page.title);
  setText($("#subtitle"), page.subtitle);
  fill($("#cards"), page.cards, placeholder, (node, card) => replace(node, card, makeCard));
  fill($("main"), page.sections, makeSection, (node, section) => {
    setText($("h2", node), section.title);
    setText($("p", node), section.note);
    fill($(".tables", node), section.tables, placeholder, (table, rows) => replace(table, rows, makeTable));
    drawCharts($(".charts", node), section.charts, subject);
  });
}

function onPaper(printing) {
  document.documentElement.classList.toggle("paper", printing);
  redraw();
}

// A chart holds its colours and its width, so it is drawn again when they change.
matchMedia("(prefers-color-scheme: dark)").onchange = () => redraw();
new ResizeObserver(() => requestAnimationFrame(() => redraw())).observe($("#cards"));
addEventListener("beforeprint", () => onPaper(true));
addEventListener("afterprint", () => onPaper(false));
if ($("#data")) draw(JSON.parse($("#data").textContent), "report");
