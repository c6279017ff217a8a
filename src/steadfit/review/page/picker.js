// A list that narrows as one types. It takes the place of the buttons, so the row stays in view.
import { $, element } from "./views.js";

const INSIDE = 4; // the rank of a name that only contains what was typed, as "handbag" does "bag"

export const isPicking = () => !$("picker").hidden;

export function closePicker() {
  $("picker").hidden = true;
  $("controls").hidden = false;
  document.activeElement.blur();
}

// A choice has a `name`, an `action` and perhaps a `note`. `otherwise` makes one more from a text that is no name.
export function pick(question, choices, otherwise) {
  let matches, at;
  const choose = ({ action }) => {
    closePicker();
    action();
  };
  const highlight = (next) => {
    const options = $("matches").children;
    options[at].ariaSelected = false;
    at = (next + options.length) % options.length;
    options[at].ariaSelected = true;
    options[at].scrollIntoView({ block: "nearest" });
  };
  const option = (choice, i) => {
    const properties = { role: "option", ariaSelected: i === at, onclick: () => choose(choice) };
    return element("button", properties, choice.name, element("span", { className: "soft small" }, choice.note ?? ""));
  };
  const narrow = () => {
    const typed = $("search").value.trim();
    const ranked = choices.map((choice) => ({ ...choice, rank: rank(choice.name, typed) }));
    if (otherwise && ranked.every((choice) => choice.rank < 0 || choice.rank > 1)) {
      ranked.push({ ...otherwise(typed), rank: INSIDE - 0.5 });
    }
    matches = ranked.filter((choice) => choice.rank >= 0).sort((a, b) => a.rank - b.rank);
    at = 0;
    $("matches").replaceChildren(...(matches.length ? matches.map(option) : ["Nothing matches."]));
  };
  $("picking").textContent = question;
  $("search").value = "";
  $("search").oninput = narrow;
  $("search").onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
    if (step === undefined || event.isComposing || !matches.length) return;
    event.preventDefault();
    event.stopPropagation();
    if (step) highlight(at + step);
    else if (!event.repeat) choose(matches[at]);
  };
  narrow();
  $("picker").hidden = false;
  $("controls").hidden = true;
  $("search").focus();
}

// The lower the better, but -1 is no match.
function rank(name, typed) {
  if (!typed) return 0;
  const [small, lower] = [name.toLowerCase(), typed.toLowerCase()];
  const tests = [name === typed, small === lower, small.split(/[\s_-]/).includes(lower), small.startsWith(lower)];
  return [...tests, small.includes(lower)].indexOf(true);
}

$("cancel").onclick = closePicker;
