// Studies in the trash: restore one, or delete it for good.

import { get, path, post, remove } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, moment } from "../lib/format.js";
import { go } from "../lib/route.js";
import { button } from "../parts/controls.js";
import { formDialog } from "../parts/dialog.js";
import { bullets, empty, page, row } from "../parts/states.js";
import { UNTITLED } from "../study/context.js";

export async function trashView() {
  const studies = await get("/api/conversations/trash");
  const list = studies.length
    ? h("div.card", h("ul.lines", studies.map(entry)))
    : empty("trash", "The trash is empty", "A study that you remove waits here until you delete it.");
  return page("Trash", "Deleting a study deletes its conversation, with its uploads and what the chat made. You see each file first.", list);
}

/** A file's path within the study's own folder. */
const within = (id, file) => file.split(`/${id}/`).at(-1);

function entry({ id, title, trashed, turn_count: turns }) {
  const [name, address] = [title || UNTITLED, path`/api/conversations/${id}`];
  const purge = async () => {
    const { kept, uploads, made } = await get(`${address}/purge`);
    const named = (heading, paths) =>
      paths.length > 0 &&
      h("section.files", { "aria-label": heading }, h("h3", heading), bullets(paths.map((one) => within(id, one))));
    const content = [
      h("p", "Its conversation cannot be brought back. Data folders and their result folders stay."),
      named("Made by the chat, and deleted", made),
      named("Uploaded, and deleted", uploads),
      named("In use elsewhere, and kept", kept),
    ];
    const forGood = () => remove(`${address}/purge`).then(() => go());
    formDialog(`Delete ${name}?`, "Delete for good", forGood, content, "danger");
  };
  return h(
    "li",
    h("span", h("b", name), h("small", `${counted(turns, "turn")} · removed ${moment(trashed)}`)),
    row(
      button("Restore", () => post(`${address}/restore`).then(() => go()), {
        look: "plain.small",
        "aria-label": `Restore ${name}`,
      }),
      button("Delete", purge, { look: "quiet.small", "aria-label": `Delete ${name}` }),
    ),
  );
}
