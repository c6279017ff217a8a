// The user's data reaches the page only as text nodes.
const $ = (id) => document.getElementById(id);
const { classes, run } = JSON.parse($("setup").textContent);
const MOST_MATCHES = 9;
const MOST_UNDOS = 1000;

// What belongs to this tab, and outlasts a reload.
const tab = JSON.parse(sessionStorage.getItem(run)) ?? { skipped: [], done: [], only: null };
let item = null;
let busy = false;

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

const percent = (share) => `${(100 * share).toFixed(1)}%`;
const say = (text) => ($("last").textContent = text);

// The page moves on, and the tab's state changes, only after the server has saved.
async function send(action, { body = {}, changes = {}, then = () => {} } = {}) {
  if (busy) return;
  document.querySelector("main").ariaBusy = busy = true;
  try {
    const { skipped, only } = { ...tab, ...changes };
    const response = await fetch(action, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ ...body, skipped, only }),
    });
    const reply = await response.json();
    $("error").hidden = response.ok;
    $("error").textContent = reply.error ?? "";
    if (!response.ok) return;
    Object.assign(tab, changes);
    then(reply);
    show(reply);
    sessionStorage.setItem(run, JSON.stringify(tab));
  } catch {
    $("error").hidden = false;
    $("error").textContent =
      "Not saved: the server did not answer. Earlier answers are safe. Start steadfit review again, then repeat this one.";
  } finally {
    document.querySelector("main").ariaBusy = busy = false;
  }
}

function answer(label) {
  if (!item || label === null) return;
  const { row, key, sampled, given } = item;
  const body = { row, key, sampled, label };
  send("answer", {
    body,
    then({ previous }) {
      tab.done = [...tab.done, { ...body, previous }].slice(-MOST_UNDOS);
      say(`Row ${row}: ${label === given ? "kept" : "changed to"} ${label}.`);
    },
  });
}

function skip() {
  if (!item) return;
  const { row } = item;
  const changes = { skipped: [...tab.skipped, row], done: [...tab.done, { row }] };
  send("next", { changes, then: () => say(`Row ${row}: skipped.`) });
}

function undo() {
  const last = tab.done.at(-1);
  if (!last) return;
  const changes = { skipped: tab.skipped.filter((row) => row !== last.row), done: tab.done.slice(0, -1) };
  const then = ({ undone = true }) =>
    say(`Row ${last.row}: ${undone ? "undone" : "changed elsewhere since, so it stays as it is"}.`);
  send(last.key ? "undo" : "next", { body: last, changes, then });
}

function show({ item: next, checked, changed, sampled, rate }) {
  item = next;
  $("tally").textContent = `${checked} checked · ${changed} changed`;
  $("rate").textContent = rate
    ? `Wrong labels in the data: ${percent(rate[0])} (95% interval ${percent(rate[1])} to ${percent(rate[2])}), ` +
      `from ${sampled} drawn at random.`
    : "The share of wrong labels appears once you have answered rows that were drawn at random.";
  if (tab.only !== null) $("rate").append(" Under a filter, rows are not drawn at random.");
  $("only").textContent = classes[tab.only] ?? "all classes";
  $("about").textContent = item ? [`Row ${item.row}`, item.id].filter(Boolean).join(" · ") : "";
  $("inputs").replaceChildren(...(item ? inputs(item) : [element("p", "No rows are left here.")]));
  $("inputs").scrollTop = 0;
  $("given").textContent = item?.given ?? "–";
  $("suggested").textContent = item?.suggested ?? "–";
  $("keep").disabled = !item?.given;
  $("take").disabled = !item?.suggested;
  $("choose").disabled = $("skip").disabled = !item;
  $("undo").disabled = !tab.done.length;
  $("unskip").hidden = !tab.skipped.length;
}

