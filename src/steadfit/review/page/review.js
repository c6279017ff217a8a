// The server holds the answers, the skips and the queue. A tab knows only its own choices, and what it can undo.
import { classEditor } from "./class_editor.js";
import { numberEditor } from "./number_editor.js";
import { closePicker, isPicking, pick } from "./picker.js";
import { tagEditor } from "./tag_editor.js";
import { $, counted, element, listedView, rowView, showProgress } from "./views.js";

const { classes, identity, edition, drop, sample, verifying, target } = JSON.parse($("setup").textContent);
const MOST_UNDOS = 1000;
const MORE_ANSWERS = 100;
const POLL = { learning: 300, idle: 2000 }; // milliseconds
const NO_SERVER = "The server does not answer; start it again. Earlier answers are safe.";

// The id is in storage only between one page and its reload, so a duplicated tab gets its own.
const store = identity + edition;
const tab = { done: [], only: null, whole: true, sample: 0, ...JSON.parse(sessionStorage.getItem(store)) };
tab.sample = Math.max(tab.sample, sample);
const id = tab.id ?? String(Math.random());
delete tab.id;
const remember = (id) => sessionStorage.setItem(store, JSON.stringify({ ...tab, id }));
addEventListener("pagehide", () => remember(id));
remember();

let item = null;
let suspects = [];
let allSuspects = 0;
let busy = false;
let unconfirmed = null; // an answer whose reply was lost
let version, listed, timer;
let most = MORE_ANSWERS;

const say = (text) => ($("last").textContent = text);
const complain = (text) => Object.assign($("error"), { hidden: !text, textContent: text ?? "" });
const editor = { class: classEditor, tags: tagEditor, number: numberEditor }[target](classes, answer, drop);
const text = editor.text ?? ((label) => label);
const change = (given, label) => (label === drop ? "dropped" : label === given ? `kept ${text(label)}` : `${given ? text(given) : "no label"} → ${text(label)}`);
const everything = target === "tags" ? "tags" : "classes";

async function post(action, body) {
  const response = await fetch(action, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ identity, tab: id, only: tab.only, sample: tab.sample, ...body }),
  });
  const reply = await response.json().catch((error) => {
    if (response.ok) throw error;
    return { error: `The server failed (${response.status}); see its terminal, and reload the page.` };
  });
  if (reply.edition && reply.edition !== edition) location.reload(); // a refit has changed the classes
  return reply;
}

