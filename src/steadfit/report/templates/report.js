"use strict";
const PAGE = 24; // cards

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), className ? { className } : {});
  made.append(...children.filter((child) => child !== "" && child != null));
  return made;
}

// The layout of the arrays is that of report/listing.py.
function unpacked({ words, cards }) {
  return cards.map(([[kind, note, members], contents = []]) => ({
    kind: words[kind],
    note: words[note],
    members: members.map(([row, id, given, suggested, note]) => (
      { row, id, given: words[given], suggested: words[suggested], note: words[note] })),
    contents: contents.map(([picture, texts, cells, votes]) => ({
      picture,
      texts: texts.map(([name, text]) => ({ name: words[name], text })),
      cells: cells.map(([name, value, given, suggested]) => (
        { name: words[name], value, given: words[given], suggested: words[suggested] })),
      votes: votes.map(([label, who]) => ({ label: words[label], who })),
    })),
  }));
}

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const rowName = (member) => (["test", "training"].includes(member.note) ? `${member.note} row` : "row") + ` ${member.row}`;
const capital = (text) => text[0].toUpperCase() + text.slice(1);

function searchable(card) {
  return card.searchable ??= folded([
    ...card.members.flatMap((member) => [member.id, member.given, member.suggested]),
    ...card.contents.flatMap(({ texts, cells, votes }) => (
      [...texts.map((each) => each.text), ...cells.map((each) => each.value), ...votes.map((each) => each.who)])),
  ].join("\n"));
}

function table(heads, lines) {
  const line = ([name, ...values]) => element("tr", "", element("th", "", name), ...values.map((value) => element("td", "", value || "–")));
  const top = heads.length ? element("tr", "", ...["", ...heads].map((head) => element("th", "", head))) : null;
  return element("table", "cells", top, ...lines.map(line));
}

function cellsOf({ members, contents }) {
  const { cells } = contents[0], [{ given, suggested }] = members;
  if (contents.length > 1) {
    const names = [...new Set(contents.flatMap((content) => content.cells.map((cell) => cell.name)))];
    const lines = names.map((name) => [name, ...contents.map((content) => content.cells.find((cell) => cell.name === name)?.value)]);
    return table(contents.map((_, i) => capital(rowName(members[i]))), lines);
  }
  if (cells.some((cell) => cell.suggested)) {
    return table(["This row", `Typical ${given}`, `Typical ${suggested}`], cells.map((cell) => Object.values(cell)));
  }
  const isCompared = cells.some((cell) => cell.given);
  return table(isCompared ? ["This row", "Typical"] : [], cells.map((cell) => Object.values(cell).slice(0, isCompared ? 3 : 2)));
}

function pictureAndTexts({ picture, texts }, member) {
  const paragraph = ({ name, text }) => Object.assign(
    element("p", "text", texts.length > 1 ? element("span", "soft", `${name}: `) : null, text || "(no text)"), { dir: "auto" });
  return [picture && Object.assign(element("img"), { src: picture, alt: `Row ${member.row}` }), ...texts.map(paragraph)];
}

function caption(member, isDisputed) {
  const label = element("span", member.suggested || isDisputed ? "given" : "label", member.given || "no label");
  const place = capital(rowName(member)) + (member.suggested ? ` · ${member.note}` : "");
  return element("footer", "",
    element("p", "", label, ...(member.suggested ? [" → ", element("span", "suggested", member.suggested)] : [])),
    element("p", "soft small", place),
    member.id && element("p", "soft small", member.id));
}

function drawn(card) {
  const { members, contents } = card, isDisputed = members.some((member) => member.given !== members[0].given);
  const isEachShown = contents.length > 1 && !contents[0].cells.length;
  const inputs = (content, i) => pictureAndTexts(content, members[i]);
  const shared = isEachShown ? [] : [...contents.flatMap(inputs), contents[0]?.cells.length ? cellsOf(card) : null];
  const rows = members.map((member, i) => element("div", "member", ...(isEachShown && contents[i] ? inputs(contents[i], i) : []), caption(member, isDisputed)));
  const votes = members.length > 1 ? [] : (contents[0]?.votes ?? []).map(
    ({ label, who }) => element("p", "small", element("b", "", label), element("span", "soft", ` ${who}`)));
  const isStacked = isEachShown && contents[0].texts.length;
  return element("article", "panel card", ...shared, votes.length ? element("div", "votes", ...votes) : null,
    element("div", isStacked ? "members stacked" : "members", ...rows),
    card.note && element("p", "soft small", card.note));
}

