// What the tabs of results share: the state before the first run, and the warning when results are out of date.

import { fill, h } from "../lib/dom.js";
import { fileName } from "../lib/format.js";
import { route } from "../lib/route.js";
import { download } from "../parts/controls.js";
import { card, empty, lazyFold, notice, row } from "../parts/states.js";
import { dataTable } from "../parts/table.js";
import { openSample } from "./sample.js";

/** A tab that `draw` fills from the study, its results and the address's parameters. */
export const resultsTab = (draw) => async (study) => {
  const results = await study.get("results");
  if (!results.summary) {
    const check = h("a.button.plain", { href: study.link("data") }, "Check the data");
    return empty("file", "No results yet", "They appear here once an analysis has finished.", check);
  }
  return draw(study, results, route().params);
};

/** Hidden while the results match their input. It looks again whenever the user comes back to the window. */
export function staleWarning(study) {
  const element = h("div.stale", { role: "status", hidden: true });
  element.check = async () => {
    const { reason } = await study.get("results/staleness").catch((error) => ({ reason: error.message }));
    fill(element, reason && notice("warn", reason)).hidden = !reason;
  };
  addEventListener("focus", element.check, { signal: study.signal });
  element.check();
  return element;
}

export function resultTable(study, path, { sample, limit, isOfSource = true } = {}) {
  return dataTable({
    title: fileName(path),
    key: [study.source?.id, path, sample].join(" "),
    limit,
    read: (query) => study.get("table", { path, sample, ...query }),
    openSample: isOfSource && ((id) => openSample(study, id)),
    tools: ({ search, sort, descending }) =>
      sample || search
        ? download(
            "Download these rows",
            study.url("table/file", { path, sample, search, sort, descending }),
            "plain.small",
          )
        : download("Download", study.url("file", { path }), "plain.small"),
  });
}

export const picture = (study, path, title) =>
  h("img.picture", { src: study.url("artifact", { path }), alt: title, loading: "lazy" });

/** A figure with its caption, its downloads and its numbers. `above` comes before the picture. */
export function figureCard(study, figure, ...above) {
  const file = (label, path) => path && download(label, study.url("file", { path }), "plain.small");
  return card(
    figure.title,
    row(file("PNG", figure.picture), file("SVG", figure.vector)),
    above,
    picture(study, figure.picture, figure.title),
    h("p.soft", figure.caption),
    lazyFold("The numbers behind it", () => resultTable(study, figure.table, { limit: 10 })),
  );
}
