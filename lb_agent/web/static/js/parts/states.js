// Loading, empty and failed, and the small pieces that every view is built of.

import { fill, h, refill } from "../lib/dom.js";
import { icon } from "./icons.js";

/** `tone` is good, warn, bad, info or neutral. */
export const badge = (tone, text) => h(`span.badge.${tone}`, text);
export const notice = (tone, ...content) => h(`div.notice.${tone}`, { role: tone === "bad" && "alert" }, content);
export const waiting = (text) => h("p.waiting", { role: "status" }, h("span.spinner"), text);
export const bullets = (items) =>
  items.length > 0 &&
  h(
    "ul",
    items.map((item) => h("li", item)),
  );
export const row = (...content) => h("div.row", content);
export const fold = (title, ...content) => h("details", h("summary", title), content);
export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.map(([term, value]) => h("div", h("dt", term), h("dd", value))),
  );

export const card = (title, aside, ...content) =>
  h("section.card", { "aria-label": title }, h("header", h("h2", title), aside), content);

export const empty = (symbol, title, text, ...actions) =>
  h("div.empty", icon(symbol), h("h2", title), h("p", text), actions.length > 0 && row(actions));

export const page = (title, lead, ...content) =>
  h("div.scroller", h("div.sheet", h("header.intro", h("h1", title), h("p", lead)), content));

/**
 * An element that holds what `draw` resolves to, or its failure. `draw` gets `reload`, which keeps the old content
 * in view until the new is ready, and then what was typed into it. Of two loads, the later wins.
 */
export function loaded(draw, { text = "Loading", selector = "div.stack" } = {}) {
  const element = h(selector, waiting(`${text}…`));
  let loads = 0;
  const load = async (put) => {
    const own = ++loads;
    element.setAttribute("aria-busy", "true");
    const content = await draw(element.reload).catch((error) =>
      notice("bad", h("p", error.message), h("button.plain", { type: "button", onclick: element.reload }, "Try again")),
    );
    if (own === loads) put(element, content).removeAttribute("aria-busy");
  };
  element.reload = () => load(refill);
  element.replace = () => load(fill); // for other content, which inherits nothing
  element.ready = element.reload();
  return element;
}

/** A fold whose content is drawn when it is first opened. */
export function lazyFold(title, draw) {
  const element = fold(title);
  element.addEventListener("toggle", () => element.append(draw()), { once: true });
  return element;
}
