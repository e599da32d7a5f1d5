// The page of `tomolens view`: one scan, with at most one result of each kind laid over it.

import { $, add, addButton, addSelect, onKey } from "../../../report/assets/viewer/dom.js";
import { Grid } from "../../../report/assets/viewer/grid.js";
import { notAssessedMark, Region } from "../../../report/assets/viewer/regions.js";
import { Review } from "../../../report/assets/viewer/review.js";
import { ReviewPanel } from "../../../report/assets/viewer/review_panel.js";
import { Volume, wholeLayer } from "../../../report/assets/viewer/volume.js";
import { Workstation } from "../../../report/assets/viewer/workstation.js";
import { ask, page, resultPath, sliceLoader, token } from "./requests.js";
import { attempt, say, TaskPanel } from "./tasks.js";
import { earlierVisit, outlineVisit } from "./visits.js";

// A finding is first shown in a field of this many of its diameters, but no less than so many mm.
const [FIELD_DIAMETERS, LEAST_FIELD_MM] = [4, 160];
const LIVE_PAUSE_MS = 400;
// Successive labels get hues that lie far apart.
const GOLDEN_ANGLE = 137.5;

const grid = new Grid(page.grid);
const station = new Workstation(page.caption);
const { scene } = station;
const input = wholeLayer("Input", new Volume(grid, sliceLoader("images/input")));
/** By kind: the name of the result that is shown. */
const chosen = { image: "", findings: "", labels: "" };
let [listing, saved, live, panel] = [[], null, null, null];

/** By kind: the heading of its list, and how to show a result's record or, given none, to take it away. */
const KINDS = {
  findings: { heading: "Findings", show: showFindings },
  image: {
    heading: "Compare with",
    show(record, { name, title }) {
      const load = sliceLoader(`images/${encodeURIComponent(name)}`);
      saved = record && wholeLayer(title, new Volume(new Grid(record.grid), load));
      if (tasks.chosen?.live) tasks.choose(null);
      showLayers();
    },
  },
  labels: {
    heading: "Labels",
    async show(record) {
      const mark = async ({ label, name, outline }) => {
        const colour = `hsl(${label * GOLDEN_ANGLE} 80% 65%)`;
        return { name: name.replaceAll("_", " "), colour, region: await Region.unpack(grid, outline) };
      };
      scene.setMarks("labels", await Promise.all((record?.labels ?? []).map(mark)));
    },
  },
};

function showLayers() {
  scene.setLayers([input, live?.layer ?? saved].filter(Boolean));
}

function preview(task, settings) {
  const load = task && sliceLoader(`live/${task.name}`, { settings: JSON.stringify(settings) });
  if (task && live?.task === task) {
    live.volume.slices.reload(load);
  } else {
    const volume = task && new Volume(grid, load, LIVE_PAUSE_MS);
    live = task && { task, volume, layer: wholeLayer(task.title, volume) };
  }
  showLayers();
}

