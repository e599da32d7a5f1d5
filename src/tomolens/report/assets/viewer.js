"use strict";
// What every page with CT pictures shares: unpacking, windows, zoom, orientation letters and the scale bar.

const $ = (selector) => document.querySelector(selector);
const clamp = (value, least, most) => Math.min(most, Math.max(least, value));
const DATA = JSON.parse($("#data").textContent);
const WINDOWS = [
  { name: "Lung", key: "l", level: -600, width: 1500 },
  { name: "Soft tissue", key: "s", level: 40, width: 400 },
  { name: "Bone", key: "b", level: 400, width: 1800 },
];
const ZOOMS = [1, 2, 4];

/** The inverse of `packed_plane` in planes.py. */
async function decode({ rows, columns, box, data }) {
  const text = atob(data), packed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) packed[at] = text.charCodeAt(at);
  const stream = new Response(packed).body.pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const values = new Int16Array(rows * columns);
  for (let row = 0, at = 0; row < rows; row++) {
    for (let column = 0, sum = 0; column < columns; column++, at++) {
      const folded = bytes[at] | (bytes[at + values.length] << 8);
      sum += (folded >> 1) ^ -(folded & 1);
      values[at] = sum + (row ? values[at - columns] : 0);
    }
  }
  return { rows, columns, box, values };
}

function paint(canvas, { rows, columns, values }, { level, width }) {
  const image = new ImageData(columns, rows), pixels = image.data;
  for (let at = 0; at < values.length; at++) {
    pixels[4 * at] = pixels[4 * at + 1] = pixels[4 * at + 2] = ((values[at] - level) / width + 0.5) * 255;
    pixels[4 * at + 3] = 255;
  }
  Object.assign(canvas, { width: columns, height: rows }).getContext("2d").putImageData(image, 0, 0);
}

function add(parent, tag, properties) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

/** A row of buttons of which at most one is pressed. */
class Choice {
  constructor(element, names, index, onChange) {
    this.onChange = onChange;
    this.buttons = names.map((name, at) =>
      add(element, "button", { type: "button", textContent: name, onclick: () => this.choose(at) }));
    this.mark(index);
  }

  mark(index) {
    this.index = index;
    this.buttons.forEach((button, at) => button.setAttribute("aria-pressed", at === index));
  }

  choose(index) {
    this.mark(clamp(index, 0, this.buttons.length - 1));
    this.onChange();
  }
}

/** The page's stages, which share one window, zoom and pan. `repaint` is called when the window changes. */
class Viewer {
  constructor(repaint) {
    this.stages = [...document.querySelectorAll(".stage")];
    this.centre = [0.5, 0.5];
    this.windows = new Choice($("#windows"), WINDOWS.map((each) => each.name), 1, repaint);
    this.windows.buttons.forEach((button, at) => {
      button.title = `Level ${WINDOWS[at].level}, width ${WINDOWS[at].width} HU`;
    });
    this.zooms = new Choice($("#zooms"), ZOOMS.map((zoom) => `${zoom}×`), 0, () => this.layOut());
    for (const stage of this.stages) {
      for (const side of ["top", "right", "bottom", "left"]) add(stage, "span", { className: `letter ${side}` });
      add(stage, "span", { className: "scale" });
      onDrag(stage, (event, dx, dy) => this.pan(-dx, -dy));
    }
    new ResizeObserver(() => this.layOut()).observe(this.stages[0]);
  }

  get window() { return WINDOWS[this.windows.index]; }

  get zoom() { return ZOOMS[this.zooms.index]; }

  /** Show pictures that cover `box`: left, top, width and height in mm. Stages may each have their letters. */
  place(box, ...letters) {
    this.sizeMm = box.slice(2);
    this.stages.forEach((stage, number) => {
      const own = letters[number] ?? letters[0];
      stage.querySelectorAll(".letter").forEach((letter, at) => { letter.textContent = own[at]; });
    });
    this.layOut();
  }

  pan(dx, dy) {
    if (!this.size) return;
    this.centre = [this.centre[0] + dx / this.size[0], this.centre[1] + dy / this.size[1]];
    this.layOut();
  }

  layOut() {
    const room = [this.stages[0].clientWidth, this.stages[0].clientHeight];
    if (!this.sizeMm || !room[0]) return;
    const perMm = this.zoom * Math.min(room[0] / this.sizeMm[0], room[1] / this.sizeMm[1]);
    this.size = this.sizeMm.map((mm) => mm * perMm);
    this.centre = this.centre.map((centre, axis) => {
      const margin = Math.min(0.5, room[axis] / 2 / this.size[axis]);
      return clamp(centre, margin, 1 - margin);
    });
    const [left, top] = room.map((side, axis) => side / 2 - this.centre[axis] * this.size[axis]);
    for (const stage of this.stages) {
      stage.classList.toggle("zoomed", this.zoom > 1);
      // In a narrow window, some stages are smaller than the first.
      const part = stage.clientWidth / room[0], longest = room[0] / (part < 0.9 ? 2.8 : 4);
      const barMm = [200, 100, 50, 20, 10, 5, 2, 1, 0.5, 0.2].find((mm) => mm * perMm <= longest) ?? 0.1;
      for (const { style } of stage.querySelectorAll("canvas, svg")) {
        style.cssText = `left:${part * left}px;top:${part * top}px;width:${part * this.size[0]}px;height:${part * this.size[1]}px`;
      }
      Object.assign(stage.querySelector(".scale"), { textContent: `${barMm} mm` }).style.width = `${part * barMm * perMm}px`;
    }
  }

  /** Act on a key for windows, zoom or pan, and say whether it was one. */
  key({ key, shiftKey }) {
    const chosen = WINDOWS.findIndex((each) => each.key === key.toLowerCase());
    const step = { ArrowLeft: [-40, 0], ArrowRight: [40, 0], ArrowUp: [0, -40], ArrowDown: [0, 40] }[key];
    if (chosen >= 0) this.windows.choose(chosen);
    else if (["+", "=", "-"].includes(key)) this.zooms.choose(this.zooms.index + (key === "-" ? -1 : 1));
    else if (step && shiftKey) this.pan(...step);
    else return false;
    return true;
  }
}

/** Call `move(event, dx, dy)` from the press until the release. */
function onDrag(element, move) {
  let last;
  element.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    event.stopPropagation();
    element.setPointerCapture(event.pointerId);
    last = event;
  });
  element.addEventListener("pointermove", (event) => {
    if (!element.hasPointerCapture(event.pointerId)) return;
    move(event, event.clientX - last.clientX, event.clientY - last.clientY);
    last = event;
  });
}

/** Send keys to `act`, which says whether it used them, and leave the browser's own shortcuts alone. */
function onKey(act) {
  addEventListener("keydown", (event) => {
    if (!(event.ctrlKey || event.metaKey || event.altKey) && act(event)) event.preventDefault();
  });
}
