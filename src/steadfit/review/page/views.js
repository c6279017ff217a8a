// From the server's replies to elements. The user's data reaches the page only as text nodes.
export const $ = (id) => document.getElementById(id);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const STRONGEST = 4; // columns for each class, of a wide table

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function rowView(item) {
  const { row, picture, texts, cells, votes } = item;
  if (item.is_missing) {
    const advice = "This row's image cannot be read: it may have been moved. Put it back and reload, or skip the row.";
    return [element("p", { className: "missing" }, advice)];
  }
  const parts = picture ? [element("img", { src: picture, alt: `Row ${row}` })] : [];
  for (const [name, text] of texts) {
    const title = texts.length > 1 ? element("span", { className: "soft" }, `${name}: `) : "";
    parts.push(element("p", { className: "text", dir: "auto" }, title, text || "(no text)"));
  }
  if (votes.length) {
    const vote = ([label, who]) => element("span", {}, element("b", {}, label), element("span", { className: "soft" }, ` ${who}`));
    parts.splice(picture ? 1 : parts.length, 0, element("p", { id: "votes", className: "small" }, "Votes:", ...votes.map(vote)));
  }
  return cells.length ? [...parts, columnsView(item, cells.length <= 3 * STRONGEST)] : parts;
}

// The cells come in order, from those that speak most for the suggestion to those that speak most for the given label.
function columnsView(item, whole) {
  const { cells, given, suggested } = item;
  const compared = Object.entries({ given, suggested: suggested !== given && suggested }).filter(([, name]) => name);
  const line = (cell) => {
    const values = [cell.value, ...compared.map(([role]) => cell[role])];
    return element("tr", {}, element("th", {}, cell.name), ...values.map((text) => element("td", {}, text || "–")));
  };
  const group = (name, some) => [element("tr", {}, element("th", { colSpan: 4 }, `Most like ${name}`)), ...some.map(line)];
  const lines =
    whole || compared.length < 2
      ? cells.slice(0, whole ? undefined : 2 * STRONGEST).map(line)
      : [...group(given, cells.slice(-STRONGEST).reverse()), ...group(suggested, cells.slice(0, STRONGEST))];
  const head = ["", "This row", ...compared.map(([, name]) => `Typical ${name}`)].map((text) => element("th", {}, text));
  const view = element("table", { className: "cells" }, element("tr", {}, ...head), ...lines);
  const onclick = () => view.replaceWith(columnsView(item, true));
  if (!whole) head[0].append(element("button", { id: "all-columns", onclick }, `All ${cells.length} columns`));
  return view;
}

export function showProgress({ checked, goal, advice, figures, refit }) {
  $("goal").textContent = checked < goal ? `${checked} of ${goal} checked` : `${checked} checked`;
  Object.assign($("progress"), { max: Math.max(goal, 1), value: checked });
  $("advice").textContent = advice;
  $("figures").replaceChildren(...figures.map((text) => element("li", {}, text)));
  if (!refit) return;
  $("refit").disabled = refit.running || !checked;
  $("refitting").textContent = refit.message;
}

export function answerView({ row, given, label, about }, onclick) {
  const change = label === given ? `kept ${label}` : `${given ?? "no label"} → ${label}`;
  const properties = { value: row, title: about, onclick };
  return element("button", properties, `Row ${row}: `, element("b", {}, change), " ", element("span", { className: "soft" }, about));
}
