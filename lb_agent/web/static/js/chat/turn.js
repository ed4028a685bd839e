// One turn: the question, the model's words, each tool that it used, and what those made.

import { fill, h } from "../lib/dom.js";
import { fileName, inWords, listing, moment } from "../lib/format.js";
import { marked, prose } from "../lib/prose.js";
import { button, download, newTab } from "../parts/controls.js";
import { draftCard } from "../parts/draft.js";
import { badge, facts, lazyFold, notice, row, waiting } from "../parts/states.js";
import { picture, resultTable } from "../study/results.js";

const asked = (question) => h("p.question", h("span.unseen", "You: "), question);

const cited = ({ name, source }, text) =>
  h("data.cited", { tabindex: 0, "data-tip": `${name}\n${source}`, "aria-description": `${name}, from ${source}` }, text);

/** The last turn has `actions`, and an earlier one its `next`. */
export function pastTurn(study, { turn, html, proposals, artifacts, skill_drafts: drafts }, { actions, next }) {
  const words = ({ citations }, index) => html[index] && prose(html[index], (place) => cited(citations[place]));
  return h(
    "article.turn",
    asked(turn.question),
    turn.images.length > 0 &&
      h(
        "div.row.end.thumbnails",
        turn.images.map((path) => picture(study, path, fileName(path))),
      ),
    turn.steps.map((step, index) => [words(step, index), step.tools.map((tool) => toolCall(tool))]),
    turn.unverified.length > 0 &&
      notice("warn", `Written by the model, and not taken from a result: ${listing([...new Set(turn.unverified)], 20)}.`),
    turn.error && failure(turn, actions),
    proposals.length > 0 && proposalCard(proposals, !turn.declined && actions, next?.turn.steps[0]?.accepted),
    artifacts.map((one) => artifact(study, one)),
    drafts.map((id) => draftCard(id)),
    h("small", `${turn.model} · ${moment(turn.time)}`),
  );
}

function failure(turn, actions) {
  const choices = actions && [
    button("Retry", () => actions.retry(turn), { look: "plain.small" }),
    button("Edit the message", () => actions.edit(turn), { look: "quiet.small" }),
  ];
  return notice(turn.error.kind === "TurnStopped" ? "neutral" : "bad", h("p", turn.error.message), row(choices));
}

function proposalCard(proposals, actions, wasAccepted) {
  const areRuns = proposals.every(({ kind }) => kind === "run");
  const outcome = wasAccepted ? badge("good", "Accepted") : badge("neutral", "Not accepted");
  return h(
    "section.card.proposal",
    { "aria-label": "Proposal" },
    proposals.map(({ title, facts: stated, listing: lines }, place) => [
      h("header", h("h3", title), place === 0 && (actions ? badge("info", "Waits for you") : outcome)),
      facts(Object.entries(stated)),
      lines && h("pre", { tabindex: 0 }, lines),
    ]),
    actions &&
      row(
        button(areRuns ? "Run" : "Accept", actions.accept, { look: "primary" }),
        button("Not now", actions.decline),
        areRuns && button("Run, and allow runs in this conversation", actions.allow, { look: "quiet" }),
      ),
  );
}

/** The time since it was made, for as long as it is on the page. It is not read aloud. */
function stopwatch() {
  const [start, clock] = [Date.now(), h("span.elapsed", { "aria-hidden": true })];
  const timer = setInterval(() => {
    const seconds = Math.round((Date.now() - start) / 1000);
    clock.textContent = seconds < 60 ? `${seconds} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
    if (!clock.isConnected) clearInterval(timer);
  }, 1000);
  return clock;
}

export function liveTurn(question) {
  const doing = h("span", "Thinking…");
  const status = h("div", waiting([doing, stopwatch()]));
  const element = h("article.turn", asked(question), status);
  const calls = new Map();
  let words = null;
  const add = (node) => element.insertBefore(node, status);
  return {
    element,
    hear({ type, text, citation, restarts, tool }) {
      if (type === "text") {
        words ??= add(h("p.streamed"));
        words.append(...(citation ? [cited(citation, text)] : marked(text)));
      } else if (type === "tool_progress") {
        if (restarts) words?.replaceChildren();
        fill(doing, text);
      } else if (type === "tool_started") {
        words = null;
        calls.set(tool.id, add(toolCall(tool, true)));
        fill(doing, "Working…");
      } else if (type === "tool_finished") {
        calls.get(tool.id)?.replaceWith(toolCall(tool));
        fill(doing, "Thinking…");
      }
    },
    fail(reason) {
      element.classList.add("unanswered");
      fill(status, notice("bad", reason));
    },
  };
}

function toolCall({ name, arguments: given, result }, isRunning = false) {
  const ending = result?.failure
    ? badge("bad", inWords(result.failure))
    : result && !result.data.proposed
      ? badge("good", "Done")
      : badge("neutral", result ? "Proposed" : "Not run");
  const pairs = Object.entries(given).map(([key, value]) => [
    key,
    typeof value === "string" ? h("pre", value) : JSON.stringify(value),
  ]);
  return h(
    "details.tool",
    h("summary", h("span", inWords(name)), isRunning ? badge("info", "Running") : ending),
    pairs.length > 0 && facts(pairs),
    result && h("pre", { tabindex: 0 }, result.text),
    row(result?.run_ids.map((id) => newTab("Dagster run", `/dagster/runs/${encodeURIComponent(id)}`))),
  );
}

function artifact(study, { kind, path, title, caption }) {
  const isOfSource = study.session.sources.length === 1; // or an ID might open its namesake in another folder
  const open = ["report", "code"].includes(kind) && newTab("Open", `${study.url("artifact", { path })}#served`);
  return h(
    "section.card",
    h("header", h("h3", title), row(open, download("Download", study.url("file", { path }), "quiet.small"))),
    kind === "figure" && picture(study, path, title),
    caption && h("p.soft", caption),
    /\.(tsv|parquet)$/.test(path) &&
      lazyFold("Show the table", () => resultTable(study, path, { limit: 10, isOfSource })),
  );
}
