// The Figures tab. Projections and genome plots can be explored; every figure has its picture and its table.

import { h } from "../lib/dom.js";
import { chooser } from "../parts/chooser.js";
import { badge, empty, loaded } from "../parts/states.js";
import { genomePlot } from "../plots/genome.js";
import { projectionPlot } from "../plots/projection.js";
import { figureCard, resultsTab } from "./results.js";

const PLOTS = { projection: projectionPlot, genome: genomePlot };

export const figuresTab = resultsTab(async (study, { figures, summary }, params) => {
  if (figures.length === 0)
    return empty("activity", "No figures", "This analysis drew none. The report says what was measured.");
  const entries = figures.map((figure) => ({
    figure,
    group: figure.section,
    text: figure.title,
    href: study.link("figures", { figure: figure.name }),
    mark: figure.plot && badge("info", "Explore"),
  }));
  const first = (test) => entries.find(({ figure }) => test(figure));
  const chosen =
    first(({ name }) => name === params.figure) ?? first(({ plot }) => plot === "projection") ?? entries[0];
  const { figure } = chosen;
  const plot = figure.plot && loaded(() => PLOTS[figure.plot](study, figure, summary.label, params));
  await plot?.ready;
  return chooser(
    "Figures",
    entries,
    chosen,
    figureCard(study, figure, plot && [plot, h("h3.ruled", "As in the report")]),
  );
});
