// Some voxels of a grid, such as a finding, and their edge in any plane.

import { inflate } from "./packing.js";
import { along, dot, minus, norm } from "./vectors.js";

const [RING_MM, RING_ENDS] = [8, 24];

export class Region {
  /** From an `Outline` of io/results/snapshot.py. */
  static async unpack(grid, { corner, shape, bits }) {
    return Object.assign(new Region(), { grid, corner, shape, bits: await inflate(bits), latest: [] });
  }

  /** Whether the voxel at an offset into the region's own block is inside. */
  isSet(offset) {
    return (this.bits[offset >>> 3] >> (7 - (offset & 7))) & 1;
  }

  contains(position) {
    const index = this.grid.toIndex(position).map((place, axis) => Math.round(place) - this.corner[axis]);
    if (index.some((at, axis) => at < 0 || at >= this.shape[axis])) return false;
    return Boolean(this.isSet((index[0] * this.shape[1] + index[1]) * this.shape[2] + index[2]));
  }

  /** The region's part of a plane or slab: `edges` as pairs of positions, and `runs()` as quadrilaterals. */
  section(position, plane, slabMm) {
    const axis = this.grid.axes[plane];
    const index = Math.round(this.grid.toIndex(position)[axis]);
    const [first, last] = this.grid.slab(axis, index, slabMm).map((end) => end - this.corner[axis]);
    if (last < 0 || first >= this.shape[axis]) return null;
    const key = `${index} ${slabMm}`;
    if (this.latest[axis]?.key !== key) {
      const flat = this.flatten(axis, Math.max(first, 0), Math.min(last, this.shape[axis] - 1));
      const [down, across] = [0, 1, 2].filter((other) => other !== axis);
      const place = (row, column) => {
        const voxel = [index, index, index];
        [voxel[down], voxel[across]] = [this.corner[down] + row - 1, this.corner[across] + column - 1];
        return this.grid.toPatient(voxel);
      };
      this.latest[axis] = { key, edges: edgesOf(flat, place), runs: () => runsOf(flat, place) };
    }
    return this.latest[axis].edges.length ? this.latest[axis] : null;
  }

  /** Planes `first` to `last` laid over each other, inside a border of one empty pixel. */
  flatten(axis, first, last) {
    const strides = [this.shape[1] * this.shape[2], this.shape[2], 1];
    const [down, across] = [0, 1, 2].filter((other) => other !== axis);
    const [rows, columns] = [this.shape[down] + 2, this.shape[across] + 2];
    const inside = new Uint8Array(rows * columns);
    for (let depth = first; depth <= last; depth++) {
      for (let row = 1; row < rows - 1; row++) {
        let from = depth * strides[axis] + (row - 1) * strides[down];
        for (let column = 1; column < columns - 1; column++, from += strides[across]) {
          inside[row * columns + column] |= this.isSet(from);
        }
      }
    }
    return { rows, columns, inside };
  }
}

/** Stands in for the region of a candidate that is only a point so far: a broken circle, well clear of it. */
export class Ring {
  constructor(grid, centre) {
    Object.assign(this, { grid, centre });
  }

  contains(position) {
    return norm(minus(position, this.centre)) < RING_MM;
  }

  section(position, plane, slabMm) {
    const { right, down, normal } = this.grid.hanging(plane);
    if (Math.abs(dot(minus(position, this.centre), normal)) > (RING_MM + slabMm) / 2) return null;
    const edges = Array.from({ length: RING_ENDS }, (_, at) => {
      const angle = (2 * Math.PI * at) / RING_ENDS;
      return along(along(this.centre, right, RING_MM * Math.cos(angle)), down, RING_MM * Math.sin(angle));
    });
    return { edges };
  }
}

/** Marching squares: the edge runs halfway between the centres of the pixels inside and those outside. */
function edgesOf({ rows, columns, inside }, place) {
  const ends = [];
  for (let row = 0; row < rows - 1; row++) {
    for (let column = 0, at = row * columns; column < columns - 1; column++, at++) {
      if (inside[at] !== inside[at + 1]) ends.push(place(row, column + 0.5));
      if (inside[at + 1] !== inside[at + columns + 1]) ends.push(place(row + 0.5, column + 1));
      if (inside[at + columns] !== inside[at + columns + 1]) ends.push(place(row + 1, column + 0.5));
      if (inside[at] !== inside[at + columns]) ends.push(place(row + 0.5, column));
    }
  }
  return ends;
}

function runsOf({ rows, columns, inside }, place) {
  const runs = [];
  for (let row = 1; row < rows - 1; row++) {
    const [top, bottom] = [row - 0.5, row + 0.5];
    for (let column = 1, left = 0, at = row * columns + 1; column < columns; column++, at++) {
      if (inside[at] > inside[at - 1]) left = column - 0.5;
      if (inside[at] >= inside[at - 1]) continue;
      runs.push([
        place(top, left),
        place(top, column - 0.5),
        place(bottom, column - 0.5),
        place(bottom, left),
      ]);
    }
  }
  return runs;
}

export async function earlierMark(grid, outline) {
  return { name: "Earlier finding", colour: "#58c4dd", region: await Region.unpack(grid, outline) };
}

/** The mark for where a detector could not judge. */
export async function notAssessedMark(grid, packed) {
  return {
    name: "Not assessed",
    colour: "#f0c674",
    hatched: true,
    region: await Region.unpack(grid, packed),
  };
}
