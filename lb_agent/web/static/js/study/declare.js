// Say how a table is read. The declaration is kept with the analysis, and the folder is never written to.

import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, counted, inWords, withoutFlags } from "../lib/format.js";
import { button, field, iconButton, select } from "../parts/controls.js";
import { formDialog } from "../parts/dialog.js";
import { card, fold, loaded, row } from "../parts/states.js";

const SHAPES = [
  ["", "Infer it"],
  ["rows", "A sample on each row"],
  ["columns", "A sample in each column"],
  ["long", "One value on each row (long)"],
  ["files", "The whole file is one sample"],
  ["unused", "Do not use it"],
];
const LEVELS = [
  ["", "Infer it"],
  ["sample", "A sample"],
  ["patient", "A patient"],
  ["draw", "A draw: a patient and a time"],
];
const VALUE_KINDS = [
  ["", "Infer it"],
  ["raw_counts", "Raw counts"],
  ["abundance", "Abundances"],
  ["log_abundance", "Logarithms"],
  ["beta", "Betas, from 0 to 1"],
];
const DESIGN = "label patient time batch site age sex covariate duration event censored burden outcome clinical";
const OF_DESIGN = DESIGN.split(" ").map((role) => [role, role === "label" ? "Group" : inWords(role)]);
const ROLES = {
  rows: [["key", "Names the row"], ["feature", "Measurement"], ...OF_DESIGN],
  long: [["key", "Names the sample"], ["feature", "Names the feature"], ["value", "Value"], ...OF_DESIGN],
  columns: [
    ["key", "Names the feature"],
    ["sample", "Sample"],
  ],
  files: [
    ["key", "Names the feature"],
    ["value", "Value"],
  ],
};
const OF_A_DRAW = ["patient", "time"];
const ROW_NUMBER = "#";
const MOST_COLUMNS = 60;
const MOST_LISTED = 4;

const nameOf = ({ file, worksheet }) => (worksheet ? `${file}, ${worksheet}` : file);

/** The tables that were not read, and those that were declared here. `onDone` gets the new scan. */
export function declarationsCard(study, { unknown, accepted }, change, onDone) {
  const open = (verb, table) =>
    button(verb, () => void declareDialog(study, table, onDone), {
      look: "plain.small",
      "aria-label": `${verb} ${nameOf(table)}`,
    });
  const line = (table, text, ...actions) => h("li", h("span", h("b", nameOf(table)), h("small", text)), row(actions));
  const unread = ({ guess, why, count: files }) =>
    line(guess, withoutFlags(`${files > 1 ? `Each of ${count(files)} files` : "It"} ${why}.`), open("Declare", guess));
  const declared = (table) => {
    const others = accepted.filter((one) => one !== table);
    const forget = () => change({ declare: others.length ? others : null });
    const [, shape] = SHAPES.find(([name]) => name === shapeOf(table));
    return line(
      table,
      shapeOf(table) ? `Declared. ${shape}.` : "Declared.",
      open("Change", table),
      iconButton("close", `Forget ${nameOf(table)}`, forget),
    );
  };
  const lines = [...unknown.map(unread), ...accepted.map(declared)];
  const further = lines.slice(MOST_LISTED);
  return (
    lines.length > 0 &&
    card(
      unknown.length ? "Tables that were not read" : "Declared tables",
      null,
      h("ul.lines", lines.slice(0, MOST_LISTED)),
      further.length > 0 && fold(`${count(further.length)} more`, h("ul.lines", further)),
    )
  );
}

