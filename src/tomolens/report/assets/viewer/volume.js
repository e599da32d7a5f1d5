// Pictures of a scan along any of its three axes: one plane, or the maximum through a slab.

import { BLANK } from "./pictures.js";
import { Slices } from "./slices.js";
import { times } from "./vectors.js";

const MOST_LINES = 2048;
const EVEN_WITHIN_MM = 0.11;

export class Volume {
  constructor(grid, load, pauseMs = 0) {
    this.grid = grid;
    this.slices = new Slices(grid.shape, load, pauseMs);
    this.latest = [];
    this.layOutLines();
  }

  /** Choose the slice for each line of a view across the stack, so that uneven gaps are to scale and holes black. */
  layOutLines() {
    const { shape, gaps, depths, pitches, steps } = this.grid;
    const even = gaps.every((gap) => Math.abs(gap - pitches[0]) < EVEN_WITHIN_MM) && !this.grid.holes.size;
    const spanMm = depths.at(-1) - depths[0];
    const count = even
      ? shape[0]
      : Math.min(MOST_LINES, Math.round(spanMm / Math.min(...gaps, this.grid.thickness)) + 1);
    const pitchMm = even ? pitches[0] : spanMm / (count - 1);
    this.lineStep = times(steps[0], pitchMm / pitches[0]);
    this.lines = Array.from({ length: count }, (_, line) => {
      const slice = even ? line : this.grid.sliceAt(depths[0] + line * pitchMm);
      return this.grid.inHole(slice) ? -1 : Math.round(slice);
    });
  }

  /**
   * `{picture, share}`, where `share` is how much of it is up to date, from 0 to 1. There is no picture if the
   * plane lies outside the scan, or if it is one of the scan's slices and has not arrived.
   */
  cut(position, plane, slabMm) {
    const axis = this.grid.axes[plane];
    const place = this.grid.toIndex(position)[axis];
    if (place < -0.51 || place > this.grid.shape[axis] - 0.49) return { share: 1 };
    const [first, last] = this.grid.slab(axis, this.grid.nearest(position, axis), slabMm);
    const share = axis ? this.slices.wantAll() : Number(this.slices.want(first, last));
    const planes = Array.from(
      { length: axis ? 0 : last - first + 1 },
      (_, at) => this.slices.values[first + at],
    );
    if (planes.includes(undefined)) return { share };
    const key = [first, last, ...(axis ? [this.slices.revision] : planes)];
    const kept = this.latest[axis];
    if (kept?.key.length !== key.length || key.some((part, at) => part !== kept.key[at])) {
      const picture = axis ? this.acrossSlices(axis, first, last) : this.alongSlices(planes, first);
      this.latest[axis] = { key, picture };
    }
    return { picture: this.latest[axis].picture, share };
  }

  alongSlices(planes, first) {
    const { shape, steps } = this.grid;
    const values = planes.length > 1 ? planes[0].slice() : planes[0];
    for (const plane of planes.slice(1)) {
      for (let at = 0; at < values.length; at++) if (plane[at] > values[at]) values[at] = plane[at];
    }
    const origin = this.grid.toPatient([first + (planes.length - 1) / 2, 0, 0]);
    return { values, rows: shape[1], columns: shape[2], origin, down: steps[1], across: steps[2] };
  }

  acrossSlices(axis, first, last) {
    const { shape, steps } = this.grid;
    const [rows, columns] = [this.lines.length, shape[3 - axis]];
    const [depthStride, columnStride] = axis === 1 ? [shape[2], 1] : [1, shape[2]];
    const values = new Int16Array(rows * columns).fill(BLANK);
    this.lines.forEach((slice, row) => {
      const plane = this.slices.values[slice];
      if (!plane) return;
      for (let depth = first; depth <= last; depth++) {
        let from = depth * depthStride;
        for (let at = row * columns, end = at + columns; at < end; at++, from += columnStride) {
          if (plane[from] > values[at]) values[at] = plane[from];
        }
      }
    });
    const origin = this.grid.toPatient([0, 0, 0].with(axis, (first + last) / 2));
    return { values, rows, columns, origin, down: this.lineStep, across: steps[3 - axis] };
  }

  /** The position of the voxel that a slab's maximum shows at `position`. */
  brightest(position, plane, slabMm) {
    const axis = this.grid.axes[plane];
    const [first, last] = this.grid.slab(axis, this.grid.nearest(position, axis), slabMm);
    const index = this.grid.toIndex(position).map(Math.round);
    let [best, highest] = [position, BLANK];
    for (let depth = first; depth <= last && last > first; depth++) {
      const [slice, row, column] = index.with(axis, depth);
      const value = this.slices.values[slice]?.[row * this.grid.shape[2] + column];
      if (value > highest) [best, highest] = [this.grid.onPlane(position, axis, depth), value];
    }
    return best;
  }
}

/** What a pane shows: a labelled volume for each plane. `numbering` is the grid whose slice numbers apply. */
export function wholeLayer(label, volume, numbering = volume.grid) {
  return {
    label,
    numbering,
    volumes: Object.fromEntries(volume.grid.planes.map((plane) => [plane, volume])),
  };
}
