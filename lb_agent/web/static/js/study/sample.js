// One sample, in a drawer: its status, findings, measures, row of the sheet and files.

import { h } from "../lib/dom.js";
import { withoutFlags } from "../lib/format.js";
import { setParams } from "../lib/route.js";
import { button } from "../parts/controls.js";
import { openDialog } from "../parts/dialog.js";
import { badge, bullets, facts, loaded, notice, row } from "../parts/states.js";

const STATUSES = { ok: ["good", "Usable"], failed: ["bad", "Failed"], excluded: ["warn", "Excluded"] };

export function openSample(study, id) {
  setParams({ sample: id });
  const read = () =>
    Promise.all([study.get("sample", { sample_id: id }), study.get("results"), study.get("results/staleness")]);
  const draw = (close) => {
    const leave = () => {
      setParams({ sample: null }); // at once, or a view that is drawn afresh would open it again
      close();
    };
    return loaded(async () => details(study, ...(await read()), leave));
  };
  openDialog(`Sample ${id}`, draw, "drawer").then(() => study.signal.aborted || setParams({ sample: null }));
}

function details(study, sample, results, stale, close) {
  const section = (title, items, draw) => items.length > 0 && h("section", h("h3", title), draw(items));
  const measure = ({ title, definition, value, text }) => [
    [title, h("small", definition)],
    value === null ? h("span.soft", "Not assessed") : text,
  ];
  const [id, small] = [sample.sample_id, { look: "plain.small" }];
  const place = (text, tab, params) => h("a.button.plain.small", { href: study.link(tab, params) }, text);
  const exclude = (isExcluded) => study.exclude([id], isExcluded, close);
  const ask = async () => {
    await study.startJob("follow-ups", { kind: "sample_influence", samples: [id] });
    close();
  };
  return [
    row(badge(...STATUSES[sample.status]), sample.label && badge("neutral", sample.label)),
    sample.reason && notice("warn", withoutFlags(sample.reason)),
    sample.failed_checks.length > 0 && notice("warn", bullets(sample.failed_checks.map(withoutFlags))),
    stale.reason && notice("warn", stale.reason),
    row(
      results.summary && place("Its rows in every table", "tables", { only: id }),
      sample.patient_page && place("The patient's page", "patients", { page: sample.patient_page }),
      results.summary && sample.status === "ok" && button("Do the findings depend on it?", ask, small),
      sample.status !== "excluded" && button("Exclude", () => exclude(true), small),
      sample.can_include && button("Include it again", () => exclude(false), small),
    ),
    section("Findings", sample.findings, (findings) => bullets(findings.map(({ text }) => text))),
    section("Measures", sample.measures, (measures) => h("div.measures", facts(measures.map(measure)))),
    !results.summary && h("p.soft", "Its measures appear here after the analysis."),
    section("Sample sheet", Object.entries(sample.cells), facts),
    section("Files", sample.files, bullets),
  ];
}
