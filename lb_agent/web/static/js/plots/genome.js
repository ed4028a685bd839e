// Values along the genome. Select a region, by pointer, keyboard or its coordinates, and ask about it.

import { fill, h } from "../lib/dom.js";
import { count, listing } from "../lib/format.js";
import { go } from "../lib/route.js";
import { kept } from "../lib/storage.js";
import { button, field, form, select, submit } from "../parts/controls.js";
import { row } from "../parts/states.js";
import { colours, keyHelp } from "./frame.js";
import { MEGABASE, regionText, track } from "./track.js";

export async function genomePlot(study, figure, label, params) {
  const plot = await study.get("genome", { figure: figure.name, series: params.series });
  const ofSamples = plot.series_of === "sample_id";
  const series = ofSamples ? plot.series.slice(0, 1) : plot.series;
  const zoomed = plot.contigs.filter(({ name }) => name === params.chrom && series[0].chrom.includes(name));
  const contigs = zoomed.length ? zoomed : plot.contigs;
  const colourOf = plot.series_of === "group" ? colours(plot.names, label) : () => "series-0";

  const asked = figure.region && { ...figure.region, ...(ofSamples && { samples: [series[0].name] }) };
  const stored = kept(`region ${study.source.id}`, null);
  const [actions, readout] = [h("div.selection"), h("small.readout", { role: "status" })];
  const choose = (region) => {
    stored.write(region);
    fill(actions, regionForm(plot.contigs, region, choose), region && regionActions(study, region, asked, choose));
    surface.refresh();
  };
  const surface = track({
    title: figure.title,
    value: plot.value,
    series,
    contigs,
    colourOf,
    region: stored.read,
    choose,
    readout,
  });
  choose(plot.contigs.some(({ name }) => name === stored.read()?.chrom) ? stored.read() : null);

  const menu = (title, name, chosen, choices) => {
    const onchange = ({ target }) =>
      go(study.link("figures", { ...params, figure: figure.name, [name]: target.value }));
    return select(choices, chosen, { "aria-label": title, onchange });
  };
  const legend =
    plot.series_of === "group" && series.map(({ name }) => h("small.key", h(`span.swatch.${colourOf(name)}`), name));
  return [
    h(
      "div.row.spread",
      row(
        ofSamples && plot.names.length > 1 && menu("Sample", "series", series[0].name, plot.names),
        plot.contigs.length > 1 &&
          menu("Shown", "chrom", zoomed[0]?.name, [["", "Whole genome"], ...plot.contigs.map(({ name }) => name)]),
      ),
      row(legend, series[0].low && h("small.key", "Shaded: 10th to 90th percentile")),
    ),
    surface,
    readout,
    actions,
    keyHelp("Drag along a chromosome.", {
      Arrows: "move",
      "Shift + arrows": "select",
      "Page Up, Down": "change chromosome",
      Esc: "clears",
    }),
  ];
}

function regionForm(contigs, region, choose) {
  const position = (name) =>
    h("input", { name, type: "number", min: 0, step: "any", required: true, value: region && region[name] / MEGABASE });
  const use = (values) => {
    const [start, end] = [values.start, values.end].map((megabases) => Math.round(megabases * MEGABASE));
    const last = contigs.find(({ name }) => name === values.chrom).end;
    if (start >= end) throw new Error("The region must end after it starts.");
    if (start >= last) throw new Error(`The data of ${values.chrom} end at ${count(last / MEGABASE)} Mb.`);
    choose({ chrom: values.chrom, start, end: Math.min(end, last) });
  };
  const chromosome = select(
    contigs.map(({ name }) => name),
    region?.chrom,
    { name: "chrom" },
  );
  return form(
    "form.region",
    use,
    field("Chromosome", chromosome),
    field("From (Mb)", position("start")),
    field("To (Mb)", position("end")),
    submit("Select", "plain"),
  );
}

/** `asked` has the figure's quantity and samples. Without it, no follow-up answers a region of this figure. */
function regionActions(study, region, asked, choose) {
  const request = { kind: "region_detail", region: `${region.chrom}:${region.start}-${region.end}`, ...asked };
  const whose = asked?.samples.length ? ` in ${listing(asked.samples, 3)}` : "";
  const ask = () => study.startJob("follow-ups", request);
  return row(
    asked && button(`Look closer at ${regionText(region)}${whose}`, ask, { look: "primary" }),
    button("Clear", () => choose(null), { look: "quiet" }),
  );
}
