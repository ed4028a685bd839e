// The Chat tab: the turns so far, the one that is being answered, and the box for the next.

import { refreshActivity } from "../lib/activity.js";
import { events, get, patch, remove } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { go, link } from "../lib/route.js";
import { button, checkbox, download } from "../parts/controls.js";
import { empty, notice, row } from "../parts/states.js";
import { toast } from "../parts/toast.js";
import { createStudy, studyLink } from "../study/context.js";
import { composer } from "./composer.js";
import { liveTurn, pastTurn } from "./turn.js";

const STARTERS = ["What is in this folder?", "Summarise the findings", "Which samples should I worry about?"];
const FORMATS = { pdf: "PDF", html: "HTML", markdown: "Markdown" };
const NEAR_END_PIXELS = 120;

export async function chatTab(study) {
  const session = await get(study.root); // before the turns, so that one that is just ending is in either
  const [turns, models] = await Promise.all([study.get("turns"), get("/api/llm/config")]);
  const log = h("div.turns");
  const [tools, welcome] = [h("div.row.end"), h("div")];
  const thread = h(
    "div.thread",
    { tabindex: 0, role: "group", "aria-label": "Conversation" },
    h("div.column", tools, welcome, log),
  );
  const spoken = h("p.unseen", { role: "status" });
  let shown = [];

  const reload = async () => show(await study.get("turns"));
  const accept = () => {
    const stream = events("POST", `${study.root}/proposals`, { turn: shown.length }, study.signal);
    return follow(shown.at(-1).proposals.every(({ kind }) => kind === "run") ? "Run it." : "I accept that.", stream);
  };
  const allowRuns = async (allowed) => Object.assign(session, await patch(study.root, { allows_runs: allowed }));
  const actions = {
    accept,
    allow: () => allowRuns(true).then(accept),
    decline: () => remove(`${study.root}/proposals`).then(reload),
    retry: (turn) => box.restore(turn, { send: true }),
    edit: (turn) => box.restore(turn, { send: false }),
  };

  /** Draws the new turns, and again the one before them, whose buttons are spent. */
  function show(all) {
    const from = Math.max(shown.length - 1, 0);
    const drawn = (turn, place) => pastTurn(study, turn, all[place + 1] ? { next: all[place + 1] } : { actions });
    for (const old of [...log.children].slice(from)) old.remove();
    log.append(...all.slice(from).map((turn, place) => drawn(turn, from + place)));
    shown = all;
    fill(tools, all.length > 0 && conversationTools(study, session, allowRuns));
  }

  /** Resolves to whether the turn was stored. */
  const follow = async (question, stream) => {
    const live = liveTurn(question);
    log.querySelector(".unanswered")?.remove();
    const spent = [...log.querySelectorAll(".proposal button, .notice button")];
    for (const one of spent) one.disabled = true;
    log.append(live.element);
    fill(welcome);
    box.setAnswering(true);
    thread.scrollTop = thread.scrollHeight;
    try {
      for await (const event of stream) {
        if (event.type === "failed") throw new Error(event.text);
        live.hear(event);
      }
      await reload();
      spoken.textContent = shown.at(-1)?.turn.steps.at(-1)?.text ?? "";
      if (outline(await get(study.root)) !== outline(study.session) && !study.signal.aborted) go();
      return true;
    } catch (error) {
      live.fail(error.message);
      for (const one of spent) one.disabled = false;
      return study.signal.aborted; // the page moved on, and the turn goes on without it
    } finally {
      box.setAnswering(false);
      refreshActivity();
    }
  };
  const box = composer(study, models, (message) =>
    follow(message.text, events("POST", `${study.root}/message`, message, study.signal)),
  );

  show(turns);
  if (!turns.length) fill(welcome, introduction(study, models, box));
  if (session.answering)
    follow(session.answering, events("GET", `${study.root}/message/events`, undefined, study.signal));
  keepAtEnd(thread, log);
  const setUp = turns.length > 0 && notice("info", h("p", "Chat needs a model."), setUpLink());
  return [thread, spoken, h("div.column", models.usable.length ? box : setUp)];
}

/** A turn can give the study its title, or a folder. */
const outline = ({ title, sources }) => [title, ...sources.map(({ id }) => id)].join();

const setUpLink = () => h("a.button.primary", { href: link(["models"]) }, "Set up a model");

function introduction(study, models, box) {
  if (!models.usable.length)
    return empty("chat", "Chat needs a model", "Everything else on this page works without one.", setUpLink());
  const starters = study.source ? STARTERS.map((text) => button(text, () => box.suggest(text))) : [];
  const text = "Nothing runs until you agree. An underlined value is printed from the results, and tells what it is.";
  return empty("chat", "Ask about your study", text, ...starters);
}

function conversationTools(study, session, allowRuns) {
  const begin = async () => go(studyLink(await createStudy((await get(study.root)).sources), "chat"));
  const onchange = ({ target }) =>
    allowRuns(target.checked).catch((error) => {
      target.checked = session.allows_runs;
      toast(error.message, { isError: true });
    });
  return row(
    checkbox("Run without asking", { checked: session.allows_runs, onchange }),
    Object.entries(FORMATS).map(([format, name]) =>
      Object.assign(download(name, study.url("export", { format }), "quiet.small"), { ariaLabel: `Save as ${name}` }),
    ),
    button("New conversation", begin, { look: "quiet.small", symbol: "plus", title: "With the same folders" }),
  );
}

/** Follows new text, unless the user has scrolled up to read. */
function keepAtEnd(thread, log) {
  let lastHeight = 0;
  new ResizeObserver(() => {
    if (lastHeight - thread.scrollTop - thread.clientHeight < NEAR_END_PIXELS) thread.scrollTop = thread.scrollHeight;
    lastHeight = thread.scrollHeight;
  }).observe(log);
}
