// Buttons, fields and forms. While an action is under way its control is busy, and its failure is shown.

import { belowPage } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { icon } from "./icons.js";
import { notice } from "./states.js";
import { hideProblem, toast } from "./toast.js";

let fieldCount = 0;

/** `look` is primary, quiet, danger or plain. Other settings become attributes. */
export function button(label, action, { look = "plain", symbol, ...attributes } = {}) {
  const onclick = () => whileBusy(element, action, (error) => toast(error.message, { isError: true }));
  const element = h(`button.${look}`, { type: "button", onclick, ...attributes }, symbol && icon(symbol), label);
  return element;
}

export const iconButton = (symbol, label, action, attributes) =>
  button(null, action, { look: "quiet.square", symbol, "aria-label": label, title: label, ...attributes });

export const submit = (label, look = "primary") => h(`button.${look}`, { type: "submit" }, label);
export const download = (label, href, look = "plain") =>
  h(`a.button.${look}`, { href, download: true }, icon("download"), label);
export const newTab = (label, href, look = "external") =>
  h(`a.${look}`, { href: belowPage(href), target: "_blank" }, label, icon("external"));

/** `action` gets the form's values by name. */
export function form(selector, action, ...children) {
  const problem = h("div.problem");
  const element = h(selector, children, problem);
  element.addEventListener("input", () => fill(problem));
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    fill(problem);
    const values = Object.fromEntries(new FormData(element));
    whileBusy(
      event.submitter ?? element,
      () => action(values),
      (error) => fill(problem, notice("bad", error.message)),
    );
  });
  return element;
}

export function field(label, control, hint) {
  control.id = `field-${++fieldCount}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  const help = hint && h("small", { id: `${control.id}-hint` }, hint);
  return h("div.field", h("label", { for: control.id }, label), control, help);
}

export const checkbox = (label, attributes) => h("label.check", h("input", { type: "checkbox", ...attributes }), label);

/** Each choice is a text, or a value and its text. */
export function select(choices, chosen, attributes = {}) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  return h(
    "select",
    attributes,
    pairs.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );
}

/** Resolves to the file that the user picks on their own computer, or to undefined. */
export function pickLocalFile(accept) {
  return new Promise((resolve) => {
    const done = (event) => resolve(event.target.files[0]);
    h("input", { type: "file", accept, onchange: done, oncancel: done }).click();
  });
}

async function whileBusy(element, action, onError) {
  if (element.hasAttribute("aria-busy")) return;
  hideProblem();
  element.setAttribute("aria-busy", "true");
  try {
    await action();
  } catch (error) {
    onError(error);
  } finally {
    element.removeAttribute("aria-busy");
  }
}