function inputs({ row, picture, texts, cells, given, suggested }) {
  const parts = picture ? [Object.assign(new Image(), { src: picture, alt: `Row ${row}` })] : [];
  for (const [name, text] of texts) {
    const title = texts.length > 1 ? Object.assign(element("span", `${name}: `), { className: "soft" }) : "";
    parts.push(Object.assign(element("p", title, text || "(no text)"), { className: "text", dir: "auto" }));
  }
  if (cells.length) {
    const compared = Object.entries({ given, suggested: suggested !== given && suggested }).filter(([, name]) => name);
    const head = ["", "This row", ...compared.map(([, name]) => `Typical ${name}`)].map((text) => element("th", text));
    const lines = cells.map((cell) => {
      const values = [cell.value, ...compared.map(([role]) => cell[role])].map((text) => element("td", text || "–"));
      return element("tr", element("th", cell.name), ...values);
    });
    parts.push(Object.assign(element("table", element("tr", ...head), ...lines), { className: "cells" }));
  }
  return parts;
}

// A list that narrows as one types. `picked` gets a position in `names`.
function pick(question, names, picked) {
  let matches, at;
  const choose = (position) => {
    $("picker").close();
    document.activeElement.blur();
    picked(position);
  };
  const draw = () =>
    $("matches").replaceChildren(
      ...matches.map((position, i) =>
        Object.assign(element("button", names[position]), {
          role: "option",
          ariaSelected: i === at,
          onclick: () => choose(position),
        }),
      ),
    );
  const narrow = () => {
    const typed = $("search").value.trim();
    const lower = typed.toLowerCase();
    const rank = (name, small = name.toLowerCase()) =>
      [
        name === typed,
        small === lower,
        small.split(/[\s_-]/).includes(lower),
        small.startsWith(lower),
        small.includes(lower),
      ].indexOf(true);
    const ranks = names.map((name) => rank(name));
    matches = [...names.keys()].filter((i) => ranks[i] >= 0).sort((a, b) => ranks[a] - ranks[b]).slice(0, MOST_MATCHES);
    at = 0;
    draw();
  };
  $("question").textContent = question;
  $("search").value = "";
  $("search").oninput = narrow;
  $("search").onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
    if (step === undefined || event.isComposing || !matches.length) return;
    event.preventDefault();
    at = (at + step + matches.length) % matches.length;
    if (step) draw();
    else choose(matches[at]);
  };
  narrow();
  $("picker").showModal();
}

const actions = {
  keep: () => answer(item?.given),
  take: () => answer(item?.suggested),
  choose: () => pick("Which class is it?", classes, (position) => answer(classes[position])),
  skip,
  undo,
  filter: () =>
    pick("Show rows labelled", ["All classes", ...classes], (position) =>
      send("next", { changes: { only: position ? position - 1 : null } }),
    ),
  unskip: () => send("next", { changes: { skipped: [], done: tab.done.filter((step) => step.key) } }),
};
for (const [id, action] of Object.entries(actions)) $(id).onclick = action;

const keys = { k: "keep", arrowleft: "keep", s: "take", arrowright: "take", c: "choose", " ": "skip" };
Object.assign(keys, { u: "undo", backspace: "undo", f: "filter", r: "unskip" });
if (classes.length <= 10) {
  const areDigits = classes.every((name) => /^\d$/.test(name));
  // Where only some classes are digits, the key 1 for the class 2 would invite slips.
  const listed = areDigits || !classes.some((name) => /^\d$/.test(name)) ? classes : [];
  listed.forEach((name, position) => {
    const digit = areDigits ? name : String((position + 1) % 10);
    const button = element("button", element("kbd", digit), areDigits ? "" : ` ${name}`);
    $("digits").append(Object.assign(button, { id: (keys[digit] = `class-${digit}`), onclick: () => answer(name) }));
  });
}

document.addEventListener("keydown", (event) => {
  const id = keys[event.key.toLowerCase()];
  if (!id || event.target.closest("dialog[open]") || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  document.activeElement.blur(); // or the space bar would also press the button that was last clicked
  // A held key, or one pressed before the next row is shown, would answer a row unseen.
  if (!event.repeat && !busy) $(id).click();
});

send("next");
