// Samples in two dimensions. Select some, by pointer or keyboard, and ask about them.

import { fill, h } from "../lib/dom.js";
import { count, counted, inWords, listing } from "../lib/format.js";
import { go } from "../lib/route.js";
import { kept } from "../lib/storage.js";
import { button, form, select, submit } from "../parts/controls.js";
import { row } from "../parts/states.js";
import { openSample } from "../study/sample.js";
import { colours, keyHelp, UNLABELLED } from "./frame.js";
import { scatter } from "./scatter.js";

const METHODS = { pca: "PCA", tsne: "t-SNE", umap: "UMAP" };

export async function projectionPlot(study, figure, label, params) {
  const panels = await study.get("projections", { figure: figure.name });
  const nameOf = ({ matrix, method }) => `${inWords(matrix)}, ${METHODS[method]}`;
  const panel = panels.find((one) => nameOf(one) === params.panel) ?? panels[0];
  const points = panel.sample_id.map((id, index) => ({
    id,
    group: panel.group[index] ?? UNLABELLED,
    x: panel.x[index],
    y: panel.y[index],
  }));
  const groups = Map.groupBy(points, (point) => point.group);
  const colourOf = colours([...groups.keys()], label);

  const stored = kept(`samples ${study.source.id}`, []);
  const plotted = new Set(panels.flatMap((one) => one.sample_id));
  const selected = new Set(stored.read().filter((id) => plotted.has(id)));
  const [actions, readout] = [h("div.selection"), h("small.readout", { role: "status" })];
  const choose = (chosen, { isAdded = true, isAlone = false } = {}) => {
    if (isAlone) selected.clear();
    for (const { id } of chosen) selected[isAdded ? "add" : "delete"](id);
    stored.write([...selected]);
    fill(
      actions,
      selectionActions(study, [...selected], () => choose([], { isAlone: true })),
    );
    plot.refresh();
  };
  const axisName = panel.method === "pca" ? "Component" : METHODS[panel.method];
  const open = (id) => openSample(study, id);
  const plot = scatter({ title: nameOf(panel), axisName, points, groups, colourOf, selected, choose, readout, open });
  choose([]);

  const legend = [...groups].map(([group, members]) => {
    const toggle = () => choose(members, { isAdded: !members.every(({ id }) => selected.has(id)) });
    const text = [h(`span.swatch.${colourOf(group)}`), `${group} (${count(members.length)})`];
    return button(text, toggle, { look: "quiet.small", title: "Select or unselect this group" });
  });
  const find = ({ id }) => {
    const found = points.filter((point) => point.id === id.trim());
    if (found.length === 0) throw new Error(`This plot has no sample “${id}”.`);
    choose(found);
  };
  const onchange = ({ target }) => go(study.link("figures", { figure: figure.name, panel: target.value }));
  return [
    h(
      "div.row.spread",
      select(panels.map(nameOf), nameOf(panel), { "aria-label": "Projection", onchange }),
      row(legend),
    ),
    plot,
    h(
      "div.row.spread",
      readout,
      form(
        "form.row",
        find,
        h("input.small", { name: "id", required: true, placeholder: "Sample ID", "aria-label": "Sample ID" }),
        submit("Select", "plain.small"),
      ),
    ),
    actions,
    keyHelp("Click a point, or drag a box.", {
      Arrows: "move",
      Space: "selects",
      Enter: "opens the sample",
      Esc: "clears",
    }),
  ];
}

function selectionActions(study, samples, clear) {
  if (samples.length === 0) return h("p.soft", "Select samples to ask a follow-up question about them.");
  const ask = (text, request, look) => button(text, () => study.startJob("follow-ups", request), { look });
  return [
    h("p", h("b", `${counted(samples.length, "sample")} selected: `), listing(samples.toSorted())),
    row(
      ask("Do the findings depend on them?", { kind: "sample_influence", samples }, "primary"),
      ask("Compare them with the rest", { kind: "group_comparison", case: samples }),
      samples.length === 1 && button("Open the sample", () => openSample(study, samples[0])),
      button("Exclude", () => study.exclude(samples)),
      button("Clear", clear, { look: "quiet" }),
    ),
  ];
}
