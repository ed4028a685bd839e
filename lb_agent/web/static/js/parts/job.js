// One job: how far it is, or how it ended, and its run in Dagster. A study shows its latest in a bar.

import { isActive, onActivity, refreshActivity } from "../lib/activity.js";
import { path, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { inWords, withoutFlags } from "../lib/format.js";
import { kept } from "../lib/storage.js";
import { button, iconButton, newTab } from "./controls.js";
import { badge, row } from "./states.js";

const KINDS = { autopilot: "Analysis", task: "Task", follow_up: "Follow-up" };
const ASKERS = {
  chat: "The chat's run",
  sensor: "Background run",
  sweep: "Background run",
  dagster: "Run from Dagster",
  command: "Run from a command",
};
const STATUSES = {
  queued: ["neutral", "queued"],
  running: ["info", "running"],
  cancelling: ["warn", "stopping"],
  succeeded: ["good", "finished"],
  failed: ["bad", "failed"],
  cancelled: ["neutral", "cancelled"],
};
const dismissed = kept("dismissed jobs", [], localStorage);

/** Calls `onEnd` when a job of this folder has ended, wherever it was started. */
export function jobBar(study, run, onEnd) {
  const bar = h("section.job-bar", { "aria-label": "Job" });
  const spoken = h("p.unseen", { role: "status" });
  let lastEnded;
  onActivity(({ jobs: all }) => {
    const jobs = all.filter((job) => job.dataset === study.source.id);
    const isOwn = (job) => job.session === study.session.id && job.asked_by === "page";
    const ownActive = jobs.find((job) => isActive(job) && isOwn(job));
    const job = ownActive ?? jobs.find(isActive) ?? worthShowing(jobs[0], isOwn);
    const ended = jobs
      .filter((one) => !isActive(one))
      .map((one) => one.id)
      .join();
    run.disabled = jobs.some(isActive);
    bar.hidden = !job || dismissed.read().includes(job.id);
    if (job) showJob(bar, job, !isActive(job) && endActions(study, job, bar));
    if (lastEnded !== undefined && ended !== lastEnded && !ownActive) {
      spoken.textContent = job?.message ?? "";
      onEnd();
    }
    lastEnded = ended;
  }, study.signal);
  return [bar, spoken];
}

/** Only a folder's latest job speaks for it. Of one that was asked for elsewhere, only bad news is shown. */
function worthShowing(latest, isOwn) {
  if (latest?.status !== "succeeded") return latest;
  if (!isOwn(latest)) return undefined;
  return latest.kind === "autopilot" ? { ...latest, message: "The report is ready." } : latest;
}

function endActions(study, job, bar) {
  const dismiss = () => {
    dismissed.write([job.id, ...dismissed.read()].slice(0, 100));
    bar.hidden = true;
  };
  const [tab, text] = job.kind === "follow_up" ? ["agenda", "See the agenda"] : ["report", "Read the report"];
  const next = h("a.button.plain.small", { href: study.link(tab), onclick: dismiss }, text);
  return [job.status === "succeeded" && next, iconButton("close", "Dismiss", dismiss)];
}

/** While only its progress changes, the buttons stay, so that no click on one is lost. */
function showJob(container, job, ...actions) {
  const state = [job.id, job.status].join();
  if (container.dataset.state !== state) fill(container, jobSummary(job, actions));
  else if (isActive(job)) container.querySelector(".progress").replaceWith(progress(job));
  container.dataset.state = state;
}

export function jobSummary(job, ...actions) {
  const [tone, state] = job.unanswered ? ["warn", "not answered"] : STATUSES[job.status];
  const run = job.runs.at(-1);
  const cancel = async () => {
    await post(path`/api/jobs/${job.id}/cancel`);
    await refreshActivity();
  };
  return h(
    "div.job",
    badge(tone, `${KINDS[job.kind] ?? ASKERS[job.asked_by]} ${state}`),
    isActive(job) ? progress(job) : h("p", withoutFlags(job.message) || job.progress.text),
    row(
      run && newTab("Dagster run", run.url),
      isActive(job) && button("Cancel", cancel, { look: "plain.small" }),
      actions,
    ),
  );
}

function progress({ progress: { text, share }, step, steps_done: done, runs }) {
  const run = runs.at(-1);
  const isCounted = share === null && step && run.steps > 1;
  const detail = isCounted && ` · ${inWords(step)}, step ${Math.min(done + 1, run.steps)} of ${run.steps}`;
  const value = isCounted ? done / run.steps : share;
  return h("div.progress", h("p", text, h("span.soft", detail)), h("progress", { value, "aria-label": "Progress" }));
}
