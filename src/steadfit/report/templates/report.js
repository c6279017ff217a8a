"use strict";
const PAGE = 24; // cards
const BRIEF = { texts: 3, characters: 500 }; // until the whole row is asked for

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), className ? { className } : {});
  made.append(...children.filter((child) => child !== "" && child != null));
  return made;
}

// The layout of the arrays is that of report/listing.py.
function unpacked({ columns, words, cards }) {
  return cards.map(([[note, likelier, members, ...tags], contents = []]) => ({
    note: words[note],
    likelier: words[likelier],
    tags: tags.map(([name, value]) => ({ name: words[name], value: words[value] })),
    members: members.map(([row, id, given, suggested, note]) => (
      { row, id, given: words[given], suggested: words[suggested], note: words[note] })),
    columns,
    contents: contents.map(([picture, texts, cells, votes, row, why]) => ({
      picture,
      texts: texts.map(([name, text]) => ({ name: words[name], text })),
      cells: cells.map(([name, value, typical]) => ({ name: words[name], value, typical: words[typical] })),
      votes: votes.map(([label, who]) => ({ label: words[label], who })),
      row,
      why,
    })),
  }));
}

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const rowName = (member) => (["test", "training"].includes(member.note) ? `${member.note} row` : "row") + ` ${member.row}`;
const capital = (text) => text[0].toUpperCase() + text.slice(1);

const commas = (count) => count.toLocaleString("en");

// A line for each cell, so that a whole cell can be told from a part of one.
function searchable(card) {
  return card.searchable ??= folded([
    "",
    ...card.members.flatMap((member) => [member.id, member.given, member.suggested]),
    ...card.contents.flatMap(({ texts, cells, votes, row }) => (
      [...texts.map((each) => each.text), ...cells.map((each) => each.value), ...votes.map((each) => each.who), ...row])),
    "",
  ].join("\n"));
}

// First comes the row of that number or id, then rows with such a cell, then those that hold every word.
function searched(cards, query) {
  const text = folded(query).replace(/\s+/g, " ");
  const isNamed = (card) => card.members.some((member) => (
    [`${member.row}`, `row ${member.row}`, rowName(member), folded(member.id)].includes(text)));
  if (/^(test |training )?row \d+$/.test(text)) return cards.filter(isNamed);
  const tests = text.split(" ").map((term) => {
    if (!/^\d+(\.\d+)?$/.test(term)) return (cells) => cells.includes(term);
    const number = new RegExp(`(^|[^\\d.a-z])${term.replace(".", "\\.")}(?![\\da-z]|\\.\\d)`); // 5 is no part of 50 or 2.5
    return (cells) => number.test(cells);
  });
  const ranks = [[], [], []];
  for (const card of cards) {
    const cells = searchable(card);
    if (isNamed(card)) ranks[0].push(card);
    else if (tests.every((test) => test(cells))) ranks[cells.includes(`\n${text}\n`) ? 1 : 2].push(card);
  }
  return ranks.flat();
}

function table(heads, lines) {
  const line = ([name, ...values]) => element("tr", "", element("th", "", name), ...values.map((value) => element("td", "", value || "–")));
  const top = heads.length ? element("tr", "", ...["", ...heads].map((head) => element("th", "", head))) : null;
  return element("table", "cells", top, ...lines.map(line));
}

function cellsOf({ members, contents, columns }, isWhole) {
  const heads = contents.length > 1 ? contents.map((_, i) => capital(rowName(members[i]))) : [];
  if (isWhole && columns.length) return table(heads, columns.map((name, i) => [name, ...contents.map(({ row }) => row[i])]));
  if (contents.length > 1) {
    const names = [...new Set(contents.flatMap((content) => content.cells.map((cell) => cell.name)))];
    return table(heads, names.map((name) => [name, ...contents.map(({ cells }) => cells.find((cell) => cell.name === name)?.value)]));
  }
  const { cells } = contents[0], [{ given, suggested }] = members;
  if (!cells.some((cell) => cell.typical)) return table([], cells.map(({ name, value }) => [name, value]));
  return table(["This row", suggested ? `Typical ${given}` : "Typical"], cells.map((cell) => Object.values(cell)));
}

