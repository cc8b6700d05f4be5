// Follows a worker: asks for a LivePage (see live.py) again and again, and adds the controls that a report lacks.
"use strict";

const REFRESH_MS = 2000;
const PATIENCE_MS = 4000;
const NO_ANSWER = "The worker is not answering";

let requests = 0;
let shown = null;

// The reader's choices live in the address, so that an alert or a colleague can link to them.
function choose(stream, classes = null) {
  const query = new URLSearchParams({ stream });
  for (const name of classes === null ? [] : ["", ...classes]) query.append("class", name); // "" lets none be chosen
  history.replaceState(null, "", "?" + query);
}

function drawState({ state, trouble }) {
  setText($("#state"), state);
  setText($("#trouble"), trouble);
  document.body.classList.toggle("stale", trouble !== "");
}

function drawStreams(page) {
  const listed = page.streams.some(([name]) => name === page.stream);
  const options = listed || page.stream === null ? page.streams : [[page.stream, page.stream], ...page.streams];
  $("#picker").hidden = options.length < 2 && !$("#find").value;
  setText($("#found"), page.found);
  fill($("select"), options, () => new Option(), (option, [value, text]) => {
    if (option.value !== value || option.textContent !== text) Object.assign(option, { value, textContent: text });
  });
  if ($("select").value !== page.stream) $("select").value = page.stream;
}

function drawClasses(classes) {
  const makeBox = () => element("label", "", Object.assign(element("input", ""), { type: "checkbox" }), element("span", ""));
  $("#classes").hidden = classes.length < 2;
  fill($("#boxes"), classes, makeBox, (label, [value, checked]) => {
    Object.assign($("input", label), { value, checked });
    setText($("span", label), value);
  });
}

async function refresh() {
  const request = ++requests;
  const query = new URLSearchParams(location.search);
  query.set("find", $("#find").value);
  const page = await fetch("page.json?" + query, { signal: AbortSignal.timeout(PATIENCE_MS) })
    .then((response) => response.json())
    .catch(() => null);
  if (request !== requests) return;
  if (page === null) {
    drawState({ state: NO_ANSWER, trouble: `${NO_ANSWER}. Any figures below are the last that it gave.` });
    $("#totals").textContent = "";
    return;
  }
  shown = page;
  drawState(page);
  setText($("#totals"), page.totals);
  drawStreams(page);
  drawClasses(page.classes);
  draw(page, page.stream);
  // What the worker picked stays, so that neither the stream nor the set of classes changes under the reader.
  const drawn = page.classes.filter(([, isDrawn]) => isDrawn).map(([name]) => name);
  if (page.stream !== null && !query.has("class")) choose(page.stream, drawn.length < page.classes.length ? drawn : null);
}

async function follow() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(follow, REFRESH_MS);
  }
}

function openStream(stream) {
  choose(stream);
  getSelection().removeAllRanges();
  drawClasses([]);
  draw({ title: `priorflow: ${stream}`, subtitle: "", cards: [], sections: [] }, stream);
  refresh();
}

function chooseClasses(isChosen) {
  choose(shown.stream, [...document.querySelectorAll("#boxes input")].filter(isChosen).map((box) => box.value));
  refresh();
}

$("select").onchange = (event) => openStream(event.target.value);
$("#find").oninput = refresh;
$("#find").onkeydown = async (event) => {
  if (event.key !== "Enter") return;
  await refresh();
  if (shown?.streams.length) openStream(shown.streams[0][0]);
};
$("#boxes").onchange = () => chooseClasses((box) => box.checked);
$("#none").onclick = () => chooseClasses(() => false);
$("#all").onclick = () => chooseClasses(() => true);
follow();
