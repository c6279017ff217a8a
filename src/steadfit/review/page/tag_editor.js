// The controls for a row that has tags. They are switched on and off, and then saved as one text.
import { pick } from "./picker.js";
import { $, element, percent } from "./views.js";

const MOST_SHOWN = 10; // and so with a digit each
const NO_TAGS = "[]";
const split = (text) => (text && text !== NO_TAGS ? text.split("|") : []);
const joined = (tags) => [...tags].join("|") || NO_TAGS;
export const tagsText = (text) => split(text).join(", ") || "no tags";

// As `classEditor`.
export function tagEditor(fitted, answer, drop) {
  let item = null;
  let tags = fitted;
  let shown = [];
  let chosen = new Set();
  let hasNew = false;
  const keys = { k: "keep", s: "take", c: "choose", enter: "save" };
  const save = element("button", { id: "save", onclick: () => answer(joined(chosen), { is_new: hasNew }) });
  $("choose").replaceChildren(element("kbd", {}, "C"), " Another tag, or a new one");
  $("choose").after(save);

  function toggle(name) {
    if (!chosen.delete(name)) chosen.add(name);
    if (!shown.includes(name)) shown.push(name);
    draw();
  }

  function draw() {
    const button = (name, position) => {
      const digit = position < MOST_SHOWN ? String((position + 1) % 10) : "";
      const properties = { id: (keys[digit] = `tag-${position}`), ariaPressed: chosen.has(name), onclick: () => toggle(name) };
      return element("button", properties, digit && element("kbd", {}, digit), ` ${name}`);
    };
    $("digits").replaceChildren(...shown.map(button));
    save.replaceChildren(element("kbd", {}, "Enter"), ` Save ${chosen.size ? "the marked tags" : "with no tags"}`);
    for (const each of $("editor").querySelectorAll("button")) each.disabled = !item || item.is_missing;
    $("keep").disabled ||= !item.given;
    $("take").disabled ||= !item.suggested || item.suggested === item.given;
  }

  $("keep").onclick = () => answer(item.given);
  $("take").onclick = () => answer(item.suggested);
  $("choose").onclick = () => {
    const choice = (name) => ({ name, note: chosen.has(name) ? "remove" : "", action: () => toggle(name) });
    const add = (name) => ({ name: `Add the new tag “${name}”`, action: () => ((hasNew = true), toggle(name)) });
    pick("Which tag? Type a new name to add one.", tags.map(choice), add);
  };

  return {
    text: tagsText,
    button: (key) => $(key === "s" && item?.suggested && item.suggested === item.given ? "keep" : keys[key]),

    show(reply) {
      [item, tags, hasNew] = [reply.item, [...fitted, ...reply.added], false];
      chosen = new Set(split(item?.answer && item.answer !== drop ? item.answer : item?.given));
      // With few tags, each keeps its digit from row to row.
      shown = tags.length <= MOST_SHOWN ? [...tags] : [...new Set([...chosen, ...split(item?.given), ...split(item?.suggested)])];
      const differs = item?.suggested && item.suggested !== item.given;
      $("question").textContent = !item ? "" : item.given ? "Are these all its tags?" : "Which tags does it have?";
      $("given").textContent = $("keep").title = item?.given ? tagsText(item.given) : "no label";
      $("suggested").textContent = $("take").title = differs ? changes(item) : item?.suggested ? "the same" : "none";
      $("suggested").className = differs ? "suggested" : "given";
      $("given-chance").textContent = item?.given && item.suggested ? percent(1 - item.p_wrong) : "";
      $("suggested-chance").textContent = differs ? percent(item.p_suggested) : "";
      draw();
    },
  };
}

// Such as "+ billing, − urgent", since two long lists that differ in one tag are hard to compare.
function changes({ given, suggested }) {
  if (!given) return tagsText(suggested);
  const marked = (sign, tags, others) => split(tags).filter((tag) => !split(others).includes(tag)).map((tag) => `${sign} ${tag}`);
  return [...marked("+", suggested, given), ...marked("−", given, suggested)].join(", ");
}