// One request at a time. It resolves to the reply, or to null if none came.
async function send(action, body = {}, then = () => {}) {
  if (busy) return {};
  $("busy").textContent = ["answer", "skip", "undo"].includes(action) ? "Saving…" : "Loading…";
  document.querySelector("main").ariaBusy = busy = true;
  const reply = await post(action, body).catch(() => null);
  complain(reply ? !reply.similar && reply.error : NO_SERVER);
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

async function answer(label, more = {}) {
  if (!item || item.is_missing || label === null) return null;
  const { row, key, sampled, settles, in_conflict, given, answer: seen } = item;
  const body = { row, key, sampled, settles, label, ...more };
  const before = settles ? null : seen; // settling adds a line, and replaces none
  const reply = await send("answer", { ...body, seen, in_conflict }, ({ previous, label }) => {
    did({ ...body, label, previous: unconfirmed?.row === row ? before : previous });
    unconfirmed = null;
    say(`Row ${row}: ${change(given, label)}.`);
  });
  if (reply?.clash) await open(body, () => complain(reply.error));
  if (reply) return reply;
  unconfirmed = { ...body, previous: before };
  complain(`No reply came for row ${row}, so it may or may not be saved. The page will say which once the server is back.`);
  return null;
}

async function confirm() {
  const lost = unconfirmed;
  const { item: now } = await post("row", { row: lost.row, sampled: lost.sampled });
  if (!now || unconfirmed !== lost || busy) return;
  unconfirmed = null;
  if (now.answer !== lost.label || now.in_conflict && lost.settles) return complain(`Row ${lost.row} was not saved; answer it again.`);
  did(lost);
  await send("next", {}, () => say(`Row ${lost.row} was saved, as ${lost.label}.`));
}

function skip() {
  if (item.answer || item.settles) return send("next");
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

const choose = (choices) => send("next", choices, () => Object.assign(tab, choices));

function filter() {
  const choice = (name, only, count) => ({ name, note: counted(count, "suspect"), action: () => choose({ only }) });
  const all = choice(`All ${everything}`, null, allSuspects);
  pick("Show rows labelled", [all, ...classes.map((name, only) => choice(name, only, suspects[only]))]);
}

function showRow() {
  const toggle = () => {
    tab.whole = !tab.whole;
    remember();
    showRow();
  };
  $("inputs").replaceChildren(...(item ? rowView(item, tab.whole, toggle) : [element("p", {}, "No rows are left here.")]));
}

function show(reply) {
  item = reply.item;
  const canAnswer = item && !item.is_missing;
  $("about").textContent = item ? [`Row ${item.row}`, item.id].filter(Boolean).join(" · ") : "";
  $("why").textContent = item ? [item.why, item.reason].filter(Boolean).join(" ") : "";
  $("notes").textContent = item?.notes.join(" ") ?? "";
  showRow();
  $("inputs").scrollTop = $("evidence").scrollTop = 0;
  editor.show(reply);
  $("drop").disabled = !canAnswer;
  $("drop-all").hidden = !canAnswer || !item.copies;
  $("copies").textContent = counted(item?.copies ?? 0, "identical row");
  $("skip").disabled = !item;
  $("skipping").textContent = item?.answer || item?.settles ? "Go on" : "Skip";
  $("undo").disabled = !tab.done.length;
  $("forward").disabled = !item?.answer;
  $("only").textContent = classes[tab.only] ?? `all ${everything}`;
  showTally(reply);
}

function showTally({ checked, changed, dropped, own, put_aside, suspects: counts, all_suspects }) {
  [suspects, allSuspects] = [counts, all_suspects];
  $("tally").textContent = `${checked} checked · ${changed} changed${dropped ? ` · ${dropped} dropped` : ""}`;
  $("back").disabled = !own;
  $("unskip").hidden = !put_aside;
  $("aside").textContent = counted(put_aside, "skipped row");
  const [name, left] = [classes[tab.only], suspects[tab.only]];
  const said = left ? `${counted(left, "suspect")} left among the rows labelled ${name}.` : `Of the unchecked rows labelled ${name}, none is flagged.`;
  $("suspects").hidden = tab.only === null;
  $("suspects").textContent = `${said} Under a filter, no row is drawn at random, so a consistent mistake can go unseen.`;
  for (const button of document.querySelectorAll(".list button")) button.ariaCurrent = button.value === String(item?.row);
}

function showLists({ answers, conflicts, own }) {
  if (listed === JSON.stringify([answers, conflicts])) return;
  listed = JSON.stringify([answers, conflicts]);
  const line = (each, summary) => listedView(each, summary, () => {
    closePicker();
    open(each);
    document.querySelector("main").scrollIntoView({ block: "nearest" });
  });
  const older = () => {
    most += MORE_ANSWERS;
    pollIn(0);
  };
  const place = $("answers").scrollTop;
  $("answers").replaceChildren(...answers.map((each) => line(each, change(each.given, each.label))));
  if (answers.length < own) $("answers").append(element("button", { onclick: older }, "Show older answers"));
  $("answers").scrollTop = place;
  $("conflicts").replaceChildren(...conflicts.map((each) => line(each, each.answers)));
  $("disputed").hidden = !conflicts.length;
  $("open-conflicts").textContent = counted(conflicts.length, "conflict");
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
  if (busy) return;
  if (!reply) return unconfirmed || complain(NO_SERVER);
  if (reply.error) return complain(reply.error);
  if ($("error").textContent === NO_SERVER) complain(null);
  showProgress(reply, tab.only === null ? tab.sample : 0);
  showLists(reply);
  showTally(reply);
  if (unconfirmed) return confirm().catch(() => {});
  if (isPicking()) return;
  const isRenewed = version && version !== reply.version;
  version = reply.version;
  if (isRenewed) await open(item ?? {}, () => say("The RUN has a new model, and the suggestions are now its own."));
}

const actions = {
  drop: () => answer(drop),
  "drop-all": () => answer(drop, { with_copies: true }),
  skip,
  undo,
  back: () => send("row", { row: item?.row, step: -1 }),
  forward: () => send("row", { row: item.row, step: 1 }),
  filter,
  unskip: () => send("unskip", {}, () => (tab.done = tab.done.filter((step) => step.key))),
  verify: () => choose({ only: null, sample: verifying }),
  refit: () => poll("refit"),
};
for (const [name, action] of Object.entries(actions)) $(name)?.addEventListener("click", action);

const keys = { d: "drop", " ": "skip", u: "undo", backspace: "undo", arrowleft: "back", arrowright: "forward", f: "filter", r: "unskip" };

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
  const key = event.key.toLowerCase();
  const button = editor.button(key) ?? $(keys[key]);
  const pressesButton = [" ", "Enter"].includes(event.key) && event.target.closest("button, summary");
  if (pressesButton && event.repeat) event.preventDefault();
  if (!button || pressesButton || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (!event.repeat && !button.hidden) button.click();
});

send("next");
