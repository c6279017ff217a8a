// The controls for a row that has one class. The rest of the page knows an answer only as a text.
import { pick } from "./picker.js";
import { $, element, percent } from "./views.js";

const MOST_WITH_DIGITS = 10;

// `answer(label, more)` saves one, and resolves to the server's reply. Returns `show`, and `button`, which finds a key's.
export function classEditor(fitted, answer) {
  let item = null;
  let classes = [];
  const keys = { k: "keep", s: "take", c: "choose" };
  const choice = (name) => ({ name, action: () => answer(name) });

  // The server refuses a name that is no class until it is confirmed, and says which classes it resembles.
  async function offerNew(name) {
    const reply = await answer(name);
    if (!reply?.similar) return;
    const meant = reply.similar.map((each) => ({ ...choice(each), name: `No, it is ${each}` }));
    const add = { name: `Yes, add ${name}`, action: () => answer(name, { is_new: true }) };
    pick(`No class is called “${name}”. Add it?`, [...meant, add]);
  }

  function showDigits() {
    const areDigits = classes.every((name) => /^\d$/.test(name));
    // Where only some classes are digits, the key 1 for the class 2 would invite slips.
    const isClear = areDigits || !classes.some((name) => /^\d$/.test(name));
    const keyed = isClear && fitted.length <= MOST_WITH_DIGITS ? classes.slice(0, MOST_WITH_DIGITS) : [];
    const button = (name, position) => {
      const digit = areDigits ? name : String((position + 1) % 10);
      const properties = { id: (keys[digit] = `class-${digit}`), onclick: () => answer(name) };
      return element("button", properties, element("kbd", {}, digit), areDigits ? "" : ` ${name}`);
    };
    $("digits").replaceChildren(...keyed.map(button));
  }

  $("keep").onclick = () => answer(item.given);
  $("take").onclick = () => answer(item.suggested);
  $("choose").onclick = () => {
    const otherwise = (name) => ({ name: `New class “${name}”…`, action: () => offerNew(name) });
    pick("Which class is it? Type a new name to add one.", classes.map(choice), otherwise);
  };

  return {
    // S takes the suggestion also where that is the given label.
    button: (key) => $(key === "s" && item?.suggested && item.suggested === item.given ? "keep" : keys[key]),

    show(reply) {
      item = reply.item;
      const now = [...fitted, ...reply.added];
      if (JSON.stringify(now) !== JSON.stringify(classes)) {
        classes = now;
        showDigits();
      }
      const differs = item?.suggested && item.suggested !== item.given;
      $("question").textContent = !item ? "" : item.given ? `Is this ${item.given}?` : "Which class is this?";
      $("given").textContent = item?.given ?? "no label";
      $("suggested").textContent = differs ? item.suggested : item?.suggested ? "the same" : "none";
      $("suggested").className = differs ? "suggested" : "given";
      $("given-chance").textContent = item?.given && item.suggested ? percent(1 - item.p_wrong) : "";
      $("suggested-chance").textContent = differs ? percent(item.p_suggested) : "";
      for (const button of $("editor").querySelectorAll("button")) button.disabled = !item || item.is_missing;
      $("keep").disabled ||= !item.given;
      $("take").disabled ||= !differs;
    },
  };
}
