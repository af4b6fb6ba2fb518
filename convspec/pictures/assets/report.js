// Folding, sorting and choosing. Every number was written into the page by convspec.
"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];
// In the order of the spec, however the table is sorted.
const rows = all("#layers tbody tr");
const templates = new Map(all("template[data-about]").map((each) => [each.dataset.about, each]));
const level = (row) => Number(row.dataset.level);
const fold = (row) => row.querySelector(".fold");
const value = (row, column) => Number(row.cells[column].dataset.value ?? 0);
const shownRows = () => all("#layers tbody tr:not([hidden])");
const sortedBy = () => document.querySelector("th[aria-sort]");
for (const row of rows) row.dataset.name = row.querySelector(".choose").textContent;

// A sorted table is flat: it has every layer and no block, by its whole path.
function showRows() {
  let foldedAt = Infinity;
  const sorted = Boolean(sortedBy());
  for (const row of rows) {
    row.hidden = sorted ? Boolean(fold(row)) : level(row) > foldedAt;
    if (!row.hidden) foldedAt = fold(row)?.ariaExpanded === "false" ? level(row) : Infinity;
  }
  const shown = shownRows();
  for (const { cellIndex } of all("th[data-cost]")) {
    const most = Math.max(1, ...shown.map((row) => value(row, cellIndex)));
    for (const row of shown) {
      row.cells[cellIndex].style.setProperty("--share", `${(100 * value(row, cellIndex)) / most}%`);
    }
  }
}

// The largest first, then the smallest first, then back to the order of the spec.
function sort(header) {
  const next = { null: "descending", descending: "ascending" }[header?.ariaSort];
  const order = header?.cellIndex ? next : undefined;
  sortedBy()?.removeAttribute("aria-sort");
  const ordered = [...rows];
  if (order) {
    header.ariaSort = order;
    const sign = order === "ascending" ? 1 : -1;
    ordered.sort((a, b) => sign * (value(a, header.cellIndex) - value(b, header.cellIndex)) || 0);
  }
  for (const row of rows) {
    row.querySelector(".choose").textContent = order ? row.dataset.layer : row.dataset.name;
  }
  const body = document.querySelector("#layers tbody");
  body.classList.toggle("flat", Boolean(order));
  body.append(...ordered);
  body.closest(".scrolls").scrollTop = 0;
  showRows();
}

function holdersOf(row) {
  const holders = [];
  for (const above of rows.slice(0, rows.indexOf(row)).reverse()) {
    if (level(above) < level(holders.at(-1) ?? row)) holders.push(above);
  }
  return holders;
}

function choose(name) {
  const template = templates.get(name);
  if (!template) return null;
  const detail = document.getElementById("detail");
  detail.replaceChildren(document.importNode(template.content, true));
  for (const slot of detail.querySelectorAll("[data-include]")) {
    slot.append(document.importNode(document.getElementById(slot.dataset.include).content, true));
  }
  for (const each of all("[data-layer]")) {
    each.classList.toggle("chosen", each.dataset.layer === name);
  }
  for (const line of all(".listing .line")) {
    line.classList.toggle("chosen", line.dataset.line === template.dataset.line);
  }
  const row = rows.find((each) => each.dataset.layer === name);
  if (sortedBy() && fold(row)) sort(null);
  for (const holder of holdersOf(row)) fold(holder).ariaExpanded = "true";
  showRows();
  return row;
}

function focus(row, block) {
  row.querySelector(".choose").focus({ preventScroll: true });
  row.scrollIntoView({ block });
}

document.addEventListener("click", ({ target }) => {
  const holder = target.closest("[data-layer]");
  if (target.matches(".fold")) {
    target.ariaExpanded = String(target.ariaExpanded === "false");
    showRows();
  } else if (target.matches("[data-open]")) {
    for (const button of all(".fold")) button.ariaExpanded = target.dataset.open;
    sort(null);
  } else if (target.closest("th[data-sort]")) {
    sort(target.closest("th"));
  } else if (holder) {
    const row = choose(holder.dataset.layer);
    if (row) focus(row, row === holder ? "nearest" : "center");
  }
});

// Up and down choose a row. Right opens a block, and left folds it or goes out to its holder.
document.querySelector("#layers table")?.addEventListener("keydown", (event) => {
  if (!event.key.startsWith("Arrow") || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  const shown = shownRows();
  const row = event.target.closest("tbody tr");
  const wanted = { ArrowRight: "true", ArrowLeft: "false" }[event.key];
  if (row && wanted && fold(row) && fold(row).ariaExpanded !== wanted) {
    fold(row).ariaExpanded = wanted;
    return showRows();
  }
  const next = {
    ArrowDown: shown[shown.indexOf(row) + 1],
    ArrowUp: shown[shown.indexOf(row) - 1],
    ArrowLeft: row && !sortedBy() ? holdersOf(row)[0] : undefined,
  }[event.key];
  if (next) focus(choose(next.dataset.layer), "nearest");
});

const windowed = (row) => templates.get(row.dataset.layer).content.querySelector("[data-include]");
const first =
  rows.find((row) => row.matches(".fault")) ?? rows.slice(0, 6).find(windowed) ?? rows[0];
if (first) choose(first.dataset.layer);
