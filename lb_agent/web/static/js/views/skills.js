// Skills: the guidance that the analysis and the model follow, with the drafts that would change it.

import { get, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, fileName } from "../lib/format.js";
import { prose } from "../lib/prose.js";
import { go, link } from "../lib/route.js";
import { chooser } from "../parts/chooser.js";
import { button, field, form, submit } from "../parts/controls.js";
import { confirmDialog, formDialog } from "../parts/dialog.js";
import { draftCard, skillName } from "../parts/draft.js";
import { badge, bullets, card, empty, fold, lazyFold, loaded, notice, row } from "../parts/states.js";

export async function skillsView({ params: { key, query } }) {
  const [{ skills, problems }, drafts] = await Promise.all([
    get("/api/skills", { query }),
    get("/api/skills/drafts", { decided: true }),
  ]);
  const entries = (query ? skills.map((skill) => [skill, 0]) : inTreeOrder(skills)).map(([skill, depth]) => ({
    skill,
    depth: skill.origin === "user" ? 0 : depth,
    group: skill.origin === "user" ? "Yours" : "Built in",
    text: skill.name,
    href: link(["skills"], { key: skill.key, query }),
    mark: skill.pending_changes > 0 && badge("info", "Review"),
  }));
  const chosen = entries.find(({ skill }) => skill.key === key) ?? entries.find(({ mark }) => mark) ?? entries[0];
  const search = h("input", {
    type: "search",
    name: "query",
    value: query,
    placeholder: "Search skills",
    "aria-label": "Search skills",
  });
  return h(
    "div.scroller",
    h(
      "header.intro.row.spread",
      h(
        "div",
        h("h1", "Skills"),
        h("p", "Guidance on each assay. Your changes are private, and hold once you accept them."),
      ),
      form("form.row", (values) => go(link(["skills"], values)), search, submit("Search", "plain")),
    ),
    problems.length > 0 && notice("warn", bullets(problems)),
    chosen
      ? chooser("Skills", entries, chosen, await skillCards(chosen, drafts))
      : empty("book", "No skill matches", "Try other words."),
  );
}

/** Each skill after its parent, with its depth. */
function inTreeOrder(skills) {
  const keys = new Set(skills.map(({ key }) => key));
  const children = Map.groupBy(skills, ({ parent }) => (keys.has(parent) ? parent : null));
  const below = (key, depth) =>
    (children.get(key) ?? []).flatMap((skill) => [[skill, depth], ...below(skill.key, depth + 1)]);
  return below(null, 0);
}

async function skillCards({ skill, href }, allDrafts) {
  const address = path`/api/skills/${skill.key}/load`;
  const { instructions } = await get(address);
  const drafts = allDrafts.filter(({ key }) => key === skill.key);
  const isOpen = ({ status }) => status === "pending" || status === "conflict";
  const decided = drafts.filter((draft) => !isOpen(draft));
  const reference = (name) =>
    lazyFold(`Reference: ${fileName(name)}`, () =>
      loaded(async () => rendered((await get(address, { reference: name })).text)),
    );
  return [
    drafts.filter(isOpen).map(({ id }) => draftCard(id, () => go(href))),
    card(
      skill.name,
      row(
        skill.accepted_changes > 0 && badge("good", `${counted(skill.accepted_changes, "change")} of yours`),
        button("Draft a change", () => draftDialog(skill.key, instructions, href), {
          look: "plain.small",
          symbol: "edit",
        }),
      ),
      h(
        "p.soft",
        skill.description,
        skill.parent && [
          " It builds on ",
          h("a", { href: link(["skills"], { key: skill.parent }) }, skillName(skill.parent)),
          ".",
        ],
      ),
      skill.notes.length > 0 && notice("warn", bullets(skill.notes)),
      await rendered(instructions),
      skill.references.map(reference),
      decided.length > 0 &&
        fold(
          `Decided drafts (${decided.length})`,
          h(
            "div.stack",
            decided.map(({ id }) => draftCard(id, () => go(href))),
          ),
        ),
    ),
  ];
}

const rendered = async (text) => h("div.document", prose((await post("/api/markdown", { text })).html));

function draftDialog(key, instructions, href) {
  const text = h("textarea.source", { name: "text", rows: 14, required: true, autofocus: true }, instructions);
  const reason = h("input", { name: "reason", required: true });
  const review = (values) => post("/api/skills/drafts", { key, ...values }).then(() => go(href));
  formDialog("Draft a change", "Review the change", review, [field("Instructions", text), field("Reason", reason)]);
  const dialog = text.closest("dialog");
  // On the key, since a browser lets a page refuse the event "cancel" only once.
  dialog.addEventListener("keydown", (event) => {
    if (event.key !== "Escape" || (text.value === text.defaultValue && !reason.value)) return;
    event.preventDefault();
    confirmDialog("Discard this draft?", "What you have written is not saved.", "Discard", () => dialog.close());
  });
}
