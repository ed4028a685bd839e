// The Data tab: what the folder holds, what stands in the way, and what would be run.

import { path, post, remove } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, listing, sum, withoutFlags } from "../lib/format.js";
import { go } from "../lib/route.js";
import { button } from "../parts/controls.js";
import { confirmDialog } from "../parts/dialog.js";
import { badge, bullets, card, fold, loaded, notice, row } from "../parts/states.js";
import { dataTable } from "../parts/table.js";
import { studyLink } from "./context.js";
import { declarationsCard, declareDialog } from "./declare.js";
import { groupsCard } from "./groups.js";
import { openSample } from "./sample.js";
import { changeOptions, settingsCard } from "./settings.js";

const MOST_BUTTONS = 8;
const RESULT_STATES = {
  current: ["good", "Results are up to date"],
  out_of_date: ["warn", "Results are out of date"],
  not_run: ["neutral", "Not run yet"],
};

const advice = (texts) => bullets(texts.map(withoutFlags));

/** The last scan is shown at once. The plan needs a new one, which also tells whether the folder has changed. */
export async function dataTab(study, reload) {
  const [scan, declarations, { doubts }] = await Promise.all(
    ["scan", "declarations", "results"].map((name) => study.get(name)),
  );
  const redraw = ({ source }) => study.follow(source) || reload();
  const change = async (options, onSaved) => {
    const changed = await changeOptions(study, options);
    onSaved?.();
    await redraw(changed);
  };
  const plan = loaded(
    async () => {
      const fresh = await post(study.url("scan"));
      if (JSON.stringify({ ...fresh, plan: null, results: null }) !== JSON.stringify(scan)) reload();
      return planCard(study, fresh, said);
    },
    { text: "Planning" },
  );
  // The card of unknown tables takes the place of the lines for lb.toml.
  const said = (texts) =>
    texts.map((text) => declarations.unknown.reduce((own, one) => own.replace(one.advice, "Declare it below."), text));
  const declareButton = (file) => {
    const known = [...declarations.accepted, ...declarations.unknown.map(({ guess }) => guess)];
    const start = known.find((one) => one.file === file && !one.worksheet) ?? { file };
    const open = () => void declareDialog(study, start, redraw);
    return button("Declare", open, { look: "link", "aria-label": `Say how ${file} is read` });
  };
  const further = scan.warnings.filter((text) => !scan.blockers.some((blocker) => blocker.includes(text)));
  const table = (title, name, more) =>
    card(
      title,
      null,
      dataTable({
        title,
        key: `${study.source.id} ${name}`,
        limit: 10,
        read: (query) => study.get(name, query),
        ...more,
      }),
    );
  return h(
    "div.sheet",
    scan.blockers.length > 0 &&
      notice(
        "bad",
        h("div", h("strong", "This folder cannot be analysed yet"), advice(said(scan.blockers))),
        button("Look again", reload),
      ),
    overview(scan),
    further.length > 0 && warnings(said(further)),
    doubtsCard(study, doubts, scan),
    declarationsCard(study, declarations, change, redraw),
    h("div.pair", groupsCard(study, scan, change), plan),
    Object.keys(scan.samples).length > 0 &&
      table("Samples", "scan/samples", { openSample: (id) => openSample(study, id) }),
    table("Files", "scan/files", { rowAction: ([file, kind]) => kind === "table" && declareButton(file) }),
    settingsCard(study, scan, change),
    row(
      button("Look at the folder again", reload),
      button("Remove it from this study", () => removeFolder(study), { look: "quiet" }),
    ),
  );
}

function overview({ samples, files, assays, genome_build: build, sheets }) {
  const tile = (title, value, detail) => h("div", h("dt", title), h("dd", value, h("small", detail)));
  const tally = (title, counts) => {
    const parts = Object.entries(counts).map(
      ([status, number]) => `${count(number)} ${status === "ok" ? "usable" : status}`,
    );
    return tile(title, h("b", count(sum(Object.values(counts)))), parts.join(", "));
  };
  return h(
    "dl.tiles",
    tally("Samples", samples),
    tally("Files", files),
    tile(
      "Measurements",
      Object.values(assays).join(", ") || (samples.ok ? "Those of the sheet" : "None found"),
      build && `Genome ${build}`,
    ),
    tile("Sample sheet", sheets.join(", ") || "None found"),
  );
}

function warnings(texts) {
  const [first, further] = [texts.slice(0, 4), texts.slice(4)];
  const more = further.length > 0 && fold(`${count(further.length)} more`, advice(further));
  return notice("warn", h("div", h("strong", "Worth a look"), advice(first), more));
}

function doubtsCard(study, doubts, { options }) {
  const doubt = ({ text, samples }) => {
    const kept = samples.filter((id) => !options.exclude?.includes(id));
    const exclude = (ids) => button(`Exclude ${listing(ids, 2)}`, () => study.exclude(ids), { look: "plain.small" });
    const buttons = kept.length > MOST_BUTTONS ? exclude(kept) : kept.map((id) => exclude([id]));
    return h("div.stack", h("p", text), row(kept.length ? buttons : badge("warn", "Excluded from the next run")));
  };
  return doubts.length > 0 && card("Doubted samples", null, doubts.map(doubt));
}

function planCard(study, { plan, results, blockers }, said) {
  if (blockers.length)
    return card("Plan", badge("bad", "Blocked"), h("p.soft", "There will be a plan once the folder can be analysed."));
  if (!plan)
    return card(
      "Plan",
      badge("info", "Under way"),
      h("p.soft", "A run is under way. The Agenda shows its questions as they arise."),
    );
  const task = ({ key, title }) => {
    const run = () => study.startJob(path`tasks/${key}/run`);
    return h(
      "li",
      h("span", title),
      button("Run only this", run, { look: "link", "aria-label": `Run only this: ${title}` }),
    );
  };
  return card(
    "Plan",
    results && badge(...RESULT_STATES[results]),
    plan.tasks.length > 0 && h("ol.tasks", plan.tasks.map(task)),
    h(
      "p.soft",
      plan.tasks.length ? "Run analysis does all of this, then follows up what it finds." : "Nothing is left to run.",
    ),
    plan.missing.length > 0 && notice("warn", advice(said(plan.missing))),
  );
}

function removeFolder({ root, session, source }) {
  confirmDialog(
    `Remove ${source.title}?`,
    "It leaves this study. No data and no result is deleted.",
    "Remove",
    async () => {
      await remove(root + path`/sources/${source.id}`);
      go(studyLink(session.id));
    },
  );
}
