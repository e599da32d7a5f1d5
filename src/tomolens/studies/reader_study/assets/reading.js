// The readers' page. Storage holds one entry for each reader and image, so two tabs lose nothing of each other's.
// Who is reading is never stored: the page asks whenever it is opened.

import {
  $,
  add,
  Choice,
  clamp,
  download,
  onKey,
  pageData,
  runKey,
} from "../../../report/assets/viewer/dom.js";
import { packedVolume } from "../../../report/assets/viewer/packing.js";
import { PageStorage } from "../../../report/assets/viewer/storage.js";
import { wholeLayer } from "../../../report/assets/viewer/volume.js";
import { Workstation } from "../../../report/assets/viewer/workstation.js";

const data = pageData();
const CRITERIA = Object.keys(data.criteria);
const storage = new PageStorage(data.study, () => ($("#unsaved").hidden = false));
const station = new Workstation("", ["window", "zoom"]);
const { scene } = station;
// `criterion` is the one that a number key grades: -1 if the image has all its grades and none is chosen.
let [reader, place, criterion, changes] = ["", 0, -1, []];
let isShown = false;

const own = (name) => `${reader.toLowerCase()}/${name}`;
const gradesOf = (at) => storage.recall(own(at)) ?? {};
const firstEmpty = (at) => CRITERIA.findIndex((name) => !gradesOf(at)[name]);
const ungraded = () => [...data.images.keys()].filter((at) => firstEmpty(at) >= 0);

const choices = Object.values(data.criteria).map(([title, worst, best], at) => {
  const box = add($("#criteria"), "div", { className: "criterion" });
  add(box, "b", { textContent: title });
  const options = data.grades.map((given) => [given, given]);
  const choice = new Choice(box, title, options, (given) => grade(at, given));
  const ends = add(box, "div", { className: "caption" });
  for (const textContent of [worst, best]) add(ends, "span", { textContent });
  return choice;
});

function grade(at, given) {
  // A key pressed before the image appears cannot be a judgement of it.
  if (at < 0 || !isShown) return;
  const wasComplete = firstEmpty(place) < 0;
  changes.push({ place, grades: gradesOf(place), criterion: at });
  storage.keep(own(place), { ...gradesOf(place), [CRITERIA[at]]: given });
  criterion = firstEmpty(place);
  update();
  if (wasComplete || criterion >= 0) return;
  const left = ungraded();
  if (left.length) go(left.find((other) => other > place) ?? left[0]);
  else showStep("complete");
}

function undo() {
  const change = changes.pop();
  if (!change) return;
  storage.keep(own(change.place), change.grades);
  go(change.place);
  criterion = change.criterion;
  update();
}

function update() {
  const [grades, total, left] = [gradesOf(place), data.images.length, ungraded().length];
  for (const [at, choice] of choices.entries()) {
    choice.mark(grades[CRITERIA[at]]);
    $("#criteria").children[at].classList.toggle("current", at === criterion);
  }
  $("#position").textContent = `Image ${place + 1} of ${total}`;
  $("#done").textContent = `${total - left} of ${total} graded`;
  Object.assign($("#progress"), { max: total, value: total - left });
  $("#previous").disabled = place === 0;
  $("#next").disabled = place === total - 1;
  $("#undo").disabled = !changes.length;
  Object.assign($("#unfinished"), {
    textContent: left ? "First ungraded" : "Finish",
    className: left ? "" : "primary",
  });
}

function go(wanted) {
  place = clamp(wanted, 0, data.images.length - 1);
  [criterion, isShown] = [firstEmpty(place), false];
  storage.keep(own("place"), place);
  const { picture, reference } = data.images[place];
  const [shown, graded] = [data.references[reference], picture].map((plane) => packedVolume([plane]));
  scene.setLayers([wholeLayer("Reference", shown, null), wholeLayer("Grade this image", graded, null)]);
  scene.set({ cursor: graded.grid.centre });
  showStep("reading");
  update();
}

function showStep(name) {
  const wasHidden = $(`#${name}`).hidden;
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== name;
  if (wasHidden || name === "welcome")
    $(name === "welcome" ? "#code" : `#${name}`).focus({ preventScroll: true });
}

/** Open a reader's work or, given no code, the opening page. */
function signIn(code) {
  [reader, changes, $("#code").value] = [code, [], ""];
  $("#leave").textContent = `Reader ${code} · change`;
  $("#thanks").textContent = `Reader ${code} has finished`;
  if (!code) showStep("welcome");
  else if (storage.recall(own("finished"))) showStep("closed");
  else go(storage.recall(own("place")) ?? 0);
}

function setFinished(finished) {
  storage.keep(own("finished"), finished);
  if (finished) exportScores();
  signIn(reader);
}

function exportScores() {
  // The form admits no character that a CSV file would have to quote or a spreadsheet would run.
  const rows = data.images.map((_, at) => [
    data.study,
    reader,
    at + 1,
    ...CRITERIA.map((name) => gradesOf(at)[name]),
  ]);
  const text = [["study", "reader", "image", ...CRITERIA], ...rows]
    .map((row) => `${row.join(",")}\r\n`)
    .join("");
  const mark = /^[ -~]*$/.test(reader) ? "" : "\ufeff";
  download(`scores-${data.study}-${reader}.csv`, new Blob([mark, text], { type: "text/csv" }));
}

function chooseCriterion(by) {
  criterion = clamp(
    criterion < 0 ? (by > 0 ? 0 : CRITERIA.length - 1) : criterion + by,
    0,
    CRITERIA.length - 1,
  );
  update();
}

$("#count").textContent = data.images.length;
$("#sign-in").onsubmit = (event) => {
  event.preventDefault();
  signIn($("#code").value.trim());
};
const clicks = {
  leave: () => signIn(""),
  another: () => signIn(""),
  previous: () => go(place - 1),
  next: () => go(place + 1),
  again: () => go(place),
  unfinished: () => (ungraded().length ? go(ungraded()[0]) : showStep("complete")),
  undo,
  export: exportScores,
  "export-again": exportScores,
  finish: () => setFinished(true),
  reopen: () => setFinished(false),
};
for (const [id, onclick] of Object.entries(clicks)) $(`#${id}`).onclick = onclick;
// The same reader may be at work in another tab.
addEventListener("storage", () => {
  if ($("#reading").hidden) return;
  if (storage.recall(own("finished"))) showStep("closed");
  criterion = firstEmpty(place);
  update();
});
onKey((key, { repeat }) => {
  if (!$("#complete").hidden) return runKey({ u: undo, "Ctrl+z": undo }, key);
  if ($("#reading").hidden) return false;
  const actions = {
    ArrowLeft: clicks.previous,
    ArrowRight: clicks.next,
    ArrowUp: () => chooseCriterion(-1),
    ArrowDown: () => chooseCriterion(1),
    u: undo,
    "Ctrl+z": undo,
  };
  for (const given of data.grades) actions[given] = () => repeat || grade(criterion, given);
  return runKey(actions, key) || station.key(key);
});
scene.onDraw(() => (isShown ||= $("#workstation").ariaBusy === "false"));
scene.set({ comparison: "Side by side", tool: "Pan", crosshair: false });
signIn("");
