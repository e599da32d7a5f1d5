// A picture is a plane of HU in the patient: `values` in `rows` and `columns`, the centre of its first pixel
// (`origin`), and the vectors to the next row (`down`) and column (`across`).

import { along, cross, dot, duals, minus, norm, squareTo, unit } from "./vectors.js";

/** Where nothing was scanned, or nothing has arrived yet. */
export const BLANK = -32768;
const OPAQUE = 0xff000000;
const GREY = 0x010101;

/** The fractional row and column at which a position falls on a picture. */
function pixelAt(picture, position) {
  const offset = minus(position, picture.origin);
  return duals(picture.down, picture.across).map((dual) => dot(dual, offset));
}

/** The HU of the pixel at a position, or undefined if the picture has none there. */
export function valueAt(picture, position) {
  const [row, column] = pixelAt(picture, position).map(Math.round);
  const inside = row >= 0 && row < picture.rows && column >= 0 && column < picture.columns;
  const value = inside ? picture.values[row * picture.columns + column] : BLANK;
  return value === BLANK ? undefined : value;
}

/** The mean and the sample SD of the pixels whose centres lie in a circle; undefined if fewer than two do. */
export function circleStatistics(picture, centre, radiusMm) {
  const { rows, columns, values, origin, down, across } = picture;
  const [middleRow, middleColumn] = pixelAt(picture, centre);
  const [rowReach, columnReach] = duals(down, across).map((dual) => radiusMm * norm(dual));
  const start = squareTo(minus(origin, centre), unit(cross(down, across)));
  let [count, sum, squares] = [0, 0, 0];
  for (
    let row = Math.max(0, Math.floor(middleRow - rowReach));
    row < rows && row <= middleRow + rowReach;
    row++
  ) {
    const [x, y, z] = along(start, down, row);
    const last = Math.min(columns - 1, middleColumn + columnReach);
    for (let column = Math.max(0, Math.floor(middleColumn - columnReach)); column <= last; column++) {
      const value = values[row * columns + column];
      const squared =
        (x + column * across[0]) ** 2 + (y + column * across[1]) ** 2 + (z + column * across[2]) ** 2;
      if (value === BLANK || squared > radiusMm ** 2) continue;
      count++;
      sum += value;
      squares += value * value;
    }
  }
  if (count < 2) return undefined;
  return { mean: sum / count, sd: Math.sqrt(Math.max(0, squares - (sum * sum) / count) / (count - 1)) };
}

/** `after` minus `before`, which is interpolated linearly to the same places in the patient. */
export function difference(before, after) {
  if (after.difference?.before === before) return after.difference;
  const { rows, columns, origin, down, across } = after;
  const [firstRow, firstColumn] = pixelAt(before, origin);
  const step = (vector) => duals(before.down, before.across).map((dual) => dot(dual, vector));
  const [perRow, perColumn] = [step(down), step(across)];
  const values = new Int16Array(rows * columns);
  for (let row = 0, at = 0; row < rows; row++) {
    for (let column = 0; column < columns; column++, at++) {
      const y = firstRow + row * perRow[0] + column * perColumn[0];
      const old = interpolate(before, y, firstColumn + row * perRow[1] + column * perColumn[1]);
      values[at] = old === BLANK || after.values[at] === BLANK ? BLANK : Math.round(after.values[at] - old);
    }
  }
  after.difference = { rows, columns, origin, down, across, values, before };
  return after.difference;
}

function interpolate({ rows, columns, values }, row, column) {
  if (row < -0.51 || row > rows - 0.49 || column < -0.51 || column > columns - 0.49) return BLANK;
  // Rounded positions must not blur a grid that is really the same.
  const y = Math.round(Math.min(Math.max(row, 0), rows - 1) * 64) / 64;
  const x = Math.round(Math.min(Math.max(column, 0), columns - 1) * 64) / 64;
  const top = Math.floor(y) * columns;
  const bottom = Math.ceil(y) * columns;
  const [a, b] = [values[top + Math.floor(x)], values[top + Math.ceil(x)]];
  const [c, d] = [values[bottom + Math.floor(x)], values[bottom + Math.ceil(x)]];
  if (Math.min(a, b, c, d) === BLANK) return BLANK;
  const upper = a + (b - a) * (x % 1);
  return upper + (c + (d - c) * (x % 1) - upper) * (y % 1);
}

/** The picture in grey, one pixel for each value. It is kept until the window changes. */
export function greyCanvas(picture, { level, width }) {
  if (picture.grey?.level === level && picture.grey.width === width) return picture.grey.canvas;
  const { rows, columns, values } = picture;
  const image = new ImageData(columns, rows);
  const pixels = new Uint32Array(image.data.buffer);
  const [gain, low] = [255 / width, level - width / 2];
  for (let at = 0; at < values.length; at++) {
    const grey = (values[at] - low) * gain + 0.5;
    pixels[at] = OPAQUE | (grey <= 0 ? 0 : grey >= 255 ? 255 * GREY : (grey | 0) * GREY);
  }
  const canvas = picture.grey?.canvas ?? new OffscreenCanvas(columns, rows);
  canvas.getContext("2d").putImageData(image, 0, 0);
  picture.grey = { level, width, canvas };
  return canvas;
}
