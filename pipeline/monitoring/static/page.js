// Draws a Page (see page.py): once if a report holds it, or again and again from a worker.
"use strict";

const REFRESH_MS = 2000;
const PALETTE = ["#2f6fde", "#e8710a", "#14996b", "#c8439b", "#8460d6", "#b59a00", "#12a0bd", "#d6453d"];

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

// Reuses the children in place, so that a refresh keeps each chart's zoom.
function fill(parent, items, make, update) {
  for (const surplus of [...parent.children].slice(items.length)) {
    surplus.querySelectorAll(".plot").forEach((plot) => Plotly.purge(plot));
    surplus.remove();
  }
  items.forEach((item, index) => update(parent.children[index] ?? parent.appendChild(make()), item));
}

function traces(chart, line, index) {
  const color = colourOf(line.colour ?? index);
  const convert = { time: (seconds) => seconds * 1000, category: plain }[chart.x_kind];
  const x = convert ? line.x.map(convert) : line.x;
  const common = { x, y: line.y, name: plain(line.name), legendgroup: String(index), showlegend: line.legend };
  if (line.style === "bars") {
    const reach = (ends) => ends.map((end, at) => Math.abs(end - line.y[at]));
    const error_y = line.low
      ? { array: reach(line.high), arrayminus: reach(line.low), color: theme("--ink"), thickness: 1.2, width: 3 }
      : { visible: false };
    return [{ ...common, type: "bar", marker: { color, opacity: 0.85 }, error_y }];
  }
  if (line.style === "diamonds") {
    const marker = { symbol: "diamond", size: 9, color, line: { color: theme("--panel"), width: 1 } };
    return [{ ...common, mode: "markers", marker }];
  }
  const dash = { dashed: "dash", dotted: "dot" }[line.style];
  const mode = line.style === "markers" || x.length < 3 ? "lines+markers" : "lines";
  const drawn = { ...common, mode, line: { color, dash, width: dash ? 1.3 : 1.8 }, marker: { size: 5 } };
  if (!line.low) return [drawn];
  const edge = { ...common, mode: "lines", line: { width: 0 }, showlegend: false, hoverinfo: "skip" };
  return [{ ...edge, y: line.low }, { ...edge, y: line.high, fill: "tonexty", fillcolor: color + "38" }, drawn];
}

function layout(chart, revision) {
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
  const yaxis = { ...axis(chart.y_title), range: chart.y_range ?? undefined, hoverformat: ".3f" };
  if (chart.from_zero) yaxis.rangemode = "tozero";
  if (chart.percent) Object.assign(yaxis, { tickformat: ".3~p", hoverformat: ".3p" });
  return {
    xaxis,
    yaxis,
    uirevision: revision,
    hovermode: "x unified",
    hoverlabel: { bgcolor: theme("--panel"), namelength: -1 },
    showlegend: chart.size !== "small" && chart.lines.filter((line) => line.legend).length > 1,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    margin: { l: 8, r: 8, t: 8, b: 8 },
    font: { color: theme("--muted"), family: "system-ui, sans-serif", size: 11 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
  };
}

function drawChart(figure, chart, stream) {
  const plot = $(".plot", figure);
  if (figure.className !== chart.size || !chart.lines.length) Plotly.purge(plot);
  figure.className = chart.size;
  $("h3", figure).textContent = chart.title;
  $("p", figure).textContent = chart.lines.length ? "" : chart.empty;
  plot.hidden = !chart.lines.length;
  if (plot.hidden) return;
  const data = chart.lines.flatMap((line, index) => traces(chart, line, index));
  Plotly.react(plot, data, layout(chart, `${stream} ${chart.title}`), { displayModeBar: false, responsive: true });
}

function makeTable({ title, columns, rows, note, highlight }) {
  const row = (tag, cells, className) => element("tr", className, ...cells.map((cell) => element(tag, "", cell)));
  const body = rows.map((cells, index) => row("td", cells, index === highlight ? "highlight" : ""));
  const table = element("table", "", row("th", columns, ""), ...body);
  return element("div", "table", element("h3", "", title), table, element("p", "", note));
}

function makeCard({ question, answer, detail, tone }) {
  return element("div", `card ${tone}`, element("h3", "", question), element("strong", "", answer), element("p", "", detail));
}

const makeFigure = () => element("figure", "", element("h3", ""), element("div", "plot"), element("p", ""));
const makeSection = () =>
  element("section", "", element("h2", ""), element("p", ""), element("div", "tables"), element("div", "charts"));

function draw(page) {
  document.title = $("h1").textContent = page.title;
  $("#subtitle").textContent = page.subtitle;
  $("#cards").replaceChildren(...page.cards.map(makeCard));
  $("#picker").hidden = page.streams.length < 2;
  fill($("select"), page.streams, () => new Option(), (option, [value, text]) => {
    if (option.value !== value || option.textContent !== text) Object.assign(option, { value, textContent: text });
  });
  if ($("select").value !== page.stream) $("select").value = page.stream;
  fill($("main"), page.sections, makeSection, (node, section) => {
    $("h2", node).textContent = section.title;
    $("p", node).textContent = section.note;
    $(".tables", node).replaceChildren(...section.tables.map(makeTable));
    fill($(".charts", node), section.charts, makeFigure, (figure, chart) => drawChart(figure, chart, page.stream));
  });
}

async function refresh() {
  const query = location.search;
  const page = await fetch("page.json" + query, { signal: AbortSignal.timeout(10000) })
    .then((response) => response.json())
    .catch(() => null);
  $("#offline").hidden = page !== null;
  if (page === null || query !== location.search) return;
  draw(page);
  if (page.stream !== null && !query) choose(page.stream);
}

// The choice lives in the address, so that an alert or a colleague can link to it.
const choose = (stream) => history.replaceState(null, "", "?" + new URLSearchParams({ stream }));

async function follow() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(follow, REFRESH_MS);
  }
}

if ($("#data")) {
  draw(JSON.parse($("#data").textContent));
} else {
  $("select").onchange = (event) => {
    choose(event.target.value);
    refresh();
  };
  follow();
}