/** The form starts from `table`, a guess or a proposal, and keeps all of it that it does not show. */
export function declareDialog(study, table, onDone) {
  const key = [table.key ?? []].flat();
  const keyRole = (place) => (table.level === "draw" && key.length === 2 ? OF_A_DRAW[place] : "key");
  const roles = new Map([...Object.entries(table.columns ?? {}), ...key.map((name, place) => [name, keyRole(place)])]);
  const onchange = () => head.reload();
  const shape = select(SHAPES, shapeOf(table), { autofocus: true, onchange });
  const level = select(LEVELS, table.level);
  const kinds = VALUE_KINDS.some(([kind]) => kind === (table.value_kind ?? "")) ? [] : [table.value_kind];
  const kind = select([...VALUE_KINDS, ...kinds], table.value_kind);
  const header = h("input", { type: "number", min: 1, value: table.header_row, placeholder: "Infer it", onchange });
  const part = select([], null, { onchange: () => (roles.clear(), head.reload()) });
  const [levelField, partField] = [field("Each row is about", level), field("Worksheet", part)];
  const place = () => ({ file: table.file, worksheet: table.worksheet ?? (part.value || null) });
  partField.hidden = true;
  const head = loaded(async () => {
    levelField.hidden = !["rows", "long"].includes(shape.value);
    const start = await study.get("scan/head", { ...place(), header_row: header.value });
    if (!table.worksheet && start.worksheets.length > part.length) {
      part.append(...start.worksheets.map((name) => h("option", { value: name }, name)));
      partField.hidden = false;
    }
    return firstRows(start, ROLES[shape.value], roles);
  });
  const stated = () => {
    const isKept = shape.value === shapeOf(table);
    const own = { header_row: header.value || null, value_kind: kind.value || null };
    if (!shape.value) return { ...(isKept && table), ...own };
    const chosen = { level: levelField.hidden ? "feature" : level.value || null, offered: ROLES[shape.value], roles };
    return {
      ...(isKept && table),
      ...keyAndColumns(chosen, isKept ? table.columns : {}),
      level: chosen.level,
      ...own,
      layout: shape.value === "long" ? "long" : null,
      samples_in: shape.value === "long" ? null : shape.value,
    };
  };
  const declare = async () => {
    const declared = { ...(shape.value === "unused" ? { use: false } : stated()), ...place() };
    await onDone(await post(study.url("declarations"), { table: declared }));
  };
  const fields = [field("The table has", shape), levelField, field("Its values are", kind)];
  return formDialog(`Declare ${nameOf(table)}`, "Read it so", declare, [
    h("div.fields", partField, fields, field("Row of the headings", header)),
    head,
    h("small", "What you leave out is inferred. It is kept with this analysis, and the folder stays as it is."),
  ]);
}

/** A draw's key is its patient and its time. A column of the key keeps the role that it had `before`. */
function keyAndColumns({ level, offered, roles }, before = {}) {
  const given = [...roles].filter(([, role]) => role === "ignored" || offered.some(([one]) => one === role));
  const having = (wanted) => given.filter(([, role]) => role === wanted).map(([name]) => name);
  const isDraw = level === "draw" && having("key").length === 0;
  if (level === "draw" && (isDraw ? OF_A_DRAW.some((role) => having(role).length !== 1) : having("key").length > 1))
    throw new Error("For draws, give one column the role Patient and one the role Time.");
  const named = isDraw ? OF_A_DRAW.flatMap(having) : having("key");
  const key = named.length > 1 ? named.filter((name) => name !== ROW_NUMBER) : named;
  const columns = given.map(([name, role]) => [name, named.includes(name) ? before[name] : role]);
  return { key, columns: Object.fromEntries(columns.filter(([, role]) => role)) };
}

function shapeOf({ use, layout, samples_in: place, level, columns = {} }) {
  const has = (role) => Object.values(columns).includes(role);
  if (use === false) return "unused";
  if (layout === "long" || (!layout && !place && has("feature") && has("value"))) return "long";
  return place ?? (has("value") ? "files" : level === "feature" ? "columns" : level ? "rows" : "");
}

/** With a menu of roles over each column, which writes to `roles`. */
function firstRows({ columns, rows, column_count: width }, offered, roles) {
  const shown = columns.slice(0, MOST_COLUMNS);
  const choices = offered && [["", "Infer it"], ...offered, ["ignored", "Not read"]];
  const menu = (name) => {
    const onchange = ({ target }) => roles.set(name, target.value);
    return select(choices, roles.get(name), { class: "small", "aria-label": `Role of ${name}`, onchange });
  };
  const unseen = [...roles].filter(([name, role]) => role && !shown.includes(name));
  const rule = ([name, role]) =>
    name === ROW_NUMBER ? "rows are numbered unless a column names them" : `${name}: ${role}`;
  return [
    h(
      "div.grid",
      { tabindex: 0, role: "group", "aria-label": "The first rows, scrollable" },
      h(
        "table",
        { "aria-label": "The first rows" },
        h(
          "thead",
          h(
            "tr",
            shown.map((name) => h("th", { scope: "col" }, h("div", name), offered && menu(name))),
          ),
        ),
        h(
          "tbody",
          rows.map((cells) =>
            h(
              "tr",
              cells.slice(0, MOST_COLUMNS).map((cell) => h("td", cell)),
            ),
          ),
        ),
      ),
    ),
    width > shown.length && h("small", `${counted(width - shown.length, "further column")} not shown.`),
    unseen.length > 0 && h("small", `Also declared: ${unseen.map(rule).join("; ")}.`),
  ];
}
