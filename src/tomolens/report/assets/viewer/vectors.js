// Positions and directions in the patient: LPS millimetres, as arrays of three.

export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
export const minus = (a, b) => [a[0] - b[0], a[1] - b[1], a[2] - b[2]];
export const times = (a, factor) => [a[0] * factor, a[1] * factor, a[2] * factor];
export const norm = (a) => Math.hypot(...a);
export const unit = (a) => times(a, 1 / norm(a));
export const cross = (a, b) => [
  a[1] * b[2] - a[2] * b[1],
  a[2] * b[0] - a[0] * b[2],
  a[0] * b[1] - a[1] * b[0],
];

/** `start`, moved by `count` steps. */
export const along = (start, step, count) => start.map((value, at) => value + step[at] * count);

/** The part of `vector` that is square to the unit vector `direction`. */
export const squareTo = (vector, direction) => along(vector, direction, -dot(vector, direction));

/** The vectors whose products with an offset count the steps of two that need not be square to each other. */
export function duals(first, second) {
  const normal = cross(first, second);
  return [cross(second, normal), cross(normal, first)].map((one) => times(one, 1 / dot(normal, normal)));
}

/** The patient's main direction, and after it any other that an oblique direction leans well towards. */
export function letters(direction) {
  return [0, 1, 2]
    .filter((axis) => Math.abs(direction[axis]) > 0.35)
    .sort((a, b) => Math.abs(direction[b]) - Math.abs(direction[a]))
    .map((axis) => (direction[axis] > 0 ? "LPS" : "RAI")[axis])
    .join("");
}