function pictureAndTexts({ picture, texts }, member, isWhole) {
  const cut = (text) => (isWhole || text.length <= BRIEF.characters ? text : `${text.slice(0, BRIEF.characters)}…`);
  const paragraph = ({ name, text }) => Object.assign(
    element("p", "text", texts.length > 1 ? element("span", "soft", `${name}: `) : null, cut(text) || "(no text)"), { dir: "auto" });
  return [picture && Object.assign(element("img"), { src: picture, alt: `Row ${member.row}` }),
    ...(isWhole ? texts : texts.slice(0, BRIEF.texts)).map(paragraph)];
}

function wholeRowButton(card, isWhole) {
  const hasMore = card.contents.some(({ texts, cells, row }) => (
    row.length > cells.length || texts.length > BRIEF.texts || texts.some(({ text }) => text.length > BRIEF.characters)));
  if (!hasMore) return null;
  const button = element("button", "link whole", isWhole ? "Show less" : `Whole row${card.contents.length > 1 ? "s" : ""}`);
  button.addEventListener("click", () => {
    const redrawn = drawn(card, !isWhole);
    button.closest(".card").replaceWith(redrawn);
    redrawn.querySelector(".whole").focus({ preventScroll: !isWhole });
  });
  return button;
}

function caption(member, isDisputed) {
  const isChanged = member.suggested && member.suggested !== member.given;
  const label = element("span", member.given && (isChanged || isDisputed) ? "given" : "label", member.given || "no label");
  const place = capital(rowName(member)) + (member.suggested ? ` · ${member.note}` : "");
  return element("footer", "",
    element("p", "", label, ...(isChanged ? [" → ", element("span", "suggested", member.suggested)] : [])),
    element("p", "soft small", place),
    member.id && element("p", "soft small", member.id));
}

function drawn(card, isWhole) {
  const { members, contents } = card, isDisputed = members.some((member) => member.given !== members[0].given);
  const isEachShown = contents.length > 1 && !contents[0].cells.length;
  const inputs = (content, i) => pictureAndTexts(content, members[i], isWhole);
  const shared = isEachShown ? [] : [...contents.flatMap(inputs), contents[0]?.cells.length ? cellsOf(card, isWhole) : null];
  const rows = members.map((member, i) => element("div", "member", ...(isEachShown && contents[i] ? inputs(contents[i], i) : []), caption(member, isDisputed)));
  const votes = members.length > 1 ? [] : (contents[0]?.votes ?? []).map(
    ({ label, who }) => element("p", "small", element("b", "", `${label}:`), element("span", "soft", ` ${who}`)));
  const isStacked = isEachShown && contents[0].texts.length;
  return element("article", "panel card", ...shared, wholeRowButton(card, isWhole),
    votes.length ? element("div", "votes", ...votes) : null,
    contents[0]?.why && element("p", "soft small why", contents[0].why),
    element("div", isStacked ? "members stacked" : "members", ...rows),
    card.likelier && element("p", "small likelier", "The likelier label is ", element("span", "suggested", card.likelier)),
    card.note && element("p", "soft small", card.note));
}

// The filters live in the address, as in #suspects.given=cat, so that Back, Forward and links work.
const address = () => new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");

class Listing {
  constructor(root) {
    this.cards = unpacked(JSON.parse(root.querySelector("script").textContent));
    [this.form, this.grid, this.count, this.more, this.clear, this.none] = (
      ["form", ".cards", "output", ".more", ".clear", ".none"].map((name) => root.querySelector(name)));
    [this.section, this.noun] = [root.closest("section").id, root.dataset.noun];
    const [{ contents, members }] = this.cards;
    this.grid.classList.toggle("pictures", contents.every((each) => !each.texts.length && !each.cells.length) && members.length === 1);
    this.selects = [...this.form.querySelectorAll("select")];
    this.fields = [...this.selects, this.form.elements.search];
    this.form.addEventListener("input", ({ target }) => this.record(target));
    this.form.addEventListener("submit", (event) => event.preventDefault());
    this.clear.addEventListener("click", () => {
      for (const field of this.fields) field.value = "";
      this.record();
    });
    this.more.addEventListener("click", () => this.extend(2 * PAGE));
    for (const select of this.selects) {
      const values = [...this.counts(this.cards, select.name).keys()].filter(Boolean);
      select.append(...values.sort(new Intl.Collator(undefined, { numeric: true }).compare).map((value) => new Option(value, value)));
      select.hidden = values.length < (select.name === "kind" ? 2 : 1);
    }
    root.hidden = false;
  }

