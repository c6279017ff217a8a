// The server holds the answers, the skips and the queue. A tab knows only its filter and what it can undo.
import { closePicker, isPicking, pick } from "./picker.js";
import { $, answerView, counted, element, rowView, showProgress } from "./views.js";

const { classes, identity } = JSON.parse($("setup").textContent);
const MOST_UNDOS = 1000;
const MORE_ANSWERS = 100;
const POLL = { learning: 300, idle: 2000 }; // milliseconds

// The id is in storage only between one page and its reload, so a duplicated tab gets its own.
const tab = { done: [], only: null, ...JSON.parse(sessionStorage.getItem(identity)) };
const id = tab.id ?? String(Math.random());
const remember = (id) => sessionStorage.setItem(identity, JSON.stringify({ ...tab, id }));
addEventListener("pagehide", () => remember(id));
remember();

let item = null;
let suspects = [];
let busy = false;
let unconfirmed = null; // an answer whose reply was lost
let version, listed, timer;
let most = MORE_ANSWERS;

const say = (text) => ($("last").textContent = text);
const complain = (text) => Object.assign($("error"), { hidden: !text, textContent: text ?? "" });

async function post(action, body) {
  const response = await fetch(action, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ identity, tab: id, only: tab.only, ...body }),
  });
  return response.json().catch((error) => {
    if (response.ok) throw error;
    return { error: `The server failed (${response.status}); see its terminal, and reload the page.` };
  });
}

// One request at a time. It resolves to the reply, or to null if none came.
async function send(action, body = {}, then = () => {}) {
  if (busy) return {};
  $("busy").textContent = ["answer", "skip", "undo"].includes(action) ? "Saving…" : "Loading…";
  document.querySelector("main").ariaBusy = busy = true;
  const reply = await post(action, body).catch(() => null);
  complain(reply ? reply.error : "The server does not answer; start it again. Earlier answers are safe.");
  if (reply && !reply.error) {
    then(reply);
    show(reply);
    remember();
  }
  document.querySelector("main").ariaBusy = busy = false;
  pollIn(POLL.learning / 2);
  return reply;
}

const open = ({ row, sampled }, then) => send("row", { row, sampled }, then);
const did = (step) => (tab.done = [...tab.done, step].slice(-MOST_UNDOS));

async function answer(label) {
  if (!item || item.is_missing || label === null) return;
  const { row, key, sampled, given, answer: seen } = item;
  const body = { row, key, sampled, label };
  const reply = await send("answer", { ...body, seen }, ({ previous }) => {
    did({ ...body, previous: unconfirmed?.row === row ? seen : previous });
    unconfirmed = null;
    say(`Row ${row}: ${label === given ? "kept" : "changed to"} ${label}.`);
  });
  if (reply?.clash) await open(body, () => complain(reply.error));
  if (reply) return;
  unconfirmed = { ...body, previous: seen };
  complain(`No reply came for row ${row}, so it may or may not be saved. The page will say which once the server is back.`);
}

async function confirm() {
  const lost = unconfirmed;
  const { item: now } = await post("row", { row: lost.row });
  if (!now || unconfirmed !== lost || busy) return;
  unconfirmed = null;
  if (now.answer !== lost.label) return complain(`Row ${lost.row} was not saved; answer it again.`);
  did(lost);
  await send("next", {}, () => say(`Row ${lost.row} was saved, as ${lost.label}.`));
}

function skip() {
  if (item.answer) return send("next");
  const { row, sampled } = item;
  send("skip", { row }, () => {
    did({ row, sampled });
    say(`Row ${row}: skipped.`);
  });
}

function undo() {
  const last = tab.done.at(-1);
  send(last.key ? "undo" : "unskip", last, ({ undone = true }) => {
    tab.done.pop();
    say(`Row ${last.row}: ${undone ? "undone" : "changed elsewhere since, so it stays as it is"}.`);
  });
}

function filter() {
  const total = suspects.reduce((sum, count) => sum + count, 0);
  const picked = (position) => {
    const only = position ? position - 1 : null;
    send("next", { only }, () => (tab.only = only));
  };
  pick("Show rows labelled", ["All classes", ...classes], picked, [total, ...suspects].map((n) => counted(n, "suspect")));
}

function show(reply) {
  item = reply.item;
  const canAnswer = item && !item.is_missing;
  const answered = item?.answer && `answered ${item.answer}; choose again to change that`;
  $("about").textContent = item ? [`Row ${item.row}`, item.id, answered].filter(Boolean).join(" · ") : "";
  $("inputs").replaceChildren(...(item ? rowView(item) : [element("p", {}, "No rows are left here.")]));
  $("inputs").scrollTop = 0;
  $("given").textContent = item?.given ?? "–";
  $("suggested").textContent = item?.suggested ?? "–";
  $("keep").hidden = item && !item.given;
  $("take").hidden = !item?.suggested || item.suggested === item.given;
  for (const button of [$("keep"), $("take"), $("choose"), ...$("digits").children]) button.disabled = !canAnswer;
  $("skip").disabled = !item;
  $("undo").disabled = !tab.done.length;
  $("forward").disabled = !item?.answer;
  $("only").textContent = classes[tab.only] ?? "all classes";
  showTally(reply);
}

