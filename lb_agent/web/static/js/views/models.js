// Model profiles: add one, choose one, test one. A key goes in, and never comes back.

import { get, patch, path, post, remove } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { inWords } from "../lib/format.js";
import { go } from "../lib/route.js";
import { button, checkbox, field, select } from "../parts/controls.js";
import { confirmDialog, formDialog } from "../parts/dialog.js";
import { badge, card, empty, facts, notice, page, row } from "../parts/states.js";

const CONFIG = "/api/llm/config";
const PROTOCOLS = [
  ["openai", "OpenAI Chat Completions"],
  ["responses", "OpenAI Responses"],
  ["anthropic", "Anthropic"],
];

export async function modelsView() {
  const config = await get(CONFIG);
  const add = button("Add a model", () => addDialog(config), { look: "primary", symbol: "plus" });
  const saved = config.profiles.map(({ name }) => name);
  const unsaved = config.usable.filter((name) => !saved.includes(name));
  const isRemoved = !config.ready && !saved.includes(config.in_use) && config.usable.length > 0;
  return page(
    "Models",
    "Only the chat needs one. A remote model sees summaries, and no rows, sample IDs or file names.",
    isRemoved && notice("warn", "No model is in use. Choose one: none takes the place of another by itself."),
    config.profiles.map((profile) => profileCard(profile, profile.name === config.in_use)),
    unsaved.map((name) =>
      card(
        name,
        name === config.in_use && badge("good", "In use"),
        h("p.soft", "This machine already has its key."),
        name !== config.in_use && row(useButton(name)),
      ),
    ),
    saved.length + unsaved.length ? row(add) : empty("chip", "No model profiles", "Add one to use the chat.", add),
  );
}

const useButton = (name) =>
  button("Use this model", () => patch(CONFIG, { name }).then(() => go()), { look: "plain.small" });

function profileCard({ name, model, url, local, has_key: hasKey, key_variable: variable }, isInUse) {
  const outcome = h("div", { role: "status" });
  const test = async () => {
    const probe = await post("/api/llm/probe", { name });
    fill(outcome, notice(probe.calls_tools ? "good" : "bad", probe.calls_tools && "It works. ", probe.detail));
  };
  const forget = () => {
    confirmDialog(`Remove ${name}?`, "Its conversations stay, and so does its key.", "Remove", () =>
      remove(CONFIG + path`/${name}`).then(() => go()),
    );
  };
  return card(
    name,
    row(
      hasKey === false && badge("bad", "Key missing"),
      local ? badge("warn", "Local: sees patient data") : badge("neutral", "Remote"),
      isInUse && badge("good", "In use"),
    ),
    facts([
      ["Model", model],
      ["Address", url],
      ...(variable ? [["Key", variable]] : []),
    ]),
    hasKey === false && notice("warn", `Set ${variable} where you start lb ui, and start it again.`),
    row(
      !isInUse && useButton(name),
      button("Test", test, { look: "plain.small" }),
      button("Remove", forget, { look: "quiet.small" }),
    ),
    outcome,
  );
}

function addDialog({ providers, profiles, has_keyring: hasKeyring }) {
  const input = (name, attributes) =>
    h("input", { name, required: true, autocomplete: "off", spellcheck: "false", ...attributes });
  const server = h(
    "fieldset.stack",
    { hidden: true, disabled: true },
    field("Address", input("url", { type: "url" }), "Such as http://127.0.0.1:8080/v1"),
    field("Protocol", select(PROTOCOLS, null, { name: "protocol" })),
    field(
      "Variable with its key",
      input("variable", { required: false, pattern: "[A-Z_][A-Z0-9_]*" }),
      "If it needs a key from the environment of lb ui: that variable's name, such as LAB_KEY.",
    ),
    checkbox("It is local: it may see sample IDs, rows and file names", { name: "local" }),
  );
  const onchange = ({ target }) => (server.hidden = server.disabled = target.value !== "");
  const places = [
    ...providers.map((name) => [name, name === "openai" ? "OpenAI" : inWords(name)]),
    ["", "A server of your own"],
  ];
  const replacing = h("div");
  const oninput = ({ target }) => {
    const old = profiles.find(({ name }) => name === target.value);
    fill(replacing, old && checkbox(`Replace ${old.name}, which is ${old.model} at ${old.url}`, { required: true }));
  };
  const save = async ({ provider, key, local, variable, ...profile }) => {
    // A server of one's own has no usual name for its key, and must not be sent a provider's.
    const named = key && !provider ? `LB_KEY_${profile.name.toUpperCase().replace(/[^A-Z0-9]/g, "_")}` : null;
    await post(CONFIG, {
      ...profile,
      provider: provider || null,
      key: key || null,
      key_variable: variable || named,
      local: Boolean(local),
    });
    go();
  };
  formDialog("Add a model", "Save", save, [
    field("Where it runs", select(places, null, { name: "provider", autofocus: true, onchange })),
    server,
    field("Model", input("model"), "As its provider spells it."),
    field("Name", input("name", { oninput }), "Your own short name for it, without spaces."),
    replacing,
    hasKeyring
      ? field(
          "API key",
          input("key", { type: "password", required: false }),
          "If it needs one. It is kept in the system's keyring.",
        )
      : h("small", "This machine has no keyring, so a key must be in a variable when lb ui starts."),
  ]);
}
