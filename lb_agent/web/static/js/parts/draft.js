// A drafted change to a skill, as red and green hunks to accept or reject.

import { get, path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { link } from "../lib/route.js";
import { button } from "./controls.js";
import { confirmDialog } from "./dialog.js";
import { badge, loaded, notice, row } from "./states.js";

const STATUSES = {
  pending: ["info", "Awaits your review"],
  accepted: ["good", "Accepted"],
  rejected: ["neutral", "Rejected"],
  partly_accepted: ["good", "Partly accepted"],
  conflict: ["warn", "Conflicts"],
};

export function draftCard(id, onDecided) {
  const address = path`/api/skills/drafts/${id}`;
  return loaded(
    async (reload) => {
      const draft = await get(address);
      const decide = async (decision, hunks) => {
        await post(address, { decision, hunks: hunks.map((hunk) => hunk.id) });
        await Promise.all([reload(), onDecided?.()]);
      };
      const withdrawal = (hunk) => {
        const text = "The skill goes back to what it said. To have this change again, draft it anew.";
        const ask = () => {
          confirmDialog(`Withdraw change ${hunk.id}?`, text, "Withdraw", () => decide("reject", [hunk]));
        };
        return button("Withdraw", ask, { look: "quiet.small", "aria-label": `Withdraw change ${hunk.id}` });
      };
      const choices = (hunks, subject, suffix = "") => {
        const choice = (verb, symbol, disabled) => {
          return button(verb + suffix, () => decide(verb.toLowerCase(), hunks), {
            look: "plain.small",
            symbol,
            disabled,
            "aria-label": `${verb} ${subject}`,
          });
        };
        return row(
          choice(
            "Accept",
            "check",
            hunks.some((hunk) => hunk.conflicts),
          ),
          choice("Reject", "close"),
        );
      };
      const pending = draft.hunks.filter((hunk) => hunk.status === "pending");
      return [
        h(
          "header",
          h("h3", "Change to ", h("a", { href: link(["skills"], { key: draft.key }) }, skillName(draft.key))),
          badge(...STATUSES[draft.status]),
        ),
        h("p", draft.reason),
        draft.status === "conflict" &&
          notice("warn", "The skill has changed since. Reject this, and ask for a new draft."),
        draft.hunks.map((hunk) => {
          const decision =
            hunk.status === "pending"
              ? choices([hunk], `change ${hunk.id}`)
              : row(badge(...STATUSES[hunk.status]), hunk.status === "accepted" && withdrawal(hunk));
          return h(
            "div.hunk",
            h("div.row.spread", h("small", `Change ${hunk.id} of ${draft.hunks.length}`), decision),
            diff(hunk),
          );
        }),
        pending.length > 0 &&
          h(
            "div.row.spread",
            h("small", "A change has no effect until you accept it."),
            pending.length > 1 && choices(pending, "all changes", " all"),
          ),
      ];
    },
    { selector: "section.card.draft" },
  );
}

export const skillName = (key) => key.split(":").at(-1);

function diff({ before, removed, added, after }) {
  const lines = (tag, texts) => texts.map((text) => h(tag, text || " "));
  return h("div.diff", lines("span", before), lines("del", removed), lines("ins", added), lines("span", after));
}
