// The before-and-after report. It holds a sample of each plane's slices, from the input and from the output.

import { onKey, pageData } from "./viewer/dom.js";
import { Grid } from "./viewer/grid.js";
import { packedVolume } from "./viewer/packing.js";
import { CONTROLS } from "./viewer/toolbar.js";
import { Workstation } from "./viewer/workstation.js";

const { views, labels, grid, caption, ...start } = pageData();
const numbering = new Grid(grid);
const layers = labels.map((label, side) => {
  const volumes = views.map((frames) => packedVolume(frames.map((pair) => pair[side])));
  return { label, numbering, volumes: Object.fromEntries(volumes.map((one) => [one.grid.planeOf(0), one])) };
});
// Slices that lie far apart make no slab.
const controls = Object.keys(CONTROLS).filter((name) => name !== "slab");
const station = new Workstation(caption, controls);
const planes = Object.keys(layers[1].volumes);
const cursor = layers[1].volumes[planes[0]].grid.centre;
station.scene.set({
  cursor,
  crosshair: false,
  plane: planes[start.view],
  rangeHu: start.range_hu,
  window: start.window,
});
station.scene.setLayers(layers);
onKey((key) => station.key(key));
