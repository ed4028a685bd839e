// The first screen: begin a study from a new folder, or from one that has been analysed before.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { go } from "../lib/route.js";
import { button } from "../parts/controls.js";
import { pickFolder } from "../parts/picker.js";
import { card, page, row } from "../parts/states.js";
import { createStudy, studyLink } from "../study/context.js";

const STEPS = [
  ["Add a folder", "Sequencing files or tables of measurements, with a sample sheet. Your files are only read."],
  ["Check the groups", "See which files and samples were found, and confirm which are cases and which controls."],
  ["Run and read", "It measures, compares, questions its own findings, and writes a report that you can share."],
];

export async function welcomeView() {
  const datasets = await get("/api/datasets");
  const begin = async (sources, tab) => go(studyLink(await createStudy(sources), tab));
  const open = async (dataset) => {
    const id = dataset.session ?? (await createStudy([dataset]));
    go(studyLink(id, dataset.has_results ? "report" : "data", { source: dataset.id }));
  };
  const known = (dataset) =>
    h(
      "li",
      h("span", h("b", dataset.title), h("small", dataset.folder)),
      button("Open", () => open(dataset), {
        look: "plain.small",
        "aria-label": `Open ${dataset.title}`,
      }),
    );
  return page(
    "Start a study",
    "From a folder of liquid-biopsy data to a report, on this machine.",
    row(
      button("Add a folder", () => void pickFolder((folder) => begin([{ folder }])), {
        look: "primary",
        symbol: "folder",
      }),
      button("Chat without data", () => begin([], "chat"), { look: "quiet", symbol: "chat" }),
    ),
    h(
      "ol.steps",
      STEPS.map(([title, text]) => h("li", h("h2", title), h("p.soft", text))),
    ),
    datasets.length > 0 && card("Analysed before", null, h("ul.lines", datasets.map(known))),
  );
}
