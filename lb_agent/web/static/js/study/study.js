// The frame of a study: its title, its folders, the job in progress, and the tabs.

import { patch, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { go, link } from "../lib/route.js";
import { chatTab } from "../chat/chat.js";
import { button, field, iconButton, select } from "../parts/controls.js";
import { formDialog } from "../parts/dialog.js";
import { jobBar } from "../parts/job.js";
import { pickFolder } from "../parts/picker.js";
import { empty, loaded, row } from "../parts/states.js";
import { hideProblem, hideToast, toast } from "../parts/toast.js";
import { agendaTab } from "./agenda.js";
import { openStudy, studyLink, UNTITLED } from "./context.js";
import { dataTab } from "./data.js";
import { downloadsTab } from "./downloads.js";
import { figuresTab } from "./figures.js";
import { unconfirmedWarning } from "./groups.js";
import { patientsTab } from "./patients.js";
import { reportTab } from "./report.js";
import { staleWarning } from "./results.js";
import { openSample } from "./sample.js";
import { signatureTab } from "./signature.js";
import { tablesTab } from "./tables.js";

const TABS = new Map([
  ["data", ["Data", dataTab]],
  ["report", ["Report", reportTab]],
  ["patients", ["Patients", patientsTab]],
  ["signature", ["Signature", signatureTab]],
  ["figures", ["Figures", figuresTab]],
  ["tables", ["Tables", tablesTab]],
  ["agenda", ["Agenda", agendaTab]],
  ["downloads", ["Downloads", downloadsTab]],
  ["chat", ["Chat", chatTab]],
]);
const PATIENCE_MILLISECONDS = 300; // the old tab stays so long, and a quick new one replaces it without a flash

export async function studyView({ parts: [, id, asked], params }, signal) {
  const study = await openStudy(id, params.source, signal);
  const tab = TABS.has(asked) ? asked : "data";
  const [title, draw] = TABS.get(tab);
  const content = loaded(async (reload) => (study.source || tab === "chat" ? draw(study, reload) : noFolder(study)), {
    text: tab === "data" ? "Looking at the folder" : "Loading",
    selector: `div.scroller.${tab}-tab`,
  });
  const tabs = [...TABS].map(([name, [text]]) =>
    h("a", { href: study.link(name), "aria-current": name === tab && "page" }, text),
  );
  const run =
    study.source && button("Run analysis", () => study.startJob("autopilot"), { look: "primary", symbol: "play" });
  const stale = run && tab !== "data" && staleWarning(study); // the Data tab's plan says so itself
  const onEnd = () => {
    hideProblem();
    if (stale) stale.check();
    if (tab !== "chat") content.reload();
  };
  const jobs = run && jobBar(study, run, onEnd);
  if (params.sample && study.source && !signal.aborted) openSample(study, params.sample);
  await Promise.race([content.ready, new Promise((resolve) => setTimeout(resolve, PATIENCE_MILLISECONDS))]);
  document.title = `${title} · ${study.session.title || UNTITLED} · Plasmagraph`;
  const head = h("div.study-head", heading(study, tab, run), h("nav.tabs", { "aria-label": "Study" }, tabs));
  return [head, jobs, tab !== "data" && unconfirmedWarning(study), stale, content];
}

const place = ({ folder, analysis }) => (analysis ? `${folder} · analysis ${analysis}` : folder);

function heading(study, tab, run) {
  const { session, source } = study;
  const onchange = ({ target }) => go(study.link(tab, { source: target.value }));
  const folders = session.sources.map((one) => [one.id, place(one)]);
  const choice =
    tab === "chat"
      ? h("small", `Questions are about ${session.sources.at(-1)?.title}, unless you name another folder.`)
      : select(folders, source?.id, { "aria-label": "Folder", onchange });
  return h(
    "header.row.spread",
    h(
      "div.title",
      row(
        h("h1", session.title || UNTITLED),
        iconButton("edit", "Rename", () => rename(study)),
      ),
      folders.length > 1 ? choice : h("small", source && place(source)),
    ),
    row(
      iconButton("trash", "Move to the trash", () => trash(session)),
      source && addFolderButton(study, "plain"),
      run,
    ),
  );
}

function addFolderButton(study, look) {
  const add = async (folder) => {
    const source = await post(`${study.root}/sources`, { path: folder });
    go(study.link("data", { source: source.id }));
  };
  return button("Add a folder", () => void pickFolder(add), { look, symbol: "plus" });
}

function noFolder(study) {
  const text = "Add the folder that holds your data and its sample sheet.";
  return empty("folder", "This study has no data yet", text, addFolderButton(study, "primary"));
}

function rename({ root, session }) {
  const input = h("input", { name: "title", value: session.title, required: true, autofocus: true });
  formDialog("Rename the study", "Rename", (values) => patch(root, values).then(() => go()), field("Title", input));
}

async function trash({ id }) {
  await post("/api/conversations/trash", { thread_ids: [id] });
  const undo = async () => {
    await post(path`/api/conversations/${id}/restore`);
    hideToast();
    go(studyLink(id));
  };
  go(link([]));
  toast("Moved to the trash. Its data and results are untouched.", {
    offer: button("Undo", undo, { look: "plain.small" }),
  });
}
