// The words on a pane. They are drawn in the picture itself, so that a print or a saved picture has them too.

import { fixed } from "./dom.js";
import { letters, times } from "./vectors.js";

export const ACCENT = "#58c4dd";
const LETTER = "#f0c674";
const MUTED = "#c3ccd8";
const MARGIN = 9;
const SMALL_PIXELS = 260;
const LINE = 17;
const BARS_MM = [200, 100, 50, 20, 10, 5, 2, 1, 0.5, 0.2, 0.1];
// How far down the pane the divider's handle lies.
export const HANDLE_AT = 0.8;

/** Text that can be read on black and on white. */
export function write(context, text, [x, y], { colour = "#fff", align = "left", weight = 400, most } = {}) {
  Object.assign(context, {
    font: `${weight} 13px system-ui, sans-serif`,
    textAlign: align,
    textBaseline: "middle",
  });
  const width = Math.min(context.measureText(text).width, most ?? Infinity);
  context.fillStyle = "#000b";
  context.fillRect(x - width * { left: 0, center: 0.5, right: 1 }[align] - 3, y - LINE / 2, width + 6, LINE);
  context.fillStyle = colour;
  context.fillText(text, x, y, most);
}

/** Stroke the current path with a dark rim. */
export function strokeRimmed(context, colour, width = 1.5) {
  Object.assign(context, { lineCap: "round", strokeStyle: "#0008", lineWidth: width + 2 });
  context.stroke();
  Object.assign(context, { strokeStyle: colour, lineWidth: width });
  context.stroke();
}

/** Draw the names, the place, the window, the directions and the scale. Returns the texts. */
export function drawLegend(context, pane, parts) {
  const { width, height, right, down, slabMm, perMm, images } = pane.frame;
  const texts = [];
  const put = (text, at, style) => {
    texts.push(text);
    write(context, text, at, style);
  };
  const corner = (lines, x, y, step, align) => {
    for (const [at, [text, style]] of lines.filter(([line]) => line).entries()) {
      put(text, [x, y + at * step], { align, most: width / 2 - 2 * MARGIN, ...style });
    }
  };
  const named = ({ label, share, failure }) => {
    const isResult = images.length > 1 && label !== images[0].label;
    const progress = share ? `Loading, ${Math.floor(100 * share)}%` : "Working…";
    const state = failure ? "Could not be loaded" : share < 1 && progress;
    return [
      [images.length > 1 && label, { colour: isResult ? ACCENT : "#fff", weight: 600 }],
      [state, { colour: LETTER }],
    ];
  };
  const top = MARGIN + LINE / 2;
  const bottom = height - MARGIN - LINE / 2;
  const title = [pane.own.title, !pane.own.whole && pane.plane, slabMm && `${slabMm} mm MIP`]
    .filter(Boolean)
    .join(", ");
  const { slice, coordinate } = pane.whereabouts();
  const [leftPart, rightPart] = parts.length > 1 ? parts : [null, parts[0]];
  corner([...(leftPart ? named(leftPart) : []), [title, { colour: MUTED }]], MARGIN, top, LINE, "left");
  corner(named(rightPart), width - MARGIN, top, LINE, "right");
  const { level, width: windowWidth } = pane.scene.window;
  const window = parts[0].window ? `±${pane.scene.rangeHu} HU` : `L ${fixed(level)}  W ${windowWidth}`;
  // A small pane keeps only what the large one does not say.
  const isSmall = Math.min(width, height) < SMALL_PIXELS;
  const muted = { colour: MUTED };
  corner(
    [
      [!isSmall && window, muted],
      [!isSmall && coordinate, muted],
      [slice, { weight: 600 }],
    ],
    MARGIN,
    bottom,
    -LINE,
    "left",
  );

  const style = { colour: LETTER, weight: 700, align: "center" };
  put(letters(times(down, -1)), [width / 2, top], style);
  put(letters(right), [width - MARGIN, height / 2], { ...style, align: "right" });
  put(letters(down), [width / 2, bottom], style);
  put(letters(times(right, -1)), [MARGIN, height / 2], { ...style, align: "left" });

  const barMm = BARS_MM.find((mm) => mm * perMm <= width / 4) ?? BARS_MM.at(-1);
  const [end, base] = [width - MARGIN - 2, height - MARGIN - 2];
  context.beginPath();
  context.moveTo(end - barMm * perMm, base);
  context.lineTo(end, base);
  strokeRimmed(context, "#fff");
  put(`${barMm} mm`, [end, base - 13], { align: "right" });
  return texts;
}

export function drawDivider(context, pane) {
  const { width, height } = pane.frame;
  const [x, y] = [pane.scene.divider * width, HANDLE_AT * height];
  context.beginPath();
  context.moveTo(x, 2 * MARGIN + LINE);
  context.lineTo(x, height - 2 * MARGIN - LINE);
  Object.assign(context, { strokeStyle: ACCENT, fillStyle: ACCENT, lineWidth: 1.5 });
  context.stroke();
  context.beginPath();
  context.arc(x, y, 13, 0, 2 * Math.PI);
  context.fill();
  Object.assign(context, {
    font: "700 15px system-ui, sans-serif",
    textAlign: "center",
    textBaseline: "middle",
  });
  context.fillStyle = "#000";
  context.fillText("‹ ›", x, y - 1);
}
