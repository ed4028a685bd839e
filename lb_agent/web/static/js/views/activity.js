// Recent jobs of every study, with the runs that the sensors and commands started.

import { onActivity } from "../lib/activity.js";
import { fill, h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { jobSummary } from "../parts/job.js";
import { empty, page } from "../parts/states.js";
import { studyLink } from "../study/context.js";

export async function activityView(_, signal) {
  const list = h("div.stack");
  const entry = (job) => {
    const dataset = job.session
      ? h("a", { href: studyLink(job.session, "data", { source: job.dataset }) }, job.dataset)
      : job.dataset || "A new folder";
    return h("article.card", h("div.row.spread", h("h2", dataset), h("small", moment(job.created))), jobSummary(job));
  };
  const none = empty("activity", "Nothing has run yet", "Analyses and follow-ups will be listed here.");
  onActivity(({ jobs }) => fill(list, jobs.length ? jobs.map(entry) : none), signal);
  return page("Activity", "A job goes on when you close this page.", list);
}
