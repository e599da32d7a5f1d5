// Elements, controls, keys and downloads. Text always goes in as text, never as markup.

export const $ = (selector) => document.querySelector(selector);
export const clamp = (value, least, most) => Math.min(most, Math.max(least, value));
export const pageData = () => JSON.parse($("#data").textContent);

/** A number for the eye, with a true minus sign and never a negative zero. */
export function fixed(value, digits = 0) {
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay: "negative" };
  return value.toLocaleString("en", options).replace("-", "−");
}

export function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

export function addButton(parent, textContent, onclick, title = "") {
  return add(parent, "button", { type: "button", textContent, onclick, title });
}

/** An input or a list, inside its label. */
export function addField(parent, textContent, tag, properties) {
  const label = add(parent, "label", { className: "field" });
  add(label, "span", { textContent });
  return add(label, tag, properties);
}

/** A list of `[value, text]` options, inside its label. */
export function addSelect(parent, label, options, choose) {
  const select = addField(parent, label, "select", {
    ariaLabel: label,
    onchange: () => choose(select.value),
  });
  for (const [value, textContent] of options) add(select, "option", { value, textContent });
  return select;
}

/** A row of `[value, text, title]` buttons, of which at most one is pressed. */
export class Choice {
  constructor(parent, ariaLabel, options, choose) {
    this.element = add(parent, "div", { className: "choice", role: "group", ariaLabel });
    this.buttons = new Map(
      options.map(([value, text, title]) => [
        value,
        addButton(this.element, text, () => choose(value), title),
      ]),
    );
  }

  mark(chosen) {
    for (const [value, button] of this.buttons) button.ariaPressed = value === chosen;
  }
}

export function download(name, blob) {
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name }).click();
}

/** Send keys to `act`, which says whether it used them. Typing, and the browser's shortcuts, are left alone. */
export function onKey(act) {
  let byPointer = false;
  addEventListener("pointerdown", () => (byPointer = true), true);
  // Otherwise the arrows would go on changing a list or a slider that was set with the mouse.
  addEventListener(
    "change",
    ({ target }) => byPointer && target.matches("select, [type=range]") && target.blur(),
  );
  addEventListener("keydown", (event) => {
    const { target, key } = event;
    const moves = /^(Arrow|Page|Home|End)/.test(key);
    byPointer = false;
    if (target.matches("textarea, [type=text], [type=number]")) {
      if (key === "Escape" || (key === "Enter" && !target.form && !event.shiftKey)) target.blur();
      return;
    }
    if (event.altKey || $("dialog[open]") || (moves && target.matches("select, [type=range]"))) return;
    if ([" ", "Enter"].includes(key) && target.matches("button, a, summary, select, input")) return;
    const prefix = event.ctrlKey || event.metaKey ? "Ctrl+" : event.shiftKey && moves ? "Shift+" : "";
    if (act(prefix + (key.length === 1 ? key.toLowerCase() : key), event)) event.preventDefault();
  });
}

/** Run `actions[key]` if there is one, and say whether there was. */
export function runKey(actions, key) {
  if (actions[key]) actions[key]();
  return Boolean(actions[key]);
}
