// Every element of the page is made here. A string child is always a text node, so no text becomes markup.

const SVG = "http://www.w3.org/2000/svg";
const FOCUSABLE = "a[href], button, input, select, textarea, summary, [tabindex]";
const TYPED = "input:not([type]), input:is([type=search], [type=number]), textarea";
const holders = new WeakMap();

/** `h("p.note", {title: "…"}, "text", [more])`. Children that are null, undefined, false or "" are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, rest);
}

export function svg(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS(SVG, tag), classes, rest);
}

/**
 * Replace what is inside. If that held the focus, the control of the same name gets it. Until there is one, as while
 * content is loading, the container holds the focus for it.
 */
export function fill(container, ...children) {
  const focused = document.activeElement;
  const isLost = container !== focused && container.contains(focused);
  const heldFor = focused?.contains(container) || isLost ? holders.get(focused) : undefined;
  const wanted = heldFor ?? (isLost && nameOf(focused));
  container.replaceChildren(...nodes(children));
  const twin =
    wanted && [...container.querySelectorAll(FOCUSABLE)].find((one) => !one.disabled && nameOf(one) === wanted);
  if (twin) twin.focus({ preventScroll: true });
  else if (isLost) holdFocus(container, wanted);
  return container;
}

/** As `fill`, for the same content drawn afresh: typed text, open folds and the scrolling of tables stay. */
export function refill(container, ...children) {
  const all = (selector) => [...container.querySelectorAll(selector)];
  const typed = new Map(all(TYPED).map((one) => [nameOf(one), one]));
  const open = new Set(all("details[open] > summary").map(nameOf));
  const scrolled = new Map(all(".grid").map((one) => [nameOf(one), one.scrollLeft]));
  fill(container, children);
  for (const input of all(TYPED)) {
    const old = typed.get(nameOf(input));
    if (old && old.value !== old.defaultValue) input.value = old.value;
    if (old?.selectionStart != null) input.setSelectionRange(old.selectionStart, old.selectionEnd);
  }
  for (const title of all("details > summary")) title.parentNode.open ||= open.has(nameOf(title));
  for (const grid of all(".grid")) grid.scrollLeft = scrolled.get(nameOf(grid)) ?? 0;
  return container;
}

function holdFocus(container, name) {
  container.tabIndex = -1;
  container.focus({ preventScroll: true });
  holders.set(container, name);
  container.addEventListener("blur", () => holders.delete(container), { once: true });
}

function build(element, classes, rest) {
  element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("aria-") && typeof value === "boolean") element.setAttribute(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(rest));
  return element;
}

function nodes(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
}

function nameOf(element) {
  return `${element.tagName} ${element.getAttribute("aria-label") ?? (element.name || element.textContent)}`;
}
