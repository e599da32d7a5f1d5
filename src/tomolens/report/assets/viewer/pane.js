// One plane of one scan on the screen.

import { add, clamp, fixed } from "./dom.js";
import { drawDivider, drawLegend } from "./legend.js";
import { drawCrosshair, drawMarks, drawMeasures } from "./overlays.js";
import { difference, greyCanvas } from "./pictures.js";
import { along, dot, minus } from "./vectors.js";

const SAME_PLACE = { toOwn: (position) => position, toShared: (position) => position };
const LEAST_FIELD_VOXELS = 8;
const MOST_FIELD_MM = 3000;

export class Pane {
  /** The plane shown, and which of two layers if it shows only one. The workstation sets both. */
  plane = "Axial";
  side = null;
  /** What was last drawn: see `frameToDraw`. */
  frame = null;

  /**
   * A pane shows the scene's layers and marks at the scene's positions, unless `own` gives others:
   * `layers` and `marks` of another scan; a `mapping`, `{toOwn, toShared}`, between the scene's positions and
   * that scan's; a `title`; and `whole`, for a pane that does not follow the others' zoom.
   */
  constructor(parent, scene, own = {}) {
    Object.assign(this, { scene, own });
    this.element = add(parent, "div", { className: "pane" });
    this.canvas = add(this.element, "canvas", { role: "img" });
    this.slider = add(this.element, "input", {
      type: "range",
      min: 0,
      oninput: () => this.goTo(this.slider.valueAsNumber),
    });
    new ResizeObserver(() => scene.set()).observe(this.canvas);
  }

  get layers() {
    return this.own.layers ?? this.scene.layers;
  }

  get mapping() {
    return this.own.mapping ?? SAME_PLACE;
  }

  get marks() {
    return this.scene.outlines ? (this.own.marks ?? Object.values(this.scene.marks).flat()) : [];
  }

  /** The volume whose slices are scrolled through: of two, the result's, which may have more. */
  get volume() {
    return this.layers.at(-1).volumes[this.plane];
  }

  get cursor() {
    return this.mapping.toOwn(this.scene.cursor);
  }

  get comparison() {
    return this.layers.length > 1 && this.side === null ? this.scene.comparison : null;
  }

  /** How many planes there are, and which is shown, counted in the order of scrolling down. */
  get place() {
    const { grid } = this.volume;
    const axis = grid.axes[this.plane];
    const [count, index] = [grid.shape[axis], grid.nearest(this.cursor, axis)];
    const reversed = grid.hanging(this.plane).sign < 0;
    return { axis, count, index, reversed, step: reversed ? count - 1 - index : index };
  }

  goTo(wanted) {
    const { axis, count, reversed } = this.place;
    const step = clamp(wanted, 0, count - 1);
    const position = this.volume.grid.onPlane(this.cursor, axis, reversed ? count - 1 - step : step);
    this.scene.set({ cursor: this.mapping.toShared(position) });
  }

  scroll(steps) {
    this.goTo(this.place.step + steps);
  }

