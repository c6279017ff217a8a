// A list that narrows as one types. It takes the place of the buttons, so the row stays in view.
import { $, element } from "./views.js";

export const isPicking = () => !$("picker").hidden;

export function closePicker() {
  $("picker").hidden = true;
  $("controls").hidden = false;
  document.activeElement.blur();
}

// `picked` gets a position in `names`.
export function pick(question, names, picked, notes = []) {
  let matches, at;
  const choose = (position) => {
    closePicker();
    picked(position);
  };
  const highlight = (next) => {
    const options = $("matches").children;
    options[at].ariaSelected = false;
    at = (next + options.length) % options.length;
    options[at].ariaSelected = true;
    options[at].scrollIntoView({ block: "nearest" });
  };
  const option = (position, i) => {
    const properties = { role: "option", ariaSelected: i === at, onclick: () => choose(position) };
    return element("button", properties, names[position], element("span", { className: "soft small" }, notes[position] ?? ""));
  };
  const narrow = () => {
    const ranks = names.map((name) => rank(name, $("search").value.trim()));
    matches = [...names.keys()].filter((i) => ranks[i] >= 0).sort((a, b) => ranks[a] - ranks[b]);
    at = 0;
    $("matches").replaceChildren(...matches.map(option));
  };
  $("question").textContent = question;
  $("search").value = "";
  $("search").oninput = narrow;
  $("search").onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
    if (step === undefined || event.isComposing || !matches.length) return;
    event.preventDefault();
    event.stopPropagation();
    if (step) highlight(at + step);
    else choose(matches[at]);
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
