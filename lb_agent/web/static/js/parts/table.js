// A table that the server searches, sorts and pages, so that its size does not matter.

import { fill, h } from "../lib/dom.js";
import { count, counted, shortened, withoutFlags } from "../lib/format.js";
import { kept } from "../lib/storage.js";
import { button } from "./controls.js";
import { badge, loaded, row } from "./states.js";

const FIRST_PAGE = { offset: 0, column_offset: 0, search: "" };
const COLUMNS = 60;
const TYPING_MILLISECONDS = 200;
const STATUS_TONES = { ok: "good", used: "good", failed: "bad", excluded: "warn", ignored: "neutral" };
const IN_WORDS = new Map([
  ["reason", withoutFlags],
  ["qc_flags", (names) => `${counted(names.split(",").length, "check")} failed`], // the sample's drawer explains each
]);

/**
 * `read` gets the query of a page. Its sorting and search are kept under `key`. `tools` gets them too.
 * `rowAction` gets the cells of each row, and may give a control to end it.
 */
export function dataTable({ title, key, read, openSample, rowAction, limit = 50, tools }) {
  const stored = kept(`table ${key}`, FIRST_PAGE);
  const toolbox = h("div.row");
  let typing;
  const change = (changes) => {
    stored.write({ ...stored.read(), offset: 0, ...changes });
    return body.reload();
  };
  const body = loaded(async () => {
    const asked = { ...stored.read(), limit, column_limit: COLUMNS };
    const page = await read(asked).catch((error) => {
      stored.write({ ...FIRST_PAGE, search: asked.search }); // the sorted column may be gone
      throw error;
    });
    fill(toolbox, tools?.(asked));
    return [grid(title, page, asked, change, { openSample, rowAction }), pager(page, asked, change)];
  });
  const oninput = ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(() => change({ search: target.value }), TYPING_MILLISECONDS);
  };
  const search = { type: "search", value: stored.read().search, maxlength: 200, placeholder: "Search", oninput };
  const head = h("div.row.spread", h("input", { ...search, "aria-label": `Search ${title}` }), toolbox);
  return Object.assign(h("div.stack", head, body), { ready: body.ready });
}

function grid(title, { columns, rows }, query, change, { openSample, rowAction }) {
  const heading = ({ name, numeric }) => {
    const isSorted = query.sort === name;
    const sort = () => change({ sort: name, descending: isSorted && !query.descending });
    const order = isSorted ? (query.descending ? "descending" : "ascending") : null;
    return h(
      "th",
      { scope: "col", class: numeric && "number", "aria-sort": order },
      button(name, sort, { look: "sort" }),
    );
  };
  const cell = (text, index) => {
    const { name, numeric } = columns[index];
    if (text === null)
      return h("td", { class: numeric && "number", title: "No value, which is not zero" }, h("span.soft", "–"));
    if (name === "sample_id" && openSample)
      return h(
        "td",
        button(text, () => openSample(text), { look: "link" }),
      );
    if (name === "status" && Object.hasOwn(STATUS_TONES, text)) return h("td", badge(STATUS_TONES[text], text));
    if (numeric) return h("td.number", { title: text }, shortened(text));
    const said = IN_WORDS.get(name)?.(text) ?? text;
    return h("td", { class: said.length > 40 && "long", title: said !== text && text }, said);
  };
  return h(
    "div.grid",
    { tabindex: 0, role: "group", "aria-label": `${title}, scrollable` },
    h(
      "table",
      { "aria-label": title },
      h("thead", h("tr", columns.map(heading), rowAction && h("th", h("span.unseen", "Action")))),
      h(
        "tbody",
        rows.map((cells) => h("tr", cells.map(cell), rowAction && h("td", rowAction(cells)))),
      ),
    ),
    rows.length === 0 && h("p.none", query.search ? `No row holds “${query.search}”.` : "There are no rows."),
  );
}

function pager({ rows, total, total_columns: width }, { offset, limit, column_offset: skipped }, change) {
  const step = (label, changes, disabled) => button(label, () => change(changes), { look: "plain.small", disabled });
  const isPaged = total > limit || offset > 0;
  const position =
    isPaged && rows.length
      ? `Rows ${count(offset + 1)} to ${count(offset + rows.length)} of ${count(total)}`
      : counted(total, "row");
  return h(
    "div.row.spread",
    h("small", { role: "status" }, position, width > COLUMNS && `, in ${count(width)} columns`),
    row(
      width > COLUMNS && [
        step("Earlier columns", { offset, column_offset: skipped - (COLUMNS - 1) }, skipped === 0),
        step("Later columns", { offset, column_offset: skipped + (COLUMNS - 1) }, skipped + COLUMNS >= width),
      ],
      isPaged && [
        step("Previous", { offset: Math.max(offset - limit, 0) }, offset === 0),
        step("Next", { offset: offset + limit }, offset + limit >= total),
      ],
    ),
  );
}
