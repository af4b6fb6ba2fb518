// Folding and choosing. Every number was written into the page by convspec.
"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];
const rows = all("#layers tbody tr");
const templates = new Map(all("template[data-about]").map((each) => [each.dataset.about, each]));
const level = (row) => Number(row.dataset.level);
const fold = (row) => row.querySelector(".fold");

function showOpenRows() {
  let foldedAt = Infinity;
  for (const row of rows) {
    row.hidden = level(row) > foldedAt;
    if (!row.hidden) foldedAt = fold(row)?.ariaExpanded === "false" ? level(row) : Infinity;
  }
}

function openDownTo(row) {
  let inside = level(row);
  for (let above = row; above; above = above.previousElementSibling) {
    if (level(above) < inside) {
      inside = level(above);
      fold(above).ariaExpanded = "true";
    }
  }
  showOpenRows();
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
  openDownTo(row);
  return row;
}

document.addEventListener("click", ({ target }) => {
  const holder = target.closest("[data-layer]");
  if (target.matches(".fold")) {
    target.ariaExpanded = String(target.ariaExpanded === "false");
    showOpenRows();
  } else if (target.matches("[data-open]")) {
    for (const button of all(".fold")) button.ariaExpanded = target.dataset.open;
    showOpenRows();
  } else if (holder) {
    const row = choose(holder.dataset.layer);
    if (row && row !== holder) row.scrollIntoView({ block: "center" });
  }
});

const windowed = (row) => templates.get(row.dataset.layer).content.querySelector("[data-include]");
const first =
  rows.find((row) => row.matches(".fault")) ?? rows.slice(0, 6).find(windowed) ?? rows[0];
if (first) choose(first.dataset.layer);
