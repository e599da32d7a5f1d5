// The earlier visit of a follow-up, as a pane's own scan.

import { clamp } from "../../../report/assets/viewer/dom.js";
import { Grid } from "../../../report/assets/viewer/grid.js";
import { earlierMark } from "../../../report/assets/viewer/regions.js";
import { along, minus } from "../../../report/assets/viewer/vectors.js";
import { Volume, wholeLayer } from "../../../report/assets/viewer/volume.js";
import { sliceLoader } from "./requests.js";

const INVERSE_STEPS = 40;

/** From `_prior_record` in results.py, for `Workstation.setVisit`. */
export function earlierVisit({ title, grid: record, shift_grid, shifts_mm }) {
  const grid = new Grid(record);
  const layers = [wholeLayer("", new Volume(grid, sliceLoader("images/prior")))];
  return { title, grid, layers, marks: [], mapping: alignment(new Grid(shift_grid), shifts_mm) };
}

/** Draw the earlier visit's lesions, to which a reader's match may have added one. */
export async function outlineVisit(scene, visit, outlines) {
  visit.outlines = outlines;
  const marks = await Promise.all(outlines.map((outline) => earlierMark(visit.grid, outline)));
  if (visit.outlines !== outlines) return;
  visit.marks = marks;
  scene.set();
}

/** As `Alignment` in core/change.py: linear interpolation of the shifts, and its inverse by half steps. */
function alignment(grid, shiftsMm) {
  const toOwn = (position) => {
    const index = grid.toIndex(position).map((place, axis) => clamp(place, 0, grid.shape[axis] - 1));
    let moved = position;
    for (let corner = 0; corner < 8; corner++) {
      const isAbove = (axis) => (corner >> axis) & 1;
      const [slice, row, column] = index.map((place, axis) =>
        isAbove(axis) ? Math.ceil(place) : Math.floor(place),
      );
      const weight = index.reduce(
        (product, place, axis) => product * (isAbove(axis) ? place % 1 : 1 - (place % 1)),
        1,
      );
      const at = (slice * grid.shape[1] + row) * grid.shape[2] + column;
      moved = along(
        moved,
        shiftsMm.map((shifts) => shifts[at]),
        weight,
      );
    }
    return moved;
  };
  const toShared = (wanted) => {
    let position = wanted;
    for (let step = 0; step < INVERSE_STEPS; step++)
      position = along(position, minus(wanted, toOwn(position)), 0.5);
    return position;
  };
  return { toOwn, toShared };
}
