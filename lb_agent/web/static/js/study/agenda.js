// The Agenda tab: each question that the analysis raised or was asked, its stage, its verdict and its run.

import { isActive, onActivity } from "../lib/activity.js";
import { remove } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, inWords, withoutFlags } from "../lib/format.js";
import { button, newTab } from "../parts/controls.js";
import { badge, bullets, empty, facts, lazyFold, loaded, row } from "../parts/states.js";
import { picture } from "./results.js";
import { tableTitle } from "./tables.js";

const STAGES = {
  generated: ["neutral", "Over the budget"],
  pending: ["info", "Waiting to run"],
  blocked: ["warn", "Blocked"],
  actioned: ["neutral", "Answered"],
};

/** It fills while a job runs. */
export async function agendaTab(study) {
  const draw = async () => agenda(study, ...(await Promise.all([study.get("agenda"), study.get("follow-ups")])));
  const list = loaded(draw, { selector: "div.sheet" });
  let answering;
  onActivity(({ jobs }) => {
    const job = jobs.find((one) => one.dataset === study.source.id && isActive(one));
    const now = job?.step === "follow_up" ? job.progress.text : undefined;
    if (list.isConnected && now !== answering) list.reload();
    answering = now;
  }, study.signal);
  return list;
}

function agenda(study, concepts, requests) {
  if (concepts.length + requests.length === 0) {
    return empty(
      "check",
      "No questions yet",
      "An analysis follows up what it finds. Each question appears here with its answer.",
    );
  }
  const answered = concepts.filter((concept) => concept.lifecycle_stage === "actioned").length;
  const ask = h("a", { href: study.link("figures") }, "select samples or a region in a figure");
  return [
    h("p.soft", `${counted(concepts.length, "question")}, ${answered} answered. To ask your own, `, ask, "."),
    concepts.map((concept) => conceptCard(study, concept, requests.find(isOf(concept)))),
    requests.filter((request) => !concepts.some((one) => isOf(one)(request))).map((one) => requestCard(study, one)),
  ];
}

const isOf = (concept) => (request) => request.novelty_key === concept.novelty_key;

function withdrawButton(study, { key }) {
  return button("Withdraw", () => study.startJob(`follow-ups/${key}`, undefined, remove), { look: "plain.small" });
}

/** A question that was asked, and is not on the agenda: its run was stopped, or the data have changed under it. */
function requestCard(study, request) {
  const stage = request.problem ? ["warn", "No longer fits the data"] : STAGES.pending;
  return h(
    "article.card",
    h("div.row.spread", badge(...stage), withdrawButton(study, request)),
    h("h2", request.question ?? inWords(request.request.kind)),
    request.problem && h("p", withoutFlags(request.problem)),
  );
}

function conceptCard(study, concept, request) {
  const { result } = concept;
  const verdict = concept.verdict_text && badge(concept.verdict_tone, concept.verdict_text.replace(/\.$/, ""));
  return h(
    "article.card",
    h(
      "div.row.spread",
      row(badge(...STAGES[concept.lifecycle_stage]), verdict),
      row(concept.run_url && newTab("Dagster run", concept.run_url), request && withdrawButton(study, request)),
    ),
    h("div", h("small", topic(concept)), h("h2", concept.question)),
    result && h("p", withoutFlags(result.answer || result.blocked)),
    lazyFold("Evidence and limits", () => evidence(study, concept)),
  );
}

/** A question often says "it". The key says what that is. */
function topic({ novelty_key: key, kind, parameters }) {
  const subject = key.slice(kind.length + 1).replace(/ \(?[0-9a-f]{8}\)?(?=,|$)/, "");
  return `${inWords(kind)} · ${subject === parameters.matrix ? inWords(subject) : subject}`;
}

function evidence(study, concept) {
  const figure = concept.result?.figure;
  const tables = concept.tables.map((table) => h("a", { href: study.link("tables", { table }) }, tableTitle(table)));
  const pairs = [
    ["Raised by", bullets(concept.raised_because.map(withoutFlags))],
    ["Checked by", concept.verification_standard],
    ["Limits", bullets(concept.interpretation_limits)],
    ["Tables", bullets(tables)],
  ];
  return h(
    "div.stack",
    figure && concept.picture && [picture(study, concept.picture, figure.title), h("p.soft", figure.caption)],
    facts(pairs.filter(([, value]) => value)),
  );
}
