// The panes of a page, with their toolbar, their keys and the line that says what is under the pointer.

import { $, add, clamp, download, fixed, runKey } from "./dom.js";
import { listenTo } from "./gestures.js";
import { write } from "./legend.js";
import { measureLines, measuresOn } from "./overlays.js";
import { Pane } from "./pane.js";
import { valueAt } from "./pictures.js";
import { COMPARISONS, Scene, WINDOWS } from "./scene.js";
import { CONTROLS, SLABS_MM, TOOLS } from "./toolbar.js";
import { along } from "./vectors.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const PAN_PIXELS = 40;
const ZOOM_FACTOR = Math.SQRT2;
const PAGE_SLICES = 10;
const CAPTION_PIXELS = 28;
const following = (list, item) => list[(list.indexOf(item) + 1) % list.length];

export class Workstation {
  /** Fills the page's `#workstation` with the named `CONTROLS` and the panes. `caption` goes under a saved picture. */
  constructor(caption = "", controls = Object.keys(CONTROLS)) {
    Object.assign(this, { controls, caption, element: $("#workstation"), pointer: null, panes: [] });
    this.scene = new Scene(this.element);
    const bar = add(this.element, "div", { className: "toolbar" });
    this.grid = add(this.element, "div", { className: "panes" });
    this.sheet = add(this.element, "canvas", { className: "printed" });
    addEventListener("beforeprint", () => this.drawSheet());
    this.readout = add(this.element, "p", { id: "readout" });
    this.planePanes = [this.addPane(), this.addPane(), this.addPane()];
    const updates = controls.map((name) => CONTROLS[name](bar, this));
    this.scene.onDraw(() => {
      if (!this.scene.layers.length) return;
      for (const update of updates) update();
      this.draw();
    });
  }

  /** A further pane, which may show a scan of its own: see `Pane`. */
  addPane(own) {
    const pane = new Pane(this.grid, this.scene, own);
    listenTo(pane, this);
    this.panes.push(pane);
    return pane;
  }

  get planes() {
    return Object.keys(this.scene.layers.at(-1).volumes);
  }

  get isSideBySide() {
    return this.scene.layers.length > 1 && this.scene.comparison === "Side by side";
  }

  /** Put another visit beside the large pane, in the same plane and at the same place; or, given nothing, none. */
  setVisit(own) {
    this.visit ??= this.addPane();
    Object.assign(this.visit, { own: own ?? {}, frame: null });
    this.scene.set();
  }

  get hasVisit() {
    return Boolean(this.visit?.own.layers?.[0].volumes[this.scene.plane]);
  }

  get showsVisit() {
    return this.hasVisit && this.scene.bothVisits && !this.isSideBySide;
  }

  get shownPanes() {
    return this.panes.filter((pane) => !pane.element.hidden);
  }

  /** The pane that the keys act on: the one under the pointer, or else the large one. */
  get keyPane() {
    return this.pointer?.pane ?? this.panes[0];
  }

  draw() {
    const { scene, isSideBySide } = this;
    const linked = scene.threePlanes && !isSideBySide && !this.showsVisit && this.planes.length > 1;
    const others = linked ? this.planes.filter((plane) => plane !== scene.plane) : [];
    const planes = [scene.plane, ...(isSideBySide ? [scene.plane] : others)];
    for (const [at, pane] of this.planePanes.entries()) {
      Object.assign(pane, { plane: planes[at] ?? scene.plane, side: isSideBySide ? at : null, linked });
      pane.element.hidden = at >= planes.length;
    }
    for (const pane of this.panes.filter(({ own }) => own.whole)) pane.element.hidden = !linked;
    if (this.visit)
      Object.assign(this.visit, { plane: scene.plane, linked: true }).element.hidden = !this.showsVisit;
    if (this.showsVisit) this.panes[0].linked = true;
    const shown = this.shownPanes;
    this.grid.dataset.layout = ["", "one", "pair", "three", "four"][shown.length];
    if (!shown.includes(this.pointer?.pane)) this.pointer = null;
    for (const pane of shown) pane.draw();
    const volumes = shown.flatMap((pane) => pane.layers.map((layer) => layer.volumes[pane.plane]));
    this.failure = volumes.find(({ slices }) => slices.failure)?.slices.failure;
    this.element.ariaBusy = volumes.some(({ slices }) => slices.busy);
    this.readOut();
  }

  /** Remember where the pointer is on the screen, so that the readout follows when the image moves under it. */
  pointAt(pane, point) {
    this.pointer = pane && { pane, point };
    this.readOut();
  }

  /** The values under the pointer or, without one, at the crosshair. */
  readOut() {
    const pane = this.keyPane;
    this.readout.classList.toggle("warning", Boolean(this.failure));
    if (this.failure || !pane.frame) {
      this.readout.textContent = this.failure ?? "";
      return;
    }
    const { images, through, slabMm } = pane.frame;
    const position = this.pointer ? pane.toPatient(this.pointer.point) : through;
    const values = images.map(({ label, picture }) => {
      const hu = picture && valueAt(picture, position);
      return (
        hu !== undefined &&
        `${images.length > 1 ? label : ""} ${fixed(hu)} HU${slabMm ? " (MIP)" : ""}`.trim()
      );
    });
    const names = pane.marks.filter(({ region }) => region.contains(position)).map(({ name }) => name);
    const place = pane.layers[0].numbering && `LPS ${position.map((mm) => fixed(mm, 1)).join(", ")} mm`;
    const measure = measuresOn(pane).at(-1);
    const parts = [...values, place, ...names, measure && measureLines(pane, measure).join(", ")];
    this.readout.textContent = parts.filter(Boolean).join("  ·  ");
  }

