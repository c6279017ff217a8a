// From the server's replies to elements. The user's data reaches the page only as text nodes.
export const $ = (id) => document.getElementById(id);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (chance) => (chance > 0.99 ? "over 99%" : chance < 0.01 ? "under 1%" : `${Math.round(100 * chance)}%`);
const EVIDENCE = 4; // columns that come first
const ALWAYS_WHOLE = 8; // columns, of a table that is never cut short

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// `whole` is whether all columns are shown, which `toggle` changes.
export function rowView(item, whole, toggle) {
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
    const vote = ([label, who]) => element("span", {}, element("b", {}, label), element("span", { className: "soft" }, `: ${who}`));
    parts.splice(picture ? 1 : parts.length, 0, element("p", { id: "votes", className: "small" }, ...votes.map(vote)));
  }
  return cells.length ? [...parts, columnsView(item, whole, toggle)] : parts;
}

// The cells come with the strongest evidence first. The others go back to the data's order, where the eye finds them.
function columnsView({ cells, given, suggested, has_evidence }, whole, toggle) {
  const roles = Object.entries({ given, suggested: suggested !== given && suggested });
  const compared = roles.filter(([role, name]) => name && cells.some((cell) => cell[role]));
  const line = (cell) => {
    const values = [cell.value, ...compared.map(([role]) => cell[role])];
    return element("tr", {}, element("th", {}, cell.name), ...values.map((text) => element("td", {}, text || "–")));
  };
  const title = (...parts) => element("tr", { className: "title" }, element("th", { colSpan: 4 }, ...parts));
  const head = [has_evidence ? "Behind the flag" : "Stands out", "This row", ...compared.map(([, name]) => `Typical ${name}`)].map((text) => element("th", {}, text));
  const lines = [element("tr", { className: "title" }, ...head), ...cells.slice(0, EVIDENCE).map(line)];
  const rest = cells.slice(EVIDENCE).sort((a, b) => a.place - b.place);
  const canCut = cells.length > ALWAYS_WHOLE;
  const name = whole ? "Hide the other columns" : `All ${cells.length} columns`;
  if (rest.length) lines.push(title(canCut ? element("button", { id: "all-columns", onclick: toggle }, name) : "The other columns"));
  return element("table", { className: "cells" }, ...lines, ...(whole || !canCut ? rest.map(line) : []));
}

export function showProgress({ checked, own, drawn, goal, advice, figures, verdict, refit, refit_advice }, sample) {
  const isDrawing = drawn < sample;
  const isDone = !isDrawing && checked >= goal;
  $("goal").textContent = isDrawing ? `${drawn} of ${sample} random rows checked` : isDone ? `${checked} checked` : `${checked} of ${goal} checked`;
  Object.assign($("progress"), isDrawing ? { max: sample, value: drawn } : { max: Math.max(goal, 1), value: checked });
  $("advice").textContent = isDrawing ? "Random rows come first. Skip one only if you cannot decide." : advice;
  $("figures").replaceChildren(...figures.map((text) => element("li", {}, text)));
  $("verdict").className = `panel ${verdict.name}`;
  $("headline").textContent = verdict.headline;
  $("details").replaceChildren(...verdict.details.map((text) => element("p", {}, text)));
  $("verify").hidden = isDrawing || verdict.name === "verified";
  $("finish").classList.toggle("due", isDone);
  $("refit-advice").textContent = refit_advice;
  if (!refit) return;
  $("refit").disabled = refit.running || !(checked || own);
  $("refitting").textContent = refit.message;
}

export function listedView({ row, about }, summary, onclick) {
  const properties = { value: row, title: about, onclick };
  return element("button", properties, `Row ${row}: `, element("b", {}, summary), " ", element("span", { className: "soft" }, about));
}
