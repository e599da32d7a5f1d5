// The buttons that run tasks, the settings of the chosen one, and the progress of a run.

import { $, add, addButton, addField } from "../../../report/assets/viewer/dom.js";
import { ask, page } from "./requests.js";

const POLL_MS = 250;

export function say(text, isFailure = false) {
  Object.assign($("#message"), {
    textContent: text,
    hidden: !text,
    className: isFailure ? "warning" : "caption",
  });
}

/** Do something, and show why if it fails. */
export const attempt = (work) => work().catch((error) => say(error.message, true));

export class TaskPanel {
  /** `preview(task, settings)` shows a live task or, with neither, ends that. `show(name)` opens a new result. */
  constructor({ preview, show }) {
    Object.assign(this, { preview, show, chosen: null });
    const button = (task) => addButton($("#tasks"), task.title, () => this.choose(task), task.about);
    this.buttons = new Map(page.tasks.map((task) => [task, button(task)]));
    this.step = add($("#run"), "span");
    this.progress = add($("#run"), "progress", { ariaLabel: "Progress" });
    addButton($("#run"), "Stop", () => attempt(() => ask("run", { method: "DELETE" })));
    // A run goes on while the page is reloaded.
    attempt(async () => {
      const status = await ask("run");
      if (status.running && status.study === page.study) await this.follow(status);
    });
  }

  /** Open a task's settings; or close them, if they are open or no task is given. */
  choose(wanted) {
    const [task, wasLive] = [wanted === this.chosen ? null : wanted, this.chosen?.live];
    const form = $("#task");
    this.chosen = task;
    for (const [one, button] of this.buttons) button.ariaPressed = one === task;
    Object.assign(form, { hidden: !task }).replaceChildren();
    if (wasLive && !task?.live) this.preview();
    if (!task) return;
    const settings = {};
    if (task.live) this.addSlider(form, task, settings);
    else this.addNumbers(form, task, settings);
    const limits = add(form, "ul", { className: "limits" });
    for (const textContent of task.limits) add(limits, "li", { textContent });
    const title = `The result goes in ${page.folder}`;
    add(form, "button", {
      type: "submit",
      className: "primary",
      textContent: task.live ? "Save" : "Run",
      title,
    });
    form.onsubmit = (event) => {
      event.preventDefault();
      attempt(async () =>
        this.follow(await ask("run", { method: "POST", body: { task: task.name, settings } })),
      );
    };
  }

  /** Until the slider is moved, the task has the settings that its command has by default. */
  addSlider(form, task, settings) {
    const { setting, start } = task.live;
    const slider = addField(form, words(setting), "input", {
      type: "range",
      min: 0,
      max: 1,
      step: 0.05,
      ariaLabel: words(setting),
    });
    const output = add(slider.parentElement, "output");
    const set = (value) => {
      if (value === null) delete settings[setting];
      else settings[setting] = value;
      slider.value = value ?? start ?? 0.5;
      output.textContent = (value ?? start)?.toFixed(2) ?? "default";
      reset.hidden = value === null;
      this.preview(task, { ...settings });
    };
    const reset = addButton(form, "Back to the default", () => set(null));
    slider.oninput = () => set(slider.valueAsNumber);
    set(null);
  }

  addNumbers(form, task, settings) {
    add(form, "p", { textContent: task.about });
    for (const { name, help, default: usual } of task.options) {
      const oninput = ({ target }) => {
        if (target.value) settings[name] = target.valueAsNumber;
        else delete settings[name];
      };
      addField(form, words(name), "input", {
        type: "number",
        step: "any",
        placeholder: usual ?? "default",
        title: help,
        oninput,
      });
    }
  }

  /** Show a run's progress until it ends, and then its result. `opens` is false for one that is only a file. */
  async follow(first, opens = true) {
    let status = first;
    say("");
    $("#run").hidden = false;
    try {
      while (status.running) {
        this.step.textContent = [status.title, status.step].filter(Boolean).join(": ");
        if (status.share === null) this.progress.removeAttribute("value");
        else this.progress.value = status.share;
        await new Promise((resolve) => setTimeout(resolve, POLL_MS));
        status = await ask("run");
      }
    } finally {
      $("#run").hidden = true;
    }
    if (status.failure) throw new Error(status.failure);
    if (opens) this.choose(null);
    await this.show(status.result, opens);
  }
}

const words = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
