// The Tables tab: any table of the results, whole or for one sample.

import { h } from "../lib/dom.js";
import { fileName, inWords } from "../lib/format.js";
import { chooser } from "../parts/chooser.js";
import { card, row } from "../parts/states.js";
import { resultsTab, resultTable } from "./results.js";

const SAMPLES = "samples.tsv";
const GROUPS = ["Overview", "Tables", "Matrices", "Follow-ups"];
const OF_FOLLOW_UP = /_([0-9a-f]{4})[0-9a-f]{8}_/; // the key of its question and evidence

export const tableTitle = (path) =>
  inWords(
    fileName(path)
      .replace(/\.\w+$/, "")
      .replace(OF_FOLLOW_UP, " $1: "),
  );

function groupOf(path) {
  if (path === SAMPLES) return "Overview";
  return OF_FOLLOW_UP.test(path) ? "Follow-ups" : path.startsWith("matrices/") ? "Matrices" : "Tables";
}

export const tablesTab = resultsTab(async (study, { files }, { table, only: sample }) => {
  const listed = files.filter(
    (file) => file.is_table && !file.path.startsWith("figures/") && (!sample || file.has_samples),
  );
  const entries = listed.map(({ path }) => ({
    path,
    group: groupOf(path),
    text: tableTitle(path),
    href: study.link("tables", { table: path, only: sample }),
  }));
  entries.sort((one, other) => GROUPS.indexOf(one.group) - GROUPS.indexOf(other.group));
  const chosen = entries.find(({ path }) => path === table) ?? entries[0];
  const filter =
    sample &&
    row(
      h("small", `Only ${sample}`),
      h("a", { href: study.link("tables", { table: chosen.path }) }, "Show all samples"),
    );
  const rows = resultTable(study, chosen.path, { sample });
  await rows.ready;
  return chooser("Tables", entries, chosen, card(chosen.text, filter, rows));
});
