// Markdown that the server rendered. The browser never parses it: it is rebuilt from a list of plain tags.

import { h } from "./dom.js";

const TAGS = new Set("p ul ol li strong em s code pre blockquote table thead tbody tr th td br hr".split(" "));
const ESCAPES = { "&lt;": "<", "&gt;": ">", "&quot;": '"', "&amp;": "&" };
const UNVERIFIED = "[unverified]";

/** `cited` makes the empty element of a cited value, from its number. */
export function prose(html, cited) {
  const open = [h("div.prose")];
  for (const [, closing, name, attributes, text] of html.matchAll(/<(\/?)(\w+)([^>]*)>|([^<]+)/g)) {
    if (text) open.at(-1).append(...marked(text.replace(/&(lt|gt|quot|amp);/g, (entity) => ESCAPES[entity])));
    else if (closing) open.pop();
    else {
      const tag = TAGS.has(name) ? name : /^h\d$/.test(name) ? "h3" : "span";
      const number = attributes.match(/(?:start|value)="(\d+)"/)?.[1];
      const element = open.at(-1).appendChild(name === "data" ? cited(number) : h(tag, { start: number }));
      if (tag !== "br" && tag !== "hr") open.push(element);
    }
  }
  return open[0];
}

export function marked(text) {
  const mark = () => h("mark", { title: "The model wrote this figure. It was not taken from a result." }, UNVERIFIED);
  return text.split(UNVERIFIED).flatMap((piece, index) => (index ? [mark(), piece] : [piece]));
}
