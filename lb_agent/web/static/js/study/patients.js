// The Patients tab: the timelines of all patients, and each one's page in a frame that can run no script.

import { h } from "../lib/dom.js";
import { chooser } from "../parts/chooser.js";
import { download, newTab } from "../parts/controls.js";
import { card, empty, row } from "../parts/states.js";
import { figureCard, resultsTab, resultTable } from "./results.js";

const DRAWS = "tables/monitoring.tsv";

export const patientsTab = resultsTab((study, { patients, figures, files }, { page: asked }) => {
  const timelines = figures.filter((figure) => figure.of_patients);
  const pages = patients.map(({ patient, samples, page }) => ({
    page,
    group: samples > 1 ? "Several samples" : "One sample",
    text: patient,
    href: study.link("patients", { page }),
  }));
  pages.sort((one, other) => other.group.localeCompare(one.group));
  const overview = { group: "All patients", text: "Timelines", href: study.link("patients") };
  const entries = timelines.length ? [overview, ...pages] : pages;
  if (!entries.length) {
    return empty("file", "No patient pages", "A study gets them if it measures tumour burden or names its patients.");
  }
  const chosen = entries.find(({ page }) => page === asked) ?? entries[0];
  const content = chosen.page
    ? patientPage(study, chosen)
    : [
        timelines.map((figure) => figureCard(study, figure)),
        files.some(({ path }) => path === DRAWS) && card("Every draw", null, resultTable(study, DRAWS, { limit: 20 })),
      ];
  return chooser("Patients", entries, chosen, content);
});

function patientPage(study, { page: path, text }) {
  const address = study.url("artifact", { path });
  return [
    h(
      "div.row.spread",
      h("small", "It prints on two sheets."),
      row(newTab("Open in a new tab", address), download("Download", study.url("file", { path }), "plain.small")),
    ),
    h("iframe.report", { src: address, title: `Patient ${text}`, sandbox: "" }),
  ];
}