  key(field) {
    return `${this.section}.${field.name}`;
  }

  record(changed) {
    const filters = address(), isTyping = changed?.name === "search" && filters.has(this.key(changed));
    for (const field of this.fields) {
      if (field.value) filters.set(this.key(field), field.value);
      else filters.delete(this.key(field));
    }
    history[isTyping ? "replaceState" : "pushState"](null, "", `#${filters}`);
    this.filter();
  }

  follow(filters) {
    const wanted = (field) => filters.get(this.key(field)) ?? "";
    if (this.matches && this.fields.every((field) => field.value === wanted(field))) return;
    for (const field of this.fields) field.value = wanted(field);
    for (const select of this.selects) select.selectedIndex = Math.max(select.selectedIndex, 0); // the link may be an older report's
    this.filter();
  }

  valuesOf(card, name) {
    return name in card.members[0] ? card.members.map((member) => member[name])
      : card.tags.filter((tag) => tag.name === name).map((tag) => tag.value);
  }

  counts(cards, name) {
    const counts = new Map();
    for (const card of cards) {
      this.valuesOf(card, name).forEach((value, i, all) => all.indexOf(value) === i && counts.set(value, (counts.get(value) ?? 0) + 1));
    }
    return counts;
  }

  filter() {
    const query = this.form.elements.search.value.trim(), found = query ? searched(this.cards, query) : this.cards;
    const passing = (selects) => selects.reduce(
      (cards, { name, value }) => (value ? cards.filter((card) => this.valuesOf(card, name).includes(value)) : cards), found);
    for (const select of this.selects) { // each option says what choosing it would leave
      const counts = this.counts(passing(this.selects.filter((other) => other !== select)), select.name);
      for (const option of [...select.options].slice(1)) option.text = `${option.value} (${commas(counts.get(option.value) ?? 0)})`;
    }
    this.matches = passing(this.selects);
    const total = `${commas(this.cards.length)} ${this.noun}${this.cards.length === 1 ? "" : "s"}`;
    this.isFiltered = this.fields.some((field) => field.value);
    this.count.value = this.isFiltered ? `${commas(this.matches.length)} of ${total}` : total;
    this.clear.hidden = !this.isFiltered;
    this.none.hidden = this.matches.length > 0;
    this.grid.replaceChildren();
    this.extend(this.isFiltered ? PAGE : PAGE / (matchMedia("(max-width: 500px)").matches ? 4 : 2));
  }

  extend(count) {
    const start = this.grid.childElementCount, left = this.matches.length - start - count;
    this.grid.append(...this.matches.slice(start, start + count).map((card) => drawn(card, false)));
    this.more.hidden = left <= 0;
    this.more.textContent = `Show more (${commas(left)} left)`;
  }
}

const listings = [...document.querySelectorAll(".listing")].map((root) => new Listing(root));
const follow = () => listings.forEach((listing) => listing.follow(address()));

// Filtering changes the page's length, so a link's target, and the place that Back returns to, are sought afterwards.
function arrive() {
  follow();
  const filtered = listings.find((listing) => listing.isFiltered);
  (filtered?.form ?? document.getElementById(location.hash.slice(1)))?.scrollIntoView({ block: "start" });
  filtered?.form.querySelector(".clear").focus({ preventScroll: true });
}

addEventListener("hashchange", () => {
  follow();
  if (history.state) scrollTo(0, history.state.scrollY);
});
document.addEventListener("click", ({ target }) => {
  if (!target.closest("a[href^='#']")) return;
  history.replaceState({ scrollY }, "");
  setTimeout(arrive);
});
arrive();
