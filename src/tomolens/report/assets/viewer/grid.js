// Where a scan's voxels lie, and how its planes hang on the screen. The browser's side of core/geometry.py.

import { clamp } from "./dom.js";
import { along, cross, dot, duals, minus, norm, squareTo, times, unit } from "./vectors.js";

/** The radiological convention: screen right, screen down, and the way in which scrolling down goes. */
export const PLANES = {
  Axial: { right: [1, 0, 0], down: [0, 1, 0], forward: [0, 0, -1] },
  Coronal: { right: [1, 0, 0], down: [0, 0, -1], forward: [0, 1, 0] },
  Sagittal: { right: [0, 1, 0], down: [0, 0, -1], forward: [1, 0, 0] },
};
const AXIS_ORDERS = ["012", "021", "102", "120", "201", "210"].map((order) => [...order].map(Number));

export class Grid {
  /** From `grid_record` in planes.py. Indices are (slice, row, column). */
  constructor({ size, steps_mm, positions_mm, holes = [], thickness_mm, numbers }) {
    this.shape = [positions_mm.length, ...size];
    this.steps = steps_mm;
    this.holes = new Set(holes);
    this.numbers = numbers;
    const [sliceStep, rowStep, columnStep] = steps_mm;
    this.knots =
      positions_mm.length > 1 ? positions_mm : [positions_mm[0], along(positions_mm[0], sliceStep, 1)];
    // Each is square to the planes of one axis, and points to the later ones.
    this.normals = [cross(rowStep, columnStep), cross(columnStep, sliceStep), cross(sliceStep, rowStep)].map(
      (normal, axis) => unit(times(normal, Math.sign(dot(normal, steps_mm[axis])))),
    );
    this.depths = this.knots.map((knot) => dot(knot, this.normals[0]));
    this.gaps = this.depths.slice(1).map((depth, at) => depth - this.depths[at]);
    this.pitches = this.steps.map((step, axis) => dot(step, this.normals[axis]));
    this.thickness = thickness_mm ?? Math.min(...this.gaps);
    this.inPlane = duals(rowStep, columnStep);
    const fit = (order) =>
      Object.values(PLANES).reduce(
        (sum, { forward }, at) => sum + Math.abs(dot(forward, this.normals[order[at]])),
        0,
      );
    const best = AXIS_ORDERS.reduce((one, other) => (fit(other) > fit(one) ? other : one));
    this.axes = Object.fromEntries(Object.keys(PLANES).map((plane, at) => [plane, best[at]]));
  }

  get centre() {
    return this.toPatient(this.shape.map((count) => count >> 1));
  }

  /** The names of the planes that are more than a line. */
  get planes() {
    const wide = (plane) => this.shape.every((count, axis) => count > 1 || axis === this.axes[plane]);
    const planes = Object.keys(PLANES).filter(wide);
    return planes.length ? planes : [this.planeOf(0)];
  }

  /** The name of the planes along an axis. Those of axis 0 are the slices. */
  planeOf(axis) {
    return Object.keys(PLANES).find((plane) => this.axes[plane] === axis);
  }

  toPatient([slice, row, column]) {
    return along(along(this.sliceOrigin(slice), this.steps[1], row), this.steps[2], column);
  }

  toIndex(position) {
    const slice = this.sliceAt(dot(position, this.normals[0]));
    const offset = minus(position, this.sliceOrigin(slice));
    return [slice, dot(offset, this.inPlane[0]), dot(offset, this.inPlane[1])];
  }

  /** The fractional slice at a depth along the normal. */
  sliceAt(depth) {
    let [below, above] = [0, this.gaps.length];
    while (above - below > 1) {
      const middle = (below + above) >> 1;
      if (this.depths[middle] <= depth) below = middle;
      else above = middle;
    }
    return below + (depth - this.depths[below]) / this.gaps[below];
  }

  sliceOrigin(slice) {
    const below = clamp(Math.floor(slice), 0, this.knots.length - 2);
    return along(this.knots[below], minus(this.knots[below + 1], this.knots[below]), slice - below);
  }

  /** Whether a fractional slice lies in a hole of the stack, where nothing was scanned. */
  inHole(slice) {
    const below = Math.floor(slice);
    return (
      this.holes.has(below) && Math.abs(slice - Math.round(slice)) * this.gaps[below] > this.thickness / 2
    );
  }

  /** The index along `axis` of the plane that is nearest to a position. */
  nearest(position, axis) {
    return clamp(Math.round(this.toIndex(position)[axis]), 0, this.shape[axis] - 1);
  }

  /** The position, moved onto plane `index` of `axis`. */
  onPlane(position, axis, index) {
    return this.toPatient(this.toIndex(position).with(axis, index));
  }

  /** The first and last index of a slab of `slabMm` around plane `index`. It never reaches across a hole. */
  slab(axis, index, slabMm) {
    const distance = (other) =>
      Math.abs(axis ? (other - index) * this.pitches[axis] : this.depths[other] - this.depths[index]);
    const reaches = (other) => other >= 0 && other < this.shape[axis] && distance(other) <= slabMm / 2 + 1e-3;
    let [first, last] = [index, index];
    while (reaches(first - 1)) first--;
    while (reaches(last + 1)) last++;
    return [first, last];
  }

  /** The screen's directions in one of this grid's planes; `sign` is +1 if scrolling down raises the index. */
  hanging(plane) {
    const normal = this.normals[this.axes[plane]];
    const right = unit(squareTo(PLANES[plane].right, normal));
    const down = unit(squareTo(squareTo(PLANES[plane].down, normal), right));
    return { right, down, normal, sign: Math.sign(dot(normal, PLANES[plane].forward)) };
  }

  /** The width and height, in mm, that a plane takes on the screen, and its middle. */
  extent(plane) {
    const { right, down } = this.hanging(plane);
    const sides = this.steps.map((step, axis) =>
      times(step, axis === this.axes[plane] ? 0 : this.shape[axis]),
    );
    const size = [right, down].map((way) => sides.reduce((sum, side) => sum + Math.abs(dot(side, way)), 0));
    const middle = this.toPatient([0, (this.shape[1] - 1) / 2, (this.shape[2] - 1) / 2]);
    return { size, middle: along(middle, this.steps[0], (this.shape[0] - 1) / 2) };
  }

  /** The number that the scan's own files give the slice through a position, if `plane` is theirs. */
  numberAt(position, plane) {
    const axis = this.axes[plane];
    return this.numbers?.axis === axis ? this.numbers.values[this.nearest(position, axis)] : undefined;
  }

  get finestMm() {
    return Math.min(...this.steps.map(norm));
  }
}