  /** Bring all planes to a point of a pane. A click, unlike a drag, also chooses the finding there. */
  locate(pane, point, isClick = false) {
    const seen = pane.toPatient(point);
    const position = isClick ? pane.volume.brightest(seen, pane.plane, pane.frame.slabMm) : seen;
    this.moveCursor(pane, position);
    if (isClick) this.scene.actions.pick?.(this.scene.cursor);
  }

  moveCursor(pane, position) {
    const { grid } = pane.volume;
    const inside = grid.toIndex(position).map((place, axis) => clamp(place, -0.49, grid.shape[axis] - 0.51));
    this.scene.set({ cursor: pane.mapping.toShared(grid.toPatient(inside)) });
    for (const other of this.shownPanes) if (other.plane !== pane.plane) other.revealCursor();
  }

  /** Make a pane the large one or, if it is already, the only one. */
  enlarge(pane) {
    const { scene } = this;
    if (this.isSideBySide || !this.planePanes.includes(pane)) return;
    scene.set(pane.plane === scene.plane ? { threePlanes: !scene.threePlanes } : { plane: pane.plane });
  }

  /** In or out by one step, about the pointer or else the crosshair. */
  zoom(sign) {
    const pane = this.keyPane;
    if (pane.frame) pane.move([0, 0], ZOOM_FACTOR ** sign, this.pointer?.point ?? pane.toScreen(pane.cursor));
  }

  /** Act on a key from `onKey`, and say whether it was one of the viewer's. */
  key(key) {
    const { scene, keyPane: pane } = this;
    // Further down a page, the arrows scroll as usual.
    if (!pane.frame || this.grid.getBoundingClientRect().bottom < 100) return false;
    const has = (name) => this.controls.includes(name);
    const actions = {
      ArrowUp: () => pane.scroll(-1),
      ArrowDown: () => pane.scroll(1),
      PageUp: () => pane.scroll(-PAGE_SLICES),
      PageDown: () => pane.scroll(PAGE_SLICES),
      Home: () => pane.goTo(0),
      End: () => pane.goTo(pane.place.count),
      "+": () => this.zoom(1),
      "=": () => this.zoom(1),
      "-": () => this.zoom(-1),
      0: () => scene.set({ views: {} }),
      o: () => scene.set({ outlines: !scene.outlines }),
      x: () => scene.set({ crosshair: !scene.crosshair }),
      v: () => scene.set({ plane: following(this.planes, scene.plane) }),
      3: () => scene.set({ threePlanes: !scene.threePlanes }),
      m: has("slab") && (() => scene.set({ slabMm: following(SLABS_MM, scene.slabMm) })),
      g: () => scene.set({ bothVisits: !scene.bothVisits }),
      Delete: () => scene.set({ measures: scene.measures.slice(0, -1) }),
      Backspace: () => scene.set({ measures: scene.measures.slice(0, -1) }),
      "?": has("help") && (() => this.showHelp()),
    };
    for (const window of WINDOWS) actions[window.key] = () => scene.set({ window });
    for (const [tool, [name]] of Object.entries(has("tools") ? TOOLS : {})) {
      if (tool !== "Add" || scene.actions.outline) actions[name] = () => scene.set({ tool });
    }
    for (const [name, [dx, dy]] of Object.entries(ARROWS)) {
      actions[`Shift+${name}`] = () => pane.move([-dx * PAN_PIXELS, -dy * PAN_PIXELS]);
      actions[`Ctrl+${name}`] = () => this.nudge(pane, dx, dy);
    }
    return runKey(
      { ...actions, ...(has("comparison") && scene.layers.length > 1 && this.comparisonKeys()) },
      key,
    );
  }

  comparisonKeys() {
    const { scene } = this;
    const slide = (by) => scene.set({ divider: clamp(Math.round(20 * scene.divider + by) / 20, 0, 1) });
    return {
      c: () => scene.set({ comparison: following(COMPARISONS, scene.comparison) }),
      f: () => scene.set({ comparison: "Flip", flipped: scene.comparison !== "Flip" || !scene.flipped }),
      ArrowLeft: () => slide(-1),
      ArrowRight: () => slide(1),
    };
  }

  /** Move the crosshair by a pixel of the image, and read out there. */
  nudge(pane, dx, dy) {
    const { right, down, pitchMm } = pane.frame;
    this.pointer = null;
    this.moveCursor(pane, along(along(pane.cursor, right, dx * pitchMm), down, dy * pitchMm));
  }

  showHelp() {
    $("#help").showModal();
  }

  /** Copy the panes to one canvas, which is what is printed and saved. */
  drawSheet() {
    const { sheet } = this;
    const room = this.grid.getBoundingClientRect();
    if (!room.width) return;
    Object.assign(sheet, {
      width: room.width * devicePixelRatio,
      height: (room.height + CAPTION_PIXELS) * devicePixelRatio,
    });
    const context = sheet.getContext("2d", { alpha: false });
    context.scale(devicePixelRatio, devicePixelRatio);
    for (const { canvas } of this.shownPanes) {
      const { left, top, width, height } = canvas.getBoundingClientRect();
      context.drawImage(canvas, left - room.left, top - room.top, width, height);
    }
    const caption = [this.caption, "Tomolens: research software, not for diagnosis"]
      .filter(Boolean)
      .join(" · ");
    write(context, caption, [9, room.height + CAPTION_PIXELS / 2], {
      colour: "#9aa7b8",
      most: room.width - 18,
    });
  }

  savePicture() {
    this.drawSheet();
    const { slice, coordinate } = this.panes[0].whereabouts();
    const name = ["tomolens", this.scene.plane, slice || coordinate].join(" ").toLowerCase();
    this.sheet.toBlob((blob) => download(`${name.replace(/[^a-z0-9]+/g, "-")}.png`, blob));
  }
}
