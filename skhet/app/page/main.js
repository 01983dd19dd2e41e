// Starts the page.
import { all, complain, show } from "./common.js";
import { askName } from "./dialogs.js";
import { job, send } from "./job.js";
import { person } from "./server.js";
import "./answers.js";
import "./keys.js";
import "./label.js";
import "./notice.js";
import "./progress.js";

for (const tab of all("nav button"))
  tab.onclick = () => {
    const { view } = tab.dataset;
    tab.blur();
    // Others may have begun a step, or changed the classes, in the meantime.
    if (view === "label" && !job.isBusy) return send("row");
    if (!job.isBusy) complain();
    show(view);
  };

if (person.name) send("row");
else askName();
