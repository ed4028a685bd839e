// Say how a table is read. The declaration is kept with the analysis, and the folder is never written to.

import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, counted, inWords, withoutFlags } from "../lib/format.js";
import { button, field, iconButton, select } from "../parts/controls.js";
import { formDialog } from "../parts/dialog.js";
import { card, fold, loaded, row } from "../parts/states.js";

const SHAPES = [
  ["rows", "A sample on each row"],
  ["columns", "A sample in each column"],
  ["long", "One value on each row (long)"],
  ["files", "The whole file is one sample"],
  ["unused", "Do not use it"],
];
const LEVELS = [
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
      `Declared. ${shape}.`,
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
  const roles = new Map([...Object.entries(table.columns ?? {}), ...key.map((name) => [name, "key"])]);
  const ownRoles = Object.fromEntries(
    key.filter((name) => table.columns?.[name]).map((name) => [name, table.columns[name]]),
  );
  const shape = select(SHAPES, shapeOf(table), { name: "shape", autofocus: true, onchange: () => head.reload() });
  const level = select(LEVELS, table.level, { name: "level" });
  const kinds = VALUE_KINDS.some(([kind]) => kind === (table.value_kind ?? "")) ? [] : [table.value_kind];
  const kind = select([...VALUE_KINDS, ...kinds], table.value_kind, { name: "kind" });
  const header = h("input", {
    type: "number",
    name: "header",
    min: 1,
    value: table.header_row,
    placeholder: "Infer it",
  });
  header.addEventListener("change", () => head.reload());
  const levelField = field("The naming columns give", level);
  const head = loaded(async () => {
    levelField.hidden = !["rows", "long"].includes(shape.value);
    const start = await study.get("scan/head", {
      file: table.file,
      worksheet: table.worksheet,
      header_row: header.value,
    });
    return firstRows(start, ROLES[shape.value], roles);
  });
  const declare = async () => {
    const { file, worksheet } = table;
    let stated = { file, worksheet, use: false };
    if (shape.value !== "unused") {
      const offered = ["ignored", ...ROLES[shape.value].map(([role]) => role)];
      const given = [...roles].filter(([, role]) => offered.includes(role));
      const named = given.filter(([, role]) => role === "key").map(([name]) => name);
      const isKept = shape.value === shapeOf(table);
      stated = {
        ...(isKept ? table : { file, worksheet }),
        use: true,
        header_row: header.value || null,
        layout: shape.value === "long" ? "long" : null,
        samples_in: shape.value === "long" ? null : shape.value,
        level: levelField.hidden ? "feature" : level.value,
        key: named.length > 1 ? named.filter((name) => name !== ROW_NUMBER) : named,
        value_kind: kind.value || null,
        columns: { ...(isKept && ownRoles), ...Object.fromEntries(given.filter(([, role]) => role !== "key")) },
      };
    }
    await onDone(await post(study.url("declarations"), { table: stated }));
  };
  return formDialog(`Declare ${nameOf(table)}`, "Read it so", declare, [
    h(
      "div.fields",
      field("The table has", shape),
      levelField,
      field("Its values are", kind),
      field("Row of the headings", header),
    ),
    head,
    h(
      "small",
      "What you leave out is inferred. The declaration is kept with this analysis; the folder stays as it is.",
    ),
  ]);
}

function shapeOf({ use, layout, samples_in: place, level, columns = {} }) {
  const has = (role) => Object.values(columns).includes(role);
  if (use === false) return "unused";
  if (layout === "long" || (!layout && !place && has("feature") && has("value"))) return "long";
  return place ?? (has("value") ? "files" : level === "feature" ? "columns" : "rows");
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
