// The Signature tab: the few markers that stand for the classifier, their formula, and how well they did.

import { h } from "../lib/dom.js";
import { count, counted, inWords, rounded } from "../lib/format.js";
import { button, download } from "../parts/controls.js";
import { bullets, card, empty, facts, notice, row } from "../parts/states.js";
import { toast } from "../parts/toast.js";
import { figureCard, resultsTab, resultTable } from "./results.js";

const TABLES = [
  ["Markers", "tables/signature_markers.tsv"],
  ["Thresholds", "tables/signature_sensitivity.tsv"],
  ["Within batches and other confounders", "tables/signature_baselines.tsv"],
  ["Each person's held-out score", "tables/signature_scores.tsv"],
];

export const signatureTab = resultsTab((study, { summary: { signature, label, findings }, figures, files }) => {
  const has = (wanted) => files.some(({ path }) => path === wanted);
  if (!signature) {
    return empty("activity", "No signature", "A study gets one beside its classifier, which needs cases and controls.");
  }
  if (signature.auc_ci && signature.auc_ci[0] <= 0.5) {
    const text = `The AUC is ${area(signature)}, by ${signature.evaluation}. So no marker is put forward.`;
    return empty("activity", "Not clearly better than chance", text);
  }
  const ties = findings.filter(({ kind }) => kind === "confounder").map(({ text }) => text);
  const model = has("model.json") && download("The model", study.url("file", { path: "model.json" }), "plain.small");
  return h(
    "div.sheet",
    card(
      `A signature of ${counted(signature.features.length, "marker")}`,
      model,
      signature.not_scored && notice("warn", signature.not_scored),
      ties.length > 0 && notice("warn", h("div", h("strong", "It may be reading something else"), bullets(ties))),
      facts([...performance(signature, label), ...formulas(signature)]),
      h("p.soft", "The score is the log odds of being a case. Values are in the units of the training table."),
    ),
    figures.filter(({ name }) => name === "signature").map((figure) => figureCard(study, figure)),
    TABLES.map(([title, path]) => has(path) && card(title, null, resultTable(study, path, { limit: 12 }))),
  );
});

const area = ({ auc, auc_ci: [low, high] }) => `${auc.toFixed(2)} (95% CI ${low.toFixed(2)} to ${high.toFixed(2)})`;

function performance(signature, label) {
  if (signature.auc == null) return [];
  const { cases, controls, evaluation, full_auc: full, thresholds } = signature;
  const percent = (share) => `${(100 * share).toFixed(1)}%`;
  const achieved = ([target, threshold]) =>
    signature[`sensitivity_at_${target}`] != null && [
      `Set for ${target}% specificity`,
      `From a score of ${rounded(threshold)}: sensitivity ${percent(signature[`sensitivity_at_${target}`])}, ` +
        `specificity ${percent(signature[`specificity_at_${target}`])}`,
    ];
  return [
    ["AUC", `${area(signature)}${full == null ? "" : `; ${full.toFixed(2)} with all features`}`],
    [inWords(evaluation), `${count(cases)} ${label.case} against ${count(controls)} ${label.control}`],
    ...Object.entries(thresholds).map(achieved).filter(Boolean),
  ];
}

function formulas({ formula, spreadsheet }) {
  const copy = () => navigator.clipboard.writeText(spreadsheet).then(() => toast("Copied."));
  return [
    ["Score", h("code.formula", formula.replace(/ ([+-]) (?=[\d.]+(e-?\d+)? \*)/g, "\n$1 "))],
    [
      "For a spreadsheet",
      h("div.stack", h("code.formula", spreadsheet), row(button("Copy", copy, { look: "plain.small" }))),
    ],
  ];
}
