// A short message in a row of its own, so that it covers nothing. An error lasts until the user does something else.

import { fill, h } from "../lib/dom.js";
import { icon } from "./icons.js";

const SHOWN_MILLISECONDS = 10000;
const box = h("div.toast");
let timer;

export function toast(text, { isError = false, offer } = {}) {
  hideToast();
  const close = h("button.quiet.square", { "aria-label": "Close the message", onclick: hideToast }, icon("close"));
  box.classList.toggle("bad", isError);
  fill(box, h("p", { role: "alert" }, text), offer, close);
  const dialog = [...document.querySelectorAll("dialog[open]")].at(-1); // all else is inert under a dialog
  if (dialog) dialog.firstChild.after(box);
  else document.body.append(box);
  box.scrollIntoView({ block: "nearest" });
  if (!isError) timer = setTimeout(hideToast, SHOWN_MILLISECONDS);
}

export function hideToast() {
  clearTimeout(timer);
  box.remove();
}

/** Its cause may be gone: another action has begun, the screen has changed, or a run has ended. */
export function hideProblem() {
  if (box.classList.contains("bad")) hideToast();
}
