// The options of a folder. Their names and descriptions come from the server, so a new one needs nothing here.

import { get, patch, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { inWords, withoutFlags } from "../lib/format.js";
import { button, checkbox, field, form, iconButton, pickLocalFile, select, submit } from "../parts/controls.js";
import { formDialog } from "../parts/dialog.js";
import { pickFile } from "../parts/picker.js";
import { card, facts, loaded, row } from "../parts/states.js";
import { toast } from "../parts/toast.js";

const SET_ELSEWHERE = ["goal", "label", "case", "control", "declare"];
const MOST_USED = ["sheet", "reference"];

export const changeOptions = ({ root, source }, options) => patch(root + path`/sources/${source.id}`, { options });

export function settingsCard(study, { options }, change) {
  const stated = Object.entries(options).filter(([name, value]) => !SET_ELSEWHERE.includes(name) && `${value}`);
  const goal = h("input", {
    name: "goal",
    value: options.goal,
    placeholder: "For example: compare lung with healthy",
    maxlength: 2000,
  });
  const option = ([name, value]) => [
    inWords(name),
    h(
      "div.row.spread",
      String(value),
      iconButton("close", `Forget ${inWords(name)}`, () => change({ [name]: null })),
    ),
  ];
  return card(
    "Settings",
    button("Set an option", () => optionDialog(study, options, change), { look: "plain.small", symbol: "plus" }),
    form(
      "form.location",
      (values) => change({ goal: values.goal.trim() || null }),
      field("Your question", goal, "Optional. It is answered first, and needs no model."),
      submit("Save", "plain"),
    ),
    stated.length > 0 && facts(stated.map(option)),
    loaded(async () => watching(study.source.id, await get("/api/datasets"))),
  );
}

/** Only a folder that has been run can be watched. */
function watching(id, datasets) {
  const dataset = datasets.find((one) => one.id === id);
  const onchange = ({ target }) =>
    patch(path`/api/datasets/${id}`, { watched: target.checked }).catch((error) => {
      target.checked = !target.checked;
      toast(error.message, { isError: true });
    });
  return (
    dataset &&
    checkbox("Run again by itself when the files change", { name: "watched", checked: dataset.watched, onchange })
  );
}

async function optionDialog(study, options, change) {
  const described = await get("/api/options");
  const others = Object.keys(described).filter((name) => ![...MOST_USED, "goal", "declare"].includes(name));
  const [value, hint] = [h("input", { name: "value", required: true, autocomplete: "off" }), h("span")];
  const show = (name) => {
    hint.textContent = withoutFlags(described[name]);
    value.value = options[name] ?? "";
  };
  const choices = [...MOST_USED, ...others.sort()].map((name) => [name, inWords(name)]);
  const upload = async () => {
    const file = await pickLocalFile();
    if (file) value.value = (await study.upload(file)).path;
  };
  show(MOST_USED[0]);
  formDialog("Set an option", "Save", (values) => change({ [values.option]: values.value }), [
    field(
      "Option",
      select(choices, null, { name: "option", autofocus: true, onchange: ({ target }) => show(target.value) }),
      hint,
    ),
    field("Value", value, "Separate several with commas."),
    row(
      button("Choose a file", () => void pickFile(study.source.folder, (file) => (value.value = file)), {
        look: "plain.small",
        symbol: "folder",
      }),
      button("Upload a file", upload, { look: "plain.small", symbol: "attach" }),
    ),
  ]);
}
