// What all the panes of a page share: the images, the place, the window and what is drawn over them.

export const WINDOWS = [
  { name: "Lung", key: "l", level: -600, width: 1500 },
  { name: "Soft tissue", key: "s", level: 40, width: 400 },
  { name: "Bone", key: "b", level: 400, width: 1800 },
  { name: "Brain", key: "h", level: 40, width: 80 },
  { name: "Liver", key: "i", level: 70, width: 150 },
];
export const COMPARISONS = ["Divider", "Side by side", "Flip", "Difference"];

export class Scene {
  /** One layer, or two to compare: see `wholeLayer`. */
  layers = [];
  /** The position through which the planes pass. */
  cursor = [0, 0, 0];
  window = WINDOWS[1];
  slabMm = 0;
  /** The plane of the large pane, and whether the other two are shown. */
  plane = "Axial";
  threePlanes = true;
  bothVisits = true;
  /** By plane: `{centre, fieldMm}` once it has been zoomed or panned. Without one, the whole plane is shown. */
  views = {};
  comparison = COMPARISONS[0];
  divider = 0.5;
  flipped = false;
  rangeHu = 50;
  tool = "Locate";
  crosshair = true;
  outlines = true;
  /** By who put them there: lists of `{region, name, colour}`, each perhaps `tag`ged, `chosen` or `hatched`. */
  marks = {};
  measures = [];
  /** `outline(position, diameterMm)`, `pick(position)` and `match(position)`, where a review can use them. */
  actions = {};

  #listeners = [];
  #frame = 0;

  constructor(element) {
    this.element = element;
  }

  /** Change some of the above. However often that is done, the page is drawn once a frame. */
  set(changes = {}) {
    Object.assign(this, changes);
    this.element.ariaBusy = true;
    if (this.#frame) return;
    this.#frame = requestAnimationFrame(() => {
      this.#frame = 0;
      for (const listener of this.#listeners) listener();
    });
  }

  onDraw(listener) {
    this.#listeners.push(listener);
  }

  setMarks(owner, marks) {
    this.set({ marks: { ...this.marks, [owner]: marks } });
  }

  /** Show other images at the same place, and stop fetching those that were shown. */
  setLayers(layers) {
    for (const layer of this.layers.filter((old) => !layers.includes(old))) {
      for (const volume of Object.values(layer.volumes)) volume.slices.rest();
    }
    const planes = Object.keys(layers.at(-1).volumes);
    this.set({ layers, plane: planes.includes(this.plane) ? this.plane : planes[0] });
  }

  /** Centre every plane on a position. Each keeps its zoom, or else takes a field of `fieldMm`. */
  centreOn(position, fieldMm) {
    const view = (plane) => [plane, { centre: position, fieldMm: this.views[plane]?.fieldMm ?? fieldMm }];
    this.set({
      cursor: position,
      views: Object.fromEntries(Object.keys(this.layers.at(-1).volumes).map(view)),
    });
  }
}
