// The list of studies, and the ways to everything else.

import { isActive, onActivity } from "../lib/activity.js";
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, moment } from "../lib/format.js";
import { link, route } from "../lib/route.js";
import { kept } from "../lib/storage.js";
import { button, iconButton, newTab } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { loaded } from "../parts/states.js";
import { studyLink, UNTITLED } from "../study/context.js";

const PLACES = [
  ["activity", "Activity", "activity"],
  ["skills", "Skills", "book"],
  ["models", "Models", "chip"],
  ["trash", "Trash", "trash"],
];
const THEMES = ["system", "light", "dark"];
const theme = kept("theme", THEMES[0], localStorage);

/** Its `refresh` follows the address, and the studies as they are now. */
export function sidebar() {
  let busy = [];
  const studies = loaded(async () => studyLinks(await get("/api/conversations"), busy), { selector: "nav.studies" });
  studies.ariaLabel = "Studies";
  const places = PLACES.map(([name, title, symbol]) => h("a", { href: link([name]) }, icon(symbol), title));
  const menu = iconButton("menu", "Menu", () => (menu.ariaExpanded = menu.ariaExpanded !== "true"), {
    "aria-expanded": false,
  });
  const element = h(
    "aside.sidebar",
    h("div.brand", h("a", { href: link([]) }, h("img", { src: "static/icon.svg", alt: "" }), "Plasmagraph"), menu),
    h("a.button.plain", { href: link([]) }, icon("plus"), "New study"),
    studies,
    h("nav", { "aria-label": "Tools" }, places, newTab("Dagster", "/dagster/runs", "leading"), themeButton()),
    h("small", "For research use, not diagnosis."),
  );
  onActivity(({ jobs, answering }) => {
    const now = [...answering, ...jobs.filter(isActive).map((job) => job.session)];
    if (now.join() !== busy.join()) studies.reload();
    busy = now;
  });
  element.refresh = () => {
    menu.ariaExpanded = false;
    for (const place of places) place.ariaCurrent = place.hash === link(route().parts) ? "page" : null;
    studies.reload();
  };
  return element;
}

function studyLinks(studies, busy) {
  const entry = ({ id, title, updated, turn_count: turns }) =>
    h(
      "a",
      { href: studyLink(id, turns ? "chat" : "data"), "aria-current": route().parts[1] === id && "page" },
      h("span", h("b", title || UNTITLED), h("small", moment(updated), turns > 0 && ` · ${counted(turns, "turn")}`)),
      busy.includes(id) && h("span.spinner", { role: "img", "aria-label": "Working" }),
    );
  return [
    h("h2", "Studies"),
    studies.length ? studies.map(entry) : h("small", "Your studies and their conversations will be listed here."),
  ];
}

function themeButton() {
  const text = h("span");
  const apply = (name) => {
    theme.write(name);
    document.documentElement.dataset.theme = name;
    text.textContent = `Theme: ${name}`;
  };
  apply(theme.read());
  return button(text, () => apply(THEMES[(THEMES.indexOf(theme.read()) + 1) % THEMES.length]), {
    look: "quiet",
    symbol: "theme",
  });
}
