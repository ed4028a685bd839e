// Confirm or correct the label: which column holds the groups, and which of them are compared.

import { fill, h } from "../lib/dom.js";
import { counted, withoutFlags } from "../lib/format.js";
import { button, field, form, select, submit } from "../parts/controls.js";
import { badge, bullets, card, fold, notice, row } from "../parts/states.js";
import { hideProblem } from "../parts/toast.js";

const ROLES = [
  ["case", "Case"],
  ["control", "Control"],
  ["", "Neither"],
];
const CONFIDENCE = {
  stated: ["good", "Confirmed"],
  high: ["info", "Inferred"],
  medium: ["warn", "Please check"],
  none: ["warn", "Not chosen"],
};

/** The form below a question does what these flags would. */
const forForm = (question) =>
  withoutFlags(question.replace(/ (Pass|To compare groups, pass) --(case|control|label)\b.*$/, ""));

export function groupsCard(study, { design, columns, options }, change) {
  const classesOf = (column) => Object.entries(columns[column] ?? {});
  const choices = Object.keys(columns).filter((column) => column === design.label || classesOf(column).length > 1);
  const questions = design.questions.length > 0 && notice("warn", bullets(design.questions.map(forForm)));
  const isStated = ["label", "case", "control"].some((name) => name in options);
  const draft = study.groupDraft;
  const settle = () => draft.write(null);
  const infer = () => change({ label: null, case: null, control: null }, settle);
  const forget = isStated && button("Infer them again", infer, { look: "quiet" });
  if (!choices.includes(draft.read()?.label)) settle(); // its column has left the sheet
  if (choices.length === 0) {
    const text = "No column of a sample sheet divides the samples into groups, so none will be compared.";
    return card("Groups", null, questions, h("p.soft", text), forget && row(forget));
  }

  const [roles, state] = [h("div.roles"), h("span")];
  const saved = (label) => ({ label, ...(label === design.label ? design : { case: [], control: [] }) });
  const roleIn = (groups, name) => ["case", "control"].find((role) => groups[role].includes(name)) ?? "";
  const chosen = () => {
    const classes = classesOf(label.value).map(([name]) => name);
    const named = (role) => classes.filter((_, index) => roles.querySelectorAll("select")[index].value === role);
    return { label: label.value, case: named("case"), control: named("control") };
  };
  const show = (groups) => {
    label.value = groups.label ?? "";
    const role = ([name, size]) =>
      h(
        "div",
        h("span", h("b", name), h("small", counted(size, "sample"))),
        select(ROLES, roleIn(groups, name), { "aria-label": `Role of ${name}`, onchange: note }),
      );
    fill(roles, classesOf(groups.label).map(role));
    note();
  };
  const note = () => {
    const now = chosen();
    const isMoved = ([name]) => roleIn(now, name) !== roleIn(design, name);
    const isChanged = now.label !== (design.label ?? "") || classesOf(now.label).some(isMoved);
    const confidence = CONFIDENCE[design.confidence === "high" && questions ? "medium" : design.confidence];
    draft.write(isChanged ? now : null);
    hideProblem();
    undo.hidden = !isChanged;
    fill(state, isChanged ? badge("warn", "Not confirmed") : badge(...confidence));
  };
  const confirm = () => {
    const { label: column, case: cases, control: controls } = chosen();
    if (!cases.length !== !controls.length) throw new Error("A comparison needs both a case and a control.");
    const groups = cases.length ? { case: cases, control: controls } : { case: null, control: null };
    return change({ label: column, ...groups }, settle);
  };
  const label = select([...(design.label ? [] : [["", "Choose a column"]]), ...choices], null, {
    name: "label",
    required: true,
    onchange: ({ target }) => show(saved(target.value)),
  });
  const undo = button("Undo the change", () => show(design), { look: "quiet" });
  show(draft.read() ?? design);
  const choice = form(
    "form.stack",
    confirm,
    field("Column that holds the groups", label),
    roles,
    row(submit("Confirm groups", "plain"), undo, forget),
  );
  return card(
    "Groups",
    state,
    questions,
    choice,
    design.reasons.length > 0 && fold("How the sheet was read", bullets(design.reasons.map(withoutFlags))),
  );
}

/** For the other tabs, which do not show the groups. */
export function unconfirmedWarning(study) {
  if (!study.groupDraft.read()) return null;
  const text = "You have changed the groups and not confirmed them. Until you do, the earlier ones hold.";
  const see = h("a.button.plain.small", { href: study.link("data") }, "See the groups");
  return h("div.unconfirmed", notice("warn", text, see));
}