async function showFindings(record, { name }) {
  panel?.remove();
  panel = null;
  scene.setMarks(
    "not assessed",
    record?.not_assessed ? [await notAssessedMark(grid, record.not_assessed)] : [],
  );
  const visit = record?.prior && earlierVisit(record.prior);
  station.setVisit(visit);
  showLimits(record);
  if (!record) return;
  let { revision } = record;
  const save = async (body) => {
    const answer = await ask(`${resultPath(name)}/review`, { method: "PUT", body, revision });
    revision = answer.revision;
    return answer.table;
  };
  const review = new Review(record.review, record.table, save);
  const show = (row) =>
    scene.centreOn(row.position_mm, Math.max(LEAST_FIELD_MM, FIELD_DIAMETERS * row.diameter_mm));
  const onDraw = () => {
    // The first sentence is the verdict; the others open below it.
    const [, first, rest] = review.table.conclusions.join("\n").match(/^(.*?(?:\.\s|$))(.*)$/s);
    [verdict.textContent, reasons.textContent, conclusions.hidden] = [first.trim(), rest, !first];
    const { earlier } = review.table;
    if (!visit || visit.outlines === earlier.outlines) return;
    outlineVisit(scene, visit, earlier.outlines);
    gone.replaceChildren();
    gone.hidden = !earlier.gone.length;
    for (const { label, position_mm } of earlier.gone) {
      const about = "A finding of the earlier visit";
      addButton(gone, `Gone: ${label}`, () => show({ position_mm, diameter_mm: 0 }), about);
    }
  };
  const options = {
    grid,
    show,
    onDraw,
    canMeasure: true,
    canMatch: Boolean(record.prior),
    savedText: "Saved",
  };
  panel = new ReviewPanel($("#findings"), scene, review, options);
  const conclusions = add(panel.element, "details", { id: "conclusions" });
  const [verdict, reasons] = [add(conclusions, "summary"), add(conclusions, "p")];
  panel.totals.after(conclusions);
  const gone = add(panel.element, "div", { id: "gone", className: "group", hidden: true });
  panel.card.after(gone);
  const exportResult = async () => {
    await review.settled();
    await tasks.follow(await ask(`${resultPath(name)}/export`, { method: "POST" }), false);
  };
  const about = "Write the tables, masks, DICOM objects and report as the review leaves them";
  addButton(panel.footer, "Export", () => attempt(exportResult), about).className = "last";
  scene.set({ window: record.window });
  panel.start();
}

/** Beside findings, which need the room, the lines are folded away. */
function showLimits(findings) {
  const lines = findings?.limits ?? page.notes;
  Object.assign($("#limits"), { hidden: !lines.length, open: !findings });
  $("#limits summary").textContent = findings
    ? "The model's limits, and notes on this scan"
    : "Notes on this scan";
  $("#limits ul").replaceChildren();
  for (const textContent of lines.filter(Boolean)) add($("#limits ul"), "li", { textContent });
}

async function chooseResult(kind, name) {
  chosen[kind] = name;
  drawLists();
  let record = null;
  try {
    record = name ? await ask(resultPath(name)) : null;
  } finally {
    // What cannot be read is not left looking as if it were shown.
    if (chosen[kind] === name) {
      if (!record) chosen[kind] = "";
      await KINDS[kind].show(record, listing.find((one) => one.name === name) ?? {});
      drawLists();
    }
  }
}

function drawLists() {
  $("#results").replaceChildren();
  for (const [kind, { heading }] of Object.entries(KINDS)) {
    const options = listing.filter((one) => one.kind === kind).map(({ name, title }) => [name, title]);
    const choose = (name) => attempt(() => chooseResult(kind, name));
    if (options.length)
      addSelect($("#results"), heading, [["", "None"], ...options], choose).value = chosen[kind];
  }
}

async function showNewResult(name, opens) {
  listing = await ask("results");
  const { kind, path } = listing.find((one) => one.name === name);
  say(`Saved in ${path}`);
  if (opens) await chooseResult(kind, name);
  else drawLists();
}

/** Of each kind, the first result that was given; failing that, the findings that were last under review. */
async function showFirstResults() {
  listing = await ask("results");
  drawLists();
  for (const kind of Object.keys(KINDS)) {
    const first = listing.find((one) => one.kind === kind && one.opens);
    if (first) await attempt(() => chooseResult(kind, first.name));
  }
}

function addLink(textContent, query) {
  const href = `?${new URLSearchParams({ token, ...query })}`;
  $("#subject").after(add($("header"), "a", { textContent, href }));
}

const tasks = new TaskPanel({ preview, show: showNewResult });
if (page.following) addLink("Next to review ›", { study: page.following });
if (page.listed) addLink("Worklist");
scene.set({ cursor: grid.centre, plane: grid.planeOf(grid.numbers.axis) });
showLayers();
showLimits();
onKey((key, event) => panel?.key(key, event) || station.key(key));
addEventListener("beforeunload", (event) => panel?.review.saving && event.preventDefault());
attempt(showFirstResults);
