// The controls for a row that has a number. The server reads what is typed, and refuses what is no number.
import { $, element, percent } from "./views.js";

// As `classEditor`.
export function numberEditor(_, answer) {
  let item = null;
  const field = element("input", { id: "value", inputMode: "decimal", autocomplete: "off", placeholder: "The right value", ariaLabel: "The right value" });
  const save = element("button", { id: "save", onclick: () => field.value.trim() && answer(field.value.trim()) }, element("kbd", {}, "Enter"), " Save");
  const range = element("span", { id: "interval", className: "soft" });
  $("digits").replaceChildren(field, save, range);
  $("choose").hidden = $("filter").hidden = true;
  $("keep").onclick = () => answer(item.given);
  $("take").onclick = () => answer(item.suggested);

  // While the field has the focus, keys are text and no commands.
  field.onkeydown = (event) => {
    event.stopPropagation();
    if (event.key === "Enter" && !event.repeat) save.click();
    if (event.key === "Escape") field.blur();
  };
  document.addEventListener("keydown", (event) => {
    if (/^[\d.,-]$/.test(event.key) && !event.ctrlKey && !event.metaKey && !event.altKey && !field.disabled) field.focus();
  });

  return {
    button: (key) => $({ k: "keep", s: "take" }[key]),

    show(reply) {
      item = reply.item;
      field.value = "";
      field.blur();
      $("question").textContent = !item ? "" : item.given ? `Is ${item.given} right?` : "Which value does it have?";
      $("given").textContent = item?.given ?? "no label";
      $("suggested").textContent = item?.suggested ?? "none";
      $("given-chance").textContent = item?.given && item.suggested ? percent(1 - item.p_wrong) : "";
      $("suggested-chance").textContent = item?.suggested ? "an estimate" : "";
      range.textContent = item?.suggested ? `Nine in ten similar rows lie from ${item.interval.join(" to ")}.` : "";
      for (const each of $("editor").querySelectorAll("button, input")) each.disabled = !item || item.is_missing;
      $("keep").disabled ||= !item.given;
      $("take").disabled ||= !item.suggested;
    },
  };
}
