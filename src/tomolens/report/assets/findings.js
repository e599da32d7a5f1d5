// The findings report. It holds a block of the scan round each finding, and keeps a review in the browser.

import { $, add, addButton, download, fixed, onKey, pageData } from "./viewer/dom.js";
import { Grid } from "./viewer/grid.js";
import { packedVolume } from "./viewer/packing.js";
import { earlierMark, notAssessedMark } from "./viewer/regions.js";
import { Review } from "./viewer/review.js";
import { ReviewPanel } from "./viewer/review_panel.js";
import { PageStorage } from "./viewer/storage.js";
import { along } from "./viewer/vectors.js";
import { wholeLayer } from "./viewer/volume.js";
import { Workstation } from "./viewer/workstation.js";

const data = pageData();
const grid = new Grid(data.grid);
const station = new Workstation(data.caption);
const { scene } = station;
const overview = station.addPane({ title: "Overview", whole: true });
const blockLayer = ({ planes, ...details }, numbering) =>
  wholeLayer("", packedVolume(planes, details), numbering);

function show({ label, picture, position_mm: position }) {
  const block = data.blocks[label];
  Object.assign($("#file"), { href: picture, textContent: picture });
  $("#workstation").classList.toggle("absent", !block);
  $("#absent").hidden = Boolean(block);
  if (!block) return;
  overview.own.layers = [blockLayer({ planes: [block.overview] })];
  scene.setLayers([blockLayer(block.near, grid)]);
  scene.set({ views: {} });
  scene.centreOn(position, block.field_mm);
  station.setVisit(block.prior && priorVisit(block.prior));
}

function priorVisit({ near, shift_mm: shift, outlines }) {
  const mapping = { toOwn: (place) => along(place, shift, 1), toShared: (place) => along(place, shift, -1) };
  const priorGrid = new Grid(data.prior.grid);
  const own = { title: data.prior.title, layers: [blockLayer(near, priorGrid)], mapping, marks: [] };
  for (const outline of outlines) {
    earlierMark(priorGrid, outline).then((mark) => {
      own.marks.push(mark);
      scene.set();
    });
  }
  return own;
}

/** Bring the table, the pictures for print and the totals into line with the review. */
function followReview(rows) {
  const { column, descending } = panel.order;
  for (const heading of document.querySelectorAll("#findings th")) {
    heading.ariaSort = heading.dataset.key === column.key ? (descending ? "descending" : "ascending") : null;
  }
  const body = $("#findings tbody");
  const reordered = rows.some((row, at) => body.rows[at] !== lines.get(row.label));
  for (const row of rows) {
    const line = lines.get(row.label);
    Object.assign(line, { className: row.status ?? "", ariaCurrent: row.label === panel.chosen });
    for (const [at, { key }] of data.table.columns.entries())
      line.cells[at].textContent = row.cells[key] ?? "";
    if (reordered) body.append(line);
    const verdict = $(`#picture-${row.label} b`);
    if (verdict) verdict.textContent = row.status ?? "";
  }
  if (!review.file.decisions.length && !$("#outdated")) return;
  const counted = rows.filter((row) => row.counted);
  const figures = [
    fixed(counted.length + data.unlisted.count),
    fixed(Math.max(data.unlisted.largest_mm, ...counted.map((row) => row.diameter_mm)), 1),
    fixed(counted.reduce((sum, row) => sum + row.volume_mm3, data.unlisted.volume_mm3)),
  ];
  for (const [at, text] of figures.entries())
    $(".figures").children[at].querySelector("dd").firstChild.data = `${text} `;
  const outdated = $("#outdated") ?? add($("#conclusions"), "p", { id: "outdated", className: "warning" });
  const warning =
    "Categories and conclusions are from before the decisions on this page. Export the review to have them made again.";
  outdated.textContent = review.file.decisions.length && data.table.conclusions.length ? warning : "";
}

function exportReview() {
  const text = JSON.stringify({ ...data.review, ...review.file }, null, 1);
  download("review.json", new Blob([text], { type: "application/json" }));
  storage.unsaved.clear();
}

const storage = new PageStorage(`review/${data.review.scan}/${data.storage_code}`, () => {
  panel.savedText =
    "This browser does not let the page keep your decisions. Export them before you close it.";
});
const recallReview = () => storage.recall("file") ?? { decisions: [], finished: false };
const review = new Review(recallReview(), data.table, (file) => storage.keep("file", file));
const options = {
  grid,
  show,
  onDraw: followReview,
  savedText: "Kept in this browser. Export the review to pass it on.",
};
const panel = new ReviewPanel($("#side"), scene, review, options);
const lines = new Map([...$("#findings tbody").rows].map((line, at) => [data.table.rows[at].label, line]));
addButton(panel.footer, "Export review", exportReview, "Save review.json, for tomolens measure").className =
  "last";

// Another tab with the same report has changed the review.
addEventListener("storage", () => {
  review.file = review.saved = recallReview();
  panel.draw();
});
for (const heading of document.querySelectorAll("#findings th"))
  heading.onclick = () => panel.sortBy(heading.dataset.key);
for (const [label, line] of lines) {
  line.onclick = () => {
    panel.choose(label);
    $("#desk").scrollIntoView({ block: "nearest" });
  };
}
if (data.not_assessed)
  notAssessedMark(grid, data.not_assessed).then((mark) => scene.setMarks("not assessed", [mark]));
scene.set({ window: data.window });
onKey((key, event) => panel.key(key, event) || station.key(key));
panel.start();