  /** The position at the pane's middle, and the pixels of the screen for each millimetre. */
  get view() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const chosen = this.own.whole ? null : this.scene.views[this.plane];
    const { size, middle } = this.volume.grid.extent(this.plane);
    const perMm = chosen?.fieldMm
      ? Math.min(width, height) / chosen.fieldMm
      : Math.min(width / size[0], height / size[1]);
    return { centre: chosen?.fieldMm ? this.mapping.toOwn(chosen.centre) : middle, perMm, width, height };
  }

  /** Move the image by some pixels of the screen, and enlarge it by `factor` about a point of the pane. */
  move([dx, dy], factor = 1, about = null) {
    if (this.own.whole) return;
    const { centre, perMm, width, height } = this.view;
    const { right, down } = this.volume.grid.hanging(this.plane);
    const side = Math.min(width, height);
    const fieldMm = clamp(
      side / perMm / factor,
      LEAST_FIELD_VOXELS * this.volume.grid.finestMm,
      MOST_FIELD_MM,
    );
    const [x, y] = about ? [about[0] - width / 2, about[1] - height / 2] : [0, 0];
    const shiftMm = (offset, moved) => (offset - moved) / perMm - (offset * fieldMm) / side;
    const middle = along(along(centre, right, shiftMm(x, dx)), down, shiftMm(y, dy));
    this.scene.set({
      views: { ...this.scene.views, [this.plane]: { centre: this.mapping.toShared(middle), fieldMm } },
    });
  }

  /** Pan, if zooming has left the cursor out of sight. */
  revealCursor() {
    if (!this.frame || !this.scene.views[this.plane]?.fieldMm) return;
    const [x, y] = this.toScreen(this.cursor);
    const { width, height } = this.frame;
    if (x < 0 || y < 0 || x > width || y > height) this.move([width / 2 - x, height / 2 - y]);
  }

  toScreen(position) {
    const { centre, perMm, right, down, width, height } = this.frame;
    const offset = minus(position, centre);
    return [width / 2 + perMm * dot(offset, right), height / 2 + perMm * dot(offset, down)];
  }

  /** The position in the shown plane that lies under a point of the pane. */
  toPatient([x, y]) {
    const { through, perMm, right, down } = this.frame;
    const [throughX, throughY] = this.toScreen(through);
    return along(along(through, right, (x - throughX) / perMm), down, (y - throughY) / perMm);
  }

  /** All that a drawing needs; null while the first layer's slice is on its way, when the last drawing stays. */
  frameToDraw() {
    const { grid } = this.volume;
    const { axis, index } = this.place;
    const through = grid.onPlane(this.cursor, axis, index);
    const slabMm = this.own.whole ? 0 : this.scene.slabMm;
    const images = this.layers.map(({ label, volumes }) => {
      const { slices } = volumes[this.plane];
      slices.onChange = () => this.scene.set();
      return { label, ...volumes[this.plane].cut(through, this.plane, slabMm), failure: slices.failure };
    });
    if (!images[0].picture && images[0].share < 1 && !images[0].failure) return null;
    return { ...this.view, ...grid.hanging(this.plane), through, slabMm, images, pitchMm: grid.finestMm };
  }

  /** What fills the pane from the left: one image, or two that meet at the divider. */
  parts() {
    const { scene, comparison } = this;
    const [before, after = before] = this.frame.images;
    // The input stands in, under its own name, for a result that is still being computed.
    const result =
      after.picture || after.share === 1 ? after : { ...before, share: 0, failure: after.failure };
    if (comparison === "Difference" && before.picture && after.picture) {
      const window = { level: 0, width: 2 * scene.rangeHu };
      return [
        {
          ...after,
          label: `${after.label} − ${before.label}`,
          picture: difference(before.picture, after.picture),
          window,
        },
      ];
    }
    if (comparison === "Divider" && scene.divider > 0 && scene.divider < 1) return [before, result];
    const showsBefore = { Divider: scene.divider === 1, Flip: scene.flipped }[comparison] ?? this.side === 0;
    return [showsBefore ? before : result];
  }

  draw() {
    const frame = this.canvas.clientWidth && this.canvas.clientHeight ? this.frameToDraw() : null;
    if (!frame) return;
    this.frame = frame;
    const { canvas, scene } = this;
    const [width, height] = [frame.width, frame.height].map((side) => Math.round(side * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const context = canvas.getContext("2d", { alpha: false });
    context.setTransform(width / frame.width, 0, 0, height / frame.height, 0, 0);
    const parts = this.parts();
    for (const [at, part] of parts.entries()) this.drawImage(context, part, at * scene.divider * frame.width);
    drawMarks(context, this);
    if (scene.crosshair && (this.own.whole || this.linked)) drawCrosshair(context, this);
    drawMeasures(context, this);
    if (this.comparison === "Divider") drawDivider(context, this);
    canvas.ariaLabel = drawLegend(context, this, parts).join("; ");
    const { count, step } = this.place;
    Object.assign(this.slider, {
      max: count - 1,
      value: step,
      hidden: count < 2,
      ariaLabel: `${this.plane} slice`,
    });
    this.slider.ariaValueText = Object.values(this.whereabouts()).join(" ");
  }

  drawImage(context, { picture, window = this.scene.window }, left) {
    const { width, height, perMm, right, down } = this.frame;
    context.save();
    context.beginPath();
    context.rect(left, 0, width, height);
    context.clip();
    context.fillStyle = "#000";
    context.fill();
    if (picture) {
      const onScreen = (step) => [perMm * dot(step, right), perMm * dot(step, down)];
      context.transform(
        ...onScreen(picture.across),
        ...onScreen(picture.down),
        ...this.toScreen(picture.origin),
      );
      context.drawImage(greyCanvas(picture, window), -0.5, -0.5);
    }
    context.restore();
  }

  /** The slice's number in the scan's own files, where it has one, and the plane's coordinate. */
  whereabouts() {
    const { through, normal } = this.frame;
    const { numbering } = this.layers[0];
    if (!numbering) return {};
    const number = numbering.numberAt(through, this.plane);
    const axis = normal.map(Math.abs).indexOf(Math.max(...normal.map(Math.abs)));
    return {
      slice: number === undefined ? "" : `Slice ${number}`,
      coordinate: `${"xyz"[axis]} ${fixed(through[axis], 1)} mm`,
    };
  }
}
