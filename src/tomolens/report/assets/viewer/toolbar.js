// The controls above the panes, and the list of keys.

import { add, addButton, addField, addSelect, Choice } from "./dom.js";
import { PLANES } from "./grid.js";
import { COMPARISONS, WINDOWS } from "./scene.js";

/** By name: the key, and what it does. */
export const TOOLS = {
  Locate: ["Escape", "Click to bring all planes to a place. A finger swipes through the slices"],
  Window: ["w", "Drag across for the width, and up or down for the level"],
  Pan: ["p", "Drag the image"],
  Ruler: ["d", "Drag to measure a distance"],
  Circle: ["e", "Drag from the centre for a circle's mean and SD"],
  Add: ["k", "Click on a missed lesion, or drag across it, to outline and measure it"],
};
export const SLABS_MM = [0, 5, 10, 20, 40];
const RANGES_HU = [10, 50, 250];
const withKey = (text, key) => `${text} (${key.length > 1 ? key : key.toUpperCase()})`;

/** Each adds some controls, and gives the function that brings them up to date. */
export const CONTROLS = {
  tools(bar, { scene }) {
    const options = Object.entries(TOOLS).map(([name, [key, about]]) => [name, name, withKey(about, key)]);
    const tools = new Choice(bar, "Tool", options, (tool) => scene.set({ tool }));
    const clear = addButton(bar, "Clear", () => scene.set({ measures: [] }), "Remove the rulers and circles");
    return () => {
      tools.mark(scene.tool);
      tools.buttons.get("Add").hidden = !scene.actions.outline;
      clear.disabled = !scene.measures.length;
    };
  },

  window(bar, { scene }) {
    const options = WINDOWS.map((one) => [
      one,
      one.name,
      withKey(`Level ${one.level}, width ${one.width} HU`, one.key),
    ]);
    const presets = new Choice(bar, "Window", options, (window) => scene.set({ window }));
    const group = add(bar, "div", { className: "group" });
    const fields = Object.entries({ level: "Level", width: "Width" }).map(([name, ariaLabel]) => {
      const oninput = ({ target: { valueAsNumber: value } }) => {
        if (name === "level" ? Number.isFinite(value) : value >= 1)
          scene.set({ window: { ...scene.window, [name]: value } });
      };
      const properties = { type: "number", step: "any", ariaLabel, title: `${ariaLabel}, HU`, oninput };
      return [name, addField(group, ariaLabel[0], "input", { ...properties, onblur: () => scene.set() })];
    });
    return () => {
      presets.mark(
        WINDOWS.find(({ level, width }) => level === scene.window.level && width === scene.window.width),
      );
      for (const [name, field] of fields)
        if (field !== document.activeElement) field.value = scene.window[name];
    };
  },

  planes(bar, station) {
    const { scene } = station;
    const options = Object.keys(PLANES).map((plane) => [plane, plane, "The large pane's plane (V)"]);
    const planes = new Choice(bar, "Plane", options, (plane) => scene.set({ plane }));
    const three = addButton(
      bar,
      "3 planes",
      () => scene.set({ threePlanes: !scene.threePlanes }),
      "Or one (3)",
    );
    const both = addButton(
      bar,
      "Both visits",
      () => scene.set({ bothVisits: !scene.bothVisits }),
      "Or this one (G)",
    );
    return () => {
      Object.assign(both, { hidden: !station.hasVisit, ariaPressed: scene.bothVisits });
      planes.mark(scene.plane);
      for (const [plane, button] of planes.buttons) button.hidden = !station.planes.includes(plane);
      planes.element.hidden = three.hidden = station.planes.length < 2;
      three.ariaPressed = scene.threePlanes;
      three.disabled = station.isSideBySide || station.showsVisit;
    };
  },

  slab(bar, { scene }) {
    const options = SLABS_MM.map((mm) => [mm, mm ? `${mm} mm` : "Off"]);
    const slab = addSelect(bar, "MIP", options, (mm) => scene.set({ slabMm: Number(mm) }));
    slab.title = "The maximum through a slab (M)";
    return () => (slab.value = scene.slabMm);
  },

  comparison(bar, { scene }) {
    const group = add(bar, "div", { className: "group" });
    const options = COMPARISONS.map((name) => [
      name,
      name,
      name === "Flip" ? "Press again to flip (F)" : "Compare (C)",
    ]);
    const choose = (comparison) =>
      scene.set({ comparison, flipped: scene.comparison === "Flip" && !scene.flipped });
    const comparisons = new Choice(group, "Comparison", options, choose);
    const ranges = RANGES_HU.map((hu) => [hu, `±${hu} HU`]);
    const range = addSelect(group, "Range", ranges, (hu) => scene.set({ rangeHu: Number(hu) }));
    return () => {
      group.hidden = scene.layers.length < 2;
      comparisons.mark(scene.comparison);
      range.value = scene.rangeHu;
      range.parentElement.hidden = scene.comparison !== "Difference";
    };
  },

  outlines(bar, { scene }) {
    const button = addButton(
      bar,
      "Outlines",
      () => scene.set({ outlines: !scene.outlines }),
      "Show or hide them (O)",
    );
    return () =>
      Object.assign(button, {
        ariaPressed: scene.outlines,
        hidden: !Object.values(scene.marks).flat().length,
      });
  },

  zoom(bar, station) {
    const group = add(bar, "div", { className: "choice", role: "group", ariaLabel: "Zoom" });
    addButton(group, "−", () => station.zoom(-1), "Zoom out (−)").ariaLabel = "Zoom out";
    addButton(group, "Fit", () => station.scene.set({ views: {} }), "Show the whole image (0)");
    addButton(group, "+", () => station.zoom(1), "Zoom in (+)").ariaLabel = "Zoom in";
    return () => {};
  },

  help(bar, station) {
    const group = add(bar, "div", { className: "group last" });
    addButton(group, "Save picture", () => station.savePicture(), "Save what the panes show, as a PNG");
    addButton(group, "?", () => station.showHelp(), "The mouse, touch and keys (?)").ariaLabel = "Help";
    return () => {};
  },
};
