// The box for a message: its text, its uploads, and the model that will answer.

import { post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { fileName } from "../lib/format.js";
import { kept } from "../lib/storage.js";
import { button, checkbox, form, iconButton, pickLocalFile, select, submit } from "../parts/controls.js";
import { row } from "../parts/states.js";

const isImage = ({ name }) => /\.(png|jpe?g|gif|webp)$/i.test(name);

/** `send` resolves to whether the turn was stored. If it was not, the message comes back into the box. */
export function composer(study, models, send) {
  const stored = kept(`message ${study.session.id}`, { text: "", uploads: [] });
  const chosenModel = kept(`model ${study.session.id}`, models.in_use);
  // A model that is gone is never replaced by the next in the list.
  const names = [...(models.usable.includes(chosenModel.read()) ? [] : [["", "Choose a model"]]), ...models.usable];
  const isLocal = () => models.profiles.some(({ name, local }) => local && name === model.value);
  const [attached, privacy] = [h("div.row"), h("small")];

  const show = (changes) => {
    const draft = { ...stored.read(), ...changes };
    const chip = (upload) => {
      const detach = () => show({ uploads: draft.uploads.filter((other) => other !== upload) });
      return h("span.chip", upload.name, iconButton("close", `Remove ${upload.name}`, detach));
    };
    const consent = checkbox(`Send the image to ${model.value}, with any names that it shows`, {
      name: "confirmed",
      required: true,
    });
    stored.write(draft);
    input.value = draft.text;
    privacy.hidden = !model.value;
    privacy.textContent = isLocal()
      ? "Local: it may see sample IDs and rows."
      : "Remote: it sees summaries, not rows or sample IDs.";
    fill(attached, draft.uploads.map(chip), draft.uploads.some(isImage) && !isLocal() && consent);
  };
  const attach = async () => {
    const file = await pickLocalFile();
    const upload = file && (await study.upload(file));
    if (upload) show({ uploads: [...stored.read().uploads, upload] });
  };
  const deliver = ({ confirmed }) => {
    const draft = stored.read();
    if (!draft.text.trim() || sendButton.hidden) return;
    const files = draft.uploads.filter((upload) => !isImage(upload)).map(({ path }) => `\nAttached: "${path}"`);
    const images = draft.uploads.filter(isImage).map(({ path }) => path);
    show({ text: "", uploads: [] });
    input.focus();
    send({ text: draft.text + files.join(""), model: model.value, images, confirm_images: Boolean(confirmed) }).then(
      (isStored) => isStored || input.value || show(draft),
    );
  };
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    element.requestSubmit();
  };
  const onchange = () => {
    chosenModel.write(model.value);
    show();
  };

  const oninput = () => stored.write({ ...stored.read(), text: input.value });
  const input = h("textarea", {
    rows: 2,
    "aria-label": "Message",
    placeholder: "Ask a question. Shift + Enter makes a new line.",
    onkeydown,
    oninput,
  });
  const model = select(names, chosenModel.read(), { "aria-label": "Model", class: "small", required: true, onchange });
  const [sendButton, stopButton] = [
    submit("Send"),
    button("Stop", () => post(`${study.root}/message/stop`), { hidden: true }),
  ];
  const element = form(
    "form.composer",
    deliver,
    attached,
    input,
    h("div.row.spread", row(iconButton("attach", "Attach a file", attach), model, privacy), sendButton, stopButton),
  );
  show();
  return Object.assign(element, {
    suggest(text) {
      show({ text });
      input.focus();
    },
    /** Takes up a failed turn's message again. Images wait for a new confirmation, and what is being typed is kept. */
    restore({ question, images }, { send: isWanted }) {
      if (isWanted && !images.length && model.value) return send({ text: question, model: model.value });
      const { text, uploads } = stored.read();
      const pictures = images.map((path) => ({ path, name: fileName(path) }));
      show({ text: [question, text].filter(Boolean).join("\n"), uploads: [...pictures, ...uploads] });
      input.focus();
    },
    setAnswering(isAnswering) {
      if (document.activeElement === stopButton) input.focus();
      [sendButton.hidden, stopButton.hidden] = [isAnswering, !isAnswering];
    },
  });
}