function showTally({ checked, changed, put_aside, suspects: counts }) {
  suspects = counts;
  $("tally").textContent = `${checked} checked · ${changed} changed`;
  $("back").disabled = !checked;
  $("unskip").hidden = !put_aside;
  $("aside").textContent = counted(put_aside, "skipped row");
  const [name, left] = [classes[tab.only], suspects[tab.only]];
  $("suspects").hidden = tab.only === null;
  $("suspects").textContent = left
    ? `${counted(left, "suspect")} left among the rows labelled ${name}. Under a filter, no row is drawn at random.`
    : `No suspects are left among the rows labelled ${name}; the others look right.`;
  for (const button of $("answers").children) button.ariaCurrent = button.value === String(item?.row);
}

function showAnswers({ answers, checked }) {
  if (listed === JSON.stringify(answers)) return;
  listed = JSON.stringify(answers);
  const older = () => {
    most += MORE_ANSWERS;
    pollIn(0);
  };
  $("answers").replaceChildren(...answers.map((each) => answerView(each, () => (closePicker(), open(each)))));
  if (answers.length < checked) $("answers").append(element("button", { onclick: older }, "Show older answers"));
}

function pollIn(delay) {
  clearTimeout(timer);
  timer = setTimeout(poll, delay);
}

// It also tells the server that this tab is still open, and holds its row.
async function poll(action = "overview") {
  const started = timer;
  const reply = await post(action, { most }).catch(() => null);
  if (started !== timer) return; // a later reply is on its way
  pollIn(reply?.learning || reply?.refit?.running ? POLL.learning : POLL.idle);
  if (!reply || busy) return;
  if (reply.error) return complain(reply.error);
  showProgress(reply);
  showAnswers(reply);
  showTally(reply);
  if (unconfirmed) return confirm().catch(() => {});
  const isRefitted = version && version !== reply.version;
  version = reply.version;
  if (isRefitted) await open(item ?? {}, () => say("The suggestions are now those of the new fit."));
}

const actions = {
  keep: () => answer(item.given),
  take: () => answer(item.suggested),
  choose: () => pick("Which class is it?", classes, (position) => answer(classes[position])),
  skip,
  undo,
  back: () => send("row", { row: item?.row, step: -1 }),
  forward: () => send("row", { row: item.row, step: 1 }),
  filter,
  unskip: () => send("unskip", {}, () => (tab.done = tab.done.filter((step) => step.key))),
  refit: () => poll("refit"),
};
for (const [name, action] of Object.entries(actions)) $(name)?.addEventListener("click", action);

const keys = { k: "keep", s: "take", c: "choose", " ": "skip", u: "undo", backspace: "undo" };
Object.assign(keys, { arrowleft: "back", arrowright: "forward", f: "filter", r: "unskip" });
if (classes.length <= 10) {
  const areDigits = classes.every((name) => /^\d$/.test(name));
  // Where only some classes are digits, the key 1 for the class 2 would invite slips.
  const keyed = areDigits || !classes.some((name) => /^\d$/.test(name)) ? classes : [];
  keyed.forEach((name, position) => {
    const digit = areDigits ? name : String((position + 1) % 10);
    const properties = { id: (keys[digit] = `class-${digit}`), onclick: () => answer(name) };
    $("digits").append(element("button", properties, element("kbd", {}, digit), areDigits ? "" : ` ${name}`));
  });
}

// The second click of a pair, a held key, or a key before the next row is shown would answer a row unseen.
function guard(event) {
  const button = event.target.closest("button");
  if (!button) return;
  if (event.detail) button.blur(); // or Space, to skip, would press it again
  if (event.detail > 1 || busy) event.stopPropagation();
  if (event.detail <= 1 && busy) say("That came while the page was busy, and was not used.");
}
document.addEventListener("click", guard, { capture: true });

document.addEventListener("keydown", (event) => {
  if (isPicking()) return event.key === "Escape" && closePicker();
  const name = keys[event.key.toLowerCase()];
  const pressesButton = [" ", "Enter"].includes(event.key) && event.target.closest("button");
  if (pressesButton && event.repeat) event.preventDefault();
  if (!name || pressesButton || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  // S takes the suggestion also where that is the given label, for which there is one button.
  const button = $(name === "take" && item?.suggested && item.suggested === item.given ? "keep" : name);
  if (!event.repeat && !button.hidden) button.click();
});

send("next");
