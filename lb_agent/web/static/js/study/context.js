// A study is a session of the API: its folders, and its conversation. The tabs ask the server through this.

import { refreshActivity } from "../lib/activity.js";
import { address, belowPage, get, path, post, remove } from "../lib/api.js";
import { listing } from "../lib/format.js";
import { go, link } from "../lib/route.js";
import { kept } from "../lib/storage.js";
import { toast } from "../parts/toast.js";

export const UNTITLED = "Untitled study";
export const studyLink = (id, tab = "data", params = {}) => link(["study", id, tab], params);

export async function openStudy(id, sourceId, signal) {
  const root = path`/api/session/${id}`;
  const session = await get(root);
  const withId = (wanted) => session.sources.find((one) => one.id === wanted);
  const source = withId(sourceId) ?? withId(session.default_source);
  const url = (name, query) => address(belowPage(`${root}/${name}`), { source: source?.id, ...query });
  return {
    root,
    session,
    source,
    signal,
    url,
    get: (name, query) => get(url(name, query)),
    link: (tab, params) => studyLink(id, tab, { source: session.sources.length > 1 ? source.id : null, ...params }),
    /** Groups that were chosen and not confirmed. They outlast the Data tab, and no job starts while there are any. */
    groupDraft: kept(`groups ${id} ${source?.id}`, null),
    async startJob(name, body, send = post) {
      if (this.groupDraft.read())
        throw new Error("You have changed the groups. Confirm groups first, or undo the change, in the Data tab.");
      const job = await send(url(name), body);
      await refreshActivity();
      this.follow(job.dataset);
    },
    /** Leave samples out of the next run, or take them in again. */
    async exclude(samples, excluded = true, onSaved) {
      const scan = await post(url("exclusions"), { samples, excluded });
      await onSaved?.();
      if (!this.follow(scan.source)) go();
      toast(`${listing(samples, 3)} will be ${excluded ? "left out of" : "part of"} the next run.`);
    },
    /** An analysis that another study has too is left to that one when this one changes it. True if it was. */
    follow(sourceId) {
      if (sourceId === source.id) return false;
      kept(`groups ${id} ${sourceId}`).write(this.groupDraft.read());
      go(studyLink(id, "data", { source: sourceId }));
      return true;
    },
    upload(file) {
      const body = new FormData();
      body.append("file", file);
      return post(`${root}/uploads`, body);
    },
  };
}

/** Resolves to its ID. One whose folder is refused is not left behind. */
export async function createStudy(sources = []) {
  const { id } = await post("/api/session");
  try {
    for (const { folder, analysis, out, options } of sources)
      await post(path`/api/session/${id}/sources`, { path: folder, name: analysis, out, options });
  } catch (error) {
    await post("/api/conversations/trash", { thread_ids: [id] });
    await remove(path`/api/conversations/${id}/purge`);
    throw error;
  }
  return id;
}
