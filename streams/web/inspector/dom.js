// Builds the page. Every string becomes a text node, so markup in an event stays text.

const SHOWN_CHARACTERS = 4000;
const SHOWN_ITEMS = 40;

// What the reader has opened or closed, so that a live update leaves it so.
export const toggled = new Map();

export const $ = (id) => document.getElementById(id);

export function h(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const badge = (text, tone = text) => h("span", `badge ${tone}`, text);
export const code = (text) => h("code", null, text);
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const dotted = (...texts) => texts.filter(Boolean).join(" · ");

export function button(text, action) {
  const element = h("button", "more", text);
  element.addEventListener("click", action);
  return element;
}

export function link(className, place, ...children) {
  const element = h("a", className, children);
  element.href = `#${new URLSearchParams(place)}`;
  return element;
}

export function time(milliseconds) {
  const date = new Date(milliseconds ?? NaN);
  if (isNaN(date)) return "";
  return date.toLocaleString([], { dateStyle: "medium", timeStyle: "medium" }).replaceAll(" ", "\u00a0");
}

// `body` is called when it first opens, and may be async.
export function disclosure(key, summary, body, openAtFirst = false) {
  const content = h("div", "disclosed");
  const element = h("details", null, h("summary", null, summary), content);
  let loaded = false;
  const load = () => {
    if (loaded || !element.open) return;
    loaded = true;
    const made = body();
    if (!(made instanceof Promise)) return void fill(content, made);
    made.then(
      (children) => fill(content, children),
      (error) => fill(content, h("p", "quiet", error.message)),
    );
  };
  element.open = toggled.get(key) ?? openAtFirst;
  element.firstChild.addEventListener("click", () => toggled.set(key, !element.open));
  element.addEventListener("toggle", load);
  load();
  return element;
}

export function longText(key, text, className = "text") {
  const element = h("div", className);
  const show = () => {
    if (text.length <= SHOWN_CHARACTERS || toggled.get(key)) return fill(element, text);
    const all = button(`Show all ${count(text.length, "character")}`, () => toggled.set(key, true) && show());
    return fill(element, text.slice(0, SHOWN_CHARACTERS), "… ", all);
  };
  return show();
}

// The first few of a long list, or with `fromEnd` the last few, and a button for more.
export function some(key, items, render, noun, fromEnd = false) {
  const element = h("div", "some");
  const show = () => {
    const shown = toggled.get(key) ?? SHOWN_ITEMS;
    const hidden = Math.max(items.length - shown, 0);
    const more = hidden > 0 && button(`${count(hidden, noun)} more`, () => toggled.set(key, shown * 3) && show());
    return fromEnd
      ? fill(element, more, items.slice(hidden).map(render))
      : fill(element, items.slice(0, shown).map(render), more);
  };
  return show();
}
