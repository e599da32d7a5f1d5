// The inverse of the packing in planes.py, by which a page holds its own pictures.

import { Grid } from "./grid.js";
import { cross, minus, times, unit } from "./vectors.js";
import { Volume } from "./volume.js";

export async function inflate(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) packed[at] = text.charCodeAt(at);
  const stream = new Response(packed).body.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function unpack({ size: [rows, columns], data }) {
  const bytes = await inflate(data);
  const values = new Int16Array(rows * columns);
  for (let row = 0, at = 0; row < rows; row++) {
    for (let column = 0, sum = 0; column < columns; column++, at++) {
      const folded = bytes[at] | (bytes[at + values.length] << 8);
      sum += (folded >> 1) ^ -(folded & 1);
      values[at] = sum + (row ? values[at - columns] : 0);
    }
  }
  return values;
}

/** A volume of parallel `packed_plane`s, in order. `holes` and `thickness_mm` are as in a grid's record. */
export function packedVolume(planes, details = {}) {
  const { size, steps_mm } = planes[0];
  const positions_mm = planes.map((plane) => plane.origin_mm);
  const sliceStep =
    planes.length > 1
      ? times(minus(positions_mm.at(-1), positions_mm[0]), 1 / (planes.length - 1))
      : unit(cross(...steps_mm));
  const grid = new Grid({ ...details, size, positions_mm, steps_mm: [sliceStep, ...steps_mm] });
  return new Volume(grid, (index) => unpack(planes[index]));
}
