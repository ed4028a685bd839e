// Draws the view that the address names.

import { onActivity, refreshActivity } from "./lib/activity.js";
import { fill, h } from "./lib/dom.js";
import { inWords } from "./lib/format.js";
import { go, route } from "./lib/route.js";
import { button } from "./parts/controls.js";
import { loaded, notice } from "./parts/states.js";
import { hideProblem } from "./parts/toast.js";
import { studyView } from "./study/study.js";
import { activityView } from "./views/activity.js";
import { modelsView } from "./views/models.js";
import { sidebar } from "./views/sidebar.js";
import { skillsView } from "./views/skills.js";
import { trashView } from "./views/trash.js";
import { welcomeView } from "./views/welcome.js";

const VIEWS = new Map(
  Object.entries({
    study: studyView,
    activity: activityView,
    skills: skillsView,
    models: modelsView,
    trash: trashView,
  }),
);
let visit = new AbortController(); // aborted when its view is left

const main = loaded(
  () => {
    const [name] = route().parts;
    visit.abort();
    visit = new AbortController();
    document.title = VIEWS.has(name) ? `${inWords(name)} · Plasmagraph` : "Plasmagraph";
    return (VIEWS.get(name) ?? welcomeView)(route(), visit.signal);
  },
  { selector: "main" },
);
const [navigation, connection] = [sidebar(), h("div.connection")];
main.tabIndex = -1;
document.body.append(
  button("Skip to the content", () => main.focus(), { look: "primary.skip" }),
  navigation,
  connection,
  main,
);
navigation.refresh();

addEventListener("hashchange", () => {
  for (const drawer of document.querySelectorAll("dialog.drawer")) drawer.close();
  hideProblem();
  main.replace();
  navigation.refresh();
});
onActivity(({ problem }) => {
  if (!problem && connection.hasChildNodes()) go(); // the server is back
  fill(connection, problem && notice("bad", problem));
});
refreshActivity();