class Listing {
  constructor(root) {
    this.cards = unpacked(JSON.parse(root.querySelector("script").textContent));
    [this.form, this.grid, this.count, this.more] = ["form", ".cards", "output", ".more"].map((name) => root.querySelector(name));
    this.noun = root.dataset.noun;
    const [{ contents, members }] = this.cards;
    this.grid.classList.toggle("pictures", contents.every((each) => !each.texts.length && !each.cells.length) && members.length === 1);
    this.selects = [...this.form.querySelectorAll("select")];
    this.form.addEventListener("input", () => this.filter());
    this.form.addEventListener("submit", (event) => event.preventDefault());
    this.form.addEventListener("reset", () => setTimeout(() => this.filter()));
    this.more.addEventListener("click", () => this.extend(2 * PAGE));
    for (const select of this.selects) {
      const values = [...this.counts(this.cards, select.name).keys()].filter(Boolean);
      select.append(...values.sort(new Intl.Collator(undefined, { numeric: true }).compare).map((value) => new Option(value, value)));
      select.hidden = values.length < (select.name === "kind" ? 2 : 1);
    }
    root.hidden = false;
    this.filter();
  }

  valuesOf(card, name) {
    return name === "kind" ? [card.kind] : card.members.map((member) => member[name]);
  }

  counts(cards, name) {
    const counts = new Map();
    for (const card of cards) {
      this.valuesOf(card, name).forEach((value, i, all) => all.indexOf(value) === i && counts.set(value, (counts.get(value) ?? 0) + 1));
    }
    return counts;
  }

  filter() {
    const query = this.form.elements.search.value.trim(), terms = folded(query).split(/\s+/);
    const row = query.match(/^row\s+(\d+)$/i)?.[1];
    const isFound = (card) => card.members.some((member) => String(member.row) === (row ?? query))
      || (!row && terms.every((term) => searchable(card).includes(term)));
    const found = query ? this.cards.filter(isFound) : this.cards;
    const passing = (selects) => selects.reduce(
      (cards, { name, value }) => (value ? cards.filter((card) => this.valuesOf(card, name).includes(value)) : cards), found);
    for (const select of this.selects) { // each option says what choosing it would leave
      const counts = this.counts(passing(this.selects.filter((other) => other !== select)), select.name);
      for (const option of [...select.options].slice(1)) option.text = `${option.value} (${(counts.get(option.value) ?? 0).toLocaleString("en")})`;
    }
    this.matches = passing(this.selects);
    const total = `${this.cards.length.toLocaleString("en")} ${this.noun}${this.cards.length === 1 ? "" : "s"}`;
    const isFiltered = Boolean(query) || this.selects.some((select) => select.value);
    this.count.value = isFiltered ? `${this.matches.length.toLocaleString("en")} of ${total}` : total;
    this.form.querySelector("[type=reset]").hidden = !isFiltered;
    this.grid.replaceChildren();
    this.extend(isFiltered ? PAGE : PAGE / (matchMedia("(max-width: 500px)").matches ? 4 : 2));
  }

  extend(count) {
    const start = this.grid.childElementCount, left = this.matches.length - start - count;
    this.grid.append(...this.matches.slice(start, start + count).map(drawn));
    this.more.hidden = left <= 0;
    this.more.textContent = `Show more (${left.toLocaleString("en")} left)`;
  }

  open({ given = "", suggested = "" }) {
    this.form.reset();
    Object.assign(this.form.elements.given, { value: given });
    Object.assign(this.form.elements.suggested, { value: suggested });
    this.filter();
    this.form.scrollIntoView({ block: "start" });
    this.form.elements.given.focus({ preventScroll: true });
  }
}

const listings = new Map([...document.querySelectorAll(".listing")].map((root) => [root.closest("section").id, new Listing(root)]));
for (const button of document.querySelectorAll("button[data-given]")) {
  button.addEventListener("click", () => listings.get("suspects").open(button.dataset));
}
