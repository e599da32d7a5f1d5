// What is drawn over the anatomy: outlines, the crosshair, rulers and circles.

import { clamp, fixed } from "./dom.js";
import { ACCENT, strokeRimmed, write } from "./legend.js";
import { circleStatistics } from "./pictures.js";
import { dot, minus, norm } from "./vectors.js";

const MEASURE = "#ffe14d";
const HATCH_PIXELS = 9;
const LINE_PIXELS = 17;
// The crosshair leaves this much free, so that it hides nothing of what it points at.
const GAP_PIXELS = 36;

export function drawMarks(context, pane) {
  const { through, slabMm, width } = pane.frame;
  for (const { region, colour, chosen, hatched, name, tag = hatched && name } of pane.marks) {
    const section = region.section(through, pane.plane, slabMm);
    if (!section) continue;
    if (hatched) hatch(context, pane, section.runs(), colour);
    const ends = section.edges.map((end) => pane.toScreen(end));
    context.beginPath();
    for (const [at, end] of ends.entries()) context[at % 2 ? "lineTo" : "moveTo"](...end);
    Object.assign(context, { strokeStyle: colour, lineWidth: chosen ? 1.8 : 1.2, lineCap: "round" });
    context.stroke();
    if (!tag) continue;
    const [x, y] = ends.reduce((best, end) => (end[0] - end[1] > best[0] - best[1] ? end : best));
    write(context, tag, [x + 9, y - 12], {
      colour,
      weight: 600,
      align: hatched && x > width - 100 ? "right" : "left",
    });
  }
}

function hatch(context, pane, runs, colour) {
  const { width, height } = pane.frame;
  context.save();
  context.beginPath();
  for (const corners of runs) {
    for (const [at, corner] of corners.entries()) context[at ? "lineTo" : "moveTo"](...pane.toScreen(corner));
  }
  context.clip();
  context.beginPath();
  for (let x = 0; x < width + height; x += HATCH_PIXELS) {
    context.moveTo(x, 0);
    context.lineTo(x - height, height);
  }
  Object.assign(context, { strokeStyle: colour, lineWidth: 1, globalAlpha: 0.7 });
  context.stroke();
  context.restore();
}

export function drawCrosshair(context, pane) {
  const { width, height } = pane.frame;
  // An outline already shows the place, and the crosshair would lie over the lesion's margin.
  if (!pane.own.whole && pane.marks.some(({ chosen, region }) => chosen && region.contains(pane.cursor)))
    return;
  const [x, y] = pane.toScreen(pane.cursor);
  const gap = Math.min(GAP_PIXELS, Math.min(width, height) / 12);
  context.beginPath();
  for (const [dx, dy] of [
    [1, 0],
    [-1, 0],
    [0, 1],
    [0, -1],
  ]) {
    context.moveTo(x + dx * gap, y + dy * gap);
    context.lineTo(x + dx * gap * 1.7, y + dy * gap * 1.7);
  }
  strokeRimmed(context, ACCENT, 1.2);
}

/** A ruler's length, or a circle's width and then its mean and SD in each of the pane's images. */
export function measureLines(pane, { tool, from, to }) {
  const lengthMm = norm(minus(to, from));
  if (tool !== "Circle") return [`${fixed(lengthMm, 1)} mm`];
  const { images, slabMm } = pane.frame;
  const lines = images.map(({ label, picture, share }) => {
    const found = picture && share === 1 && circleStatistics(picture, from, lengthMm);
    const name = [images.length > 1 && label, slabMm && "MIP"].filter(Boolean).join(" ");
    return found && `${name} ${fixed(found.mean, 1)} ± ${fixed(found.sd, 1)} HU`.trim();
  });
  return [`⌀ ${fixed(2 * lengthMm, 1)} mm`, ...lines.filter(Boolean)];
}

/** The measures that were drawn in the plane that a pane shows. */
export function measuresOn(pane) {
  const { through, normal, pitchMm } = pane.frame;
  const isHere = ({ plane, from, layers }) =>
    plane === pane.plane &&
    layers === pane.own.layers &&
    Math.abs(dot(minus(from, through), normal)) < pitchMm / 2;
  return pane.scene.measures.filter(isHere);
}

export function drawMeasures(context, pane) {
  const { width, height } = pane.frame;
  for (const measure of measuresOn(pane)) {
    const [from, to] = [measure.from, measure.to].map((end) => pane.toScreen(end));
    const radius = Math.hypot(to[0] - from[0], to[1] - from[1]);
    const isCircle = measure.tool === "Circle";
    context.beginPath();
    if (isCircle) context.arc(...from, radius, 0, 2 * Math.PI);
    for (const end of isCircle ? [] : [from, to]) context.lineTo(...end);
    strokeRimmed(context, MEASURE, 1.2);
    const lines = measureLines(pane, measure);
    const [left, right] = isCircle
      ? [from[0] - radius, from[0] + radius]
      : [from[0], to[0]].sort((a, b) => a - b);
    const fits = right + 8 + Math.max(...lines.map((line) => context.measureText(line).width)) < width;
    const top = clamp((isCircle ? from : to)[1] - ((lines.length - 1) * LINE_PIXELS) / 2, 0, height);
    for (const [at, line] of lines.entries()) {
      const style = { colour: MEASURE, align: fits ? "left" : "right" };
      write(context, line, [fits ? right + 8 : left - 8, top + at * LINE_PIXELS], style);
    }
  }
}
