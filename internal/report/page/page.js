"use strict";

const rowsAtOnce = 200;
const barsAtOnce = 12;
const decisionTones = new Map([["violation", "bad"], ["error", "broken"], ["allow", "good"]]);

const byId = id => document.getElementById(id);
const number = n => n.toLocaleString("en");
const data = JSON.parse(byId("data").textContent);
const rows = data.rows ?? [];
const tones = new Map((data.outcomes ?? []).map(outcome => [outcome.name, outcome.tone]));
for (const row of rows) {
  if (!tones.has(row.outcome)) tones.set(row.outcome, "neutral");
}
const ranks = new Map([...tones.keys()].map((name, rank) => [name, rank]));
rows.sort((a, b) => ranks.get(a.outcome) - ranks.get(b.outcome));

// Each menu filters by the values that a row has for it.
const menus = {
  policy: row => [row.policy ?? "(none)"],
  namespace: row => [row.namespace ?? "(none)"],
  decision: row => (row.verdicts ?? []).flatMap(verdict => verdict.decision ?? []),
};
let chosenOutcome = "";
let matching = [];

// Characters that hide or reorder text are shown as escapes.
function visible(text) {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, c => "\\u" + c.charCodeAt(0).toString(16).padStart(4, "0"));
}

// Strings become text nodes here and nowhere else.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean).map(child => typeof child === "string" ? visible(child) : child));
  return node;
}

const optional = (tag, text) => text && element(tag, "", text);
const exhibit = ({title, text}) => [element("h2", "", title), element("pre", "", text)];

function verdictPanel(verdict) {
  const acts = verdict.action && ["violation", "error"].includes(verdict.decision);
  return element("div", "verdict " + (decisionTones.get(verdict.decision) ?? "neutral"),
    element("h2", "", verdict.side),
    element("p", "", element("b", "", verdict.decision ?? "not known"), acts && ` (${verdict.action})`),
    optional("p", verdict.message),
    ...(verdict.exhibits ?? []).flatMap(exhibit));
}

function rowGroup(row) {
  const verdicts = row.verdicts ?? [];
  const group = element("tbody", "", element("tr", "",
    element("td", "", element("span", "badge " + tones.get(row.outcome), row.outcome), verdicts.length === 1 && optional("small", verdicts[0].action)),
    element("td", "", row.policy, row.rule !== row.policy && optional("small", row.rule)),
    element("td", "", row.subject, optional("small", row.source)),
    element("td", "", optional("p", row.message))));
  const panels = [
    ...(verdicts.length > 1 ? verdicts.map(verdictPanel) : []),
    ...(row.exhibits ?? []).map(each => element("div", "", ...exhibit(each))),
  ];
  if (panels.length > 0) {
    const cell = element("td", "", element("div", "panels", ...panels));
    cell.colSpan = 4;
    group.append(element("tr", "", cell));
  }
  return group;
}

function showMore() {
  const table = document.querySelector("table");
  const shown = table.tBodies.length;
  table.append(...matching.slice(shown, shown + rowsAtOnce).map(rowGroup));
  const left = matching.length - table.tBodies.length;
  byId("more").hidden = left === 0;
  byId("more").textContent = `Show ${Math.min(left, rowsAtOnce)} more of ${number(left)}`;
}

// tally counts rows by outcome, in the outcomes' order.
function tally(counted) {
  const counts = new Array(ranks.size).fill(0);
  for (const row of counted) counts[ranks.get(row.outcome)]++;
  return counts;
}

function drawLegend(counted) {
  const counts = tally(counted);
  for (const [rank, button] of [...byId("legend").children].entries()) {
    button.firstChild.textContent = number(counts[rank]);
    button.ariaPressed = String(ranks.get(chosenOutcome) === rank);
  }
}

function drawChart() {
  const byPolicy = new Map();
  for (const row of matching) {
    const [policy] = menus.policy(row);
    if (!byPolicy.has(policy)) byPolicy.set(policy, []);
    byPolicy.get(policy).push(row);
  }
  const bars = [...byPolicy].map(([policy, its]) => ({policy, total: its.length, counts: tally(its)}));
  bars.sort((a, b) => a.counts.map((count, rank) => b.counts[rank] - count).find(Boolean) ?? 0);
  const drawn = bars.slice(0, barsAtOnce);
  const longest = Math.max(...drawn.map(bar => bar.total));
  byId("chart").replaceChildren(...drawn.map(({policy, total, counts}) => {
    const parts = [...tones].map(([name, tone], rank) => {
      if (counts[rank] === 0) return null;
      const part = element("span", tone);
      part.style.width = `${100 * counts[rank] / longest}%`;
      part.title = `${number(counts[rank])} ${name}`;
      return part;
    });
    const bar = element("button", "", element("span", "name", policy), element("span", "bar", ...parts), element("span", "total", number(total)));
    bar.onclick = () => {
      byId("policy").value = byId("policy").value ? "" : policy;
      update();
    };
    return bar;
  }));
  if (bars.length > drawn.length) {
    byId("chart").append(element("small", "", `The ${drawn.length} policies with the worst outcomes, of ${number(bars.length)}.`));
  }
}

function update() {
  const chosen = Object.entries(menus).map(([id, values]) => [byId(id).value, values]).filter(([value]) => value);
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const text = row => row.text ??=
    [row.policy, row.rule, row.subject, row.message, row.source, ...(row.verdicts ?? []).map(verdict => verdict.message)].join("\n").toLowerCase();
  const found = rows.filter(row => chosen.every(([value, values]) => values(row).includes(value)) && words.every(word => text(row).includes(word)));
  matching = chosenOutcome ? found.filter(row => row.outcome === chosenOutcome) : found;

  drawLegend(found);
  drawChart();
  byId("count").textContent = `${number(matching.length)} of ${number(rows.length)}`;
  for (const group of [...document.querySelector("table").tBodies]) group.remove();
  showMore();
}

for (const [id, values] of Object.entries(menus)) {
  byId(id).add(new Option("all", ""));
  for (const value of [...new Set(rows.flatMap(values))].sort()) byId(id).add(new Option(visible(value), value));
}
const totals = tally(rows);
for (const [name, tone] of tones) {
  const button = element("button", tone, element("b"), name);
  button.hidden = totals[ranks.get(name)] === 0;
  button.onclick = () => {
    chosenOutcome = chosenOutcome === name ? "" : name;
    update();
  };
  byId("legend").append(button);
}
byId("filters").oninput = update;
byId("filters").onsubmit = event => event.preventDefault();
byId("more").onclick = showMore;
byId("clear").onclick = () => {
  byId("filters").reset();
  chosenOutcome = "";
  update();
};
update();
byId("unscripted").remove();
document.querySelector("main").hidden = false;
