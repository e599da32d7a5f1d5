// The mouse, the wheel and fingers on a pane.

import { clamp } from "./dom.js";
import { HANDLE_AT } from "./legend.js";
import { along, minus, norm } from "./vectors.js";

// Less movement than this, in pixels, is a click or a tap.
const STILL_PIXELS = 5;
const SWIPE_PIXELS = 14;
const WHEEL_PIXELS = 40;
const [DIVIDER_PIXELS, HANDLE_PIXELS] = [6, 26];
const SNAP_PIXELS = 8;
const CURSORS = { Divider: "ew-resize", Pan: "grab", Window: "ns-resize" };

/** Each is called at the press, and gives what to do on each `move(point, shift)` and at the `end(point, moved)`. */
const DRAGS = {
  Locate: (pane, station) => ({
    move: (point) => station.locate(pane, point),
    end: (point, moved) => station.locate(pane, point, !moved),
  }),
  Swipe(pane, station, start) {
    const first = pane.place.step;
    return {
      move: (point) => pane.goTo(first + Math.trunc((start[1] - point[1]) / SWIPE_PIXELS)),
      end: (point, moved) => moved || station.locate(pane, point, true),
    };
  },
  Pan: (pane) => ({ move: (_, shift) => pane.move(shift) }),
  Window({ scene }, _, start) {
    const { level, width } = scene.window;
    // In proportion to the width, so that a brain window is as easy to set as a lung window.
    const move = ([x, y]) => {
      const wider = Math.max(1, Math.round(width * 2 ** ((x - start[0]) / 200)));
      scene.set({ window: { level: Math.round(level + ((y - start[1]) * width) / 400), width: wider } });
    };
    return { move };
  },
  Divider: ({ scene, frame: { width } }) => ({
    move: ([x]) => scene.set({ divider: x < SNAP_PIXELS ? 0 : x > width - SNAP_PIXELS ? 1 : x / width }),
  }),
  Match: (pane, station) => ({
    move() {},
    end(point) {
      pane.scene.set({ tool: "Locate" });
      if (pane !== station.visit) return;
      pane.scene.actions.match(pane.volume.brightest(pane.toPatient(point), pane.plane, pane.frame.slabMm));
    },
  }),
  Ruler: measureDrag,
  Circle: measureDrag,
  Add(pane, _, start) {
    const { scene } = pane;
    const earlier = scene.measures;
    const from = pane.toPatient(start);
    const end = (point, moved) => {
      const across = minus(pane.toPatient(point), from);
      const middle = pane.volume.brightest(along(from, across, 0.5), pane.plane, pane.frame.slabMm);
      scene.set({ measures: earlier, tool: "Locate" });
      scene.actions.outline(middle, moved ? norm(across) : null);
    };
    return { ...measureDrag(pane, _, start), end };
  },
};

function measureDrag(pane, _, start) {
  const { scene, plane } = pane;
  const earlier = scene.measures;
  const measure = { tool: scene.tool, plane, layers: pane.own.layers, from: pane.toPatient(start) };
  return {
    move: (point) => scene.set({ measures: [...earlier, { ...measure, to: pane.toPatient(point) }] }),
    cancel: () => scene.set({ measures: earlier }),
  };
}

/** Which of `DRAGS` a press begins. A finger moves the divider only by its handle, so that a swipe never does. */
function dragName(pane, event, [x, y]) {
  const { scene, frame } = pane;
  const isFinger = event.pointerType === "touch";
  if (event.button === 2) return "Window";
  if (event.button === 1 || event.shiftKey) return "Pan";
  if (pane.comparison === "Divider") {
    const aside = Math.abs(x - scene.divider * frame.width);
    const onLine = !isFinger && scene.tool === "Locate" && aside < DIVIDER_PIXELS;
    if (onLine || Math.hypot(aside, y - HANDLE_AT * frame.height) < HANDLE_PIXELS) return "Divider";
  }
  if (scene.tool === "Add" && pane.own.layers) return "Locate";
  return isFinger && scene.tool === "Locate" ? "Swipe" : scene.tool;
}

export function listenTo(pane, station) {
  const { canvas } = pane;
  const pointers = new Map();
  let [drag, wheeled] = [null, 0];
  const pointOf = ({ clientX, clientY }) => {
    const { left, top } = canvas.getBoundingClientRect();
    return [clientX - left, clientY - top];
  };

  canvas.onpointerdown = (event) => {
    if (!pane.frame) return;
    const start = pointOf(event);
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, start);
    drag?.cancel?.();
    drag = pointers.size > 1 ? null : { start, ...DRAGS[dragName(pane, event, start)](pane, station, start) };
  };
  canvas.onpointermove = (event) => {
    if (!pane.frame) return;
    const [point, last] = [pointOf(event), pointers.get(event.pointerId)];
    if (event.pointerType !== "touch") station.pointAt(pane, point);
    if (!last) {
      canvas.style.cursor = CURSORS[dragName(pane, event, point)] ?? "crosshair";
      return;
    }
    if (drag) {
      drag.moved ||= Math.hypot(point[0] - drag.start[0], point[1] - drag.start[1]) > STILL_PIXELS;
      if (!drag.moved) return;
      drag.move(point, [point[0] - last[0], point[1] - last[1]]);
    } else if (pointers.size === 2) {
      pinch(pane, last, point, [...pointers].find(([id]) => id !== event.pointerId)[1]);
    }
    pointers.set(event.pointerId, point);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    if (!pointers.delete(event.pointerId)) return;
    if (event.pointerType === "touch") station.pointAt(null);
    if (event.type === "pointerup") drag?.end?.(pointOf(event), drag.moved);
    else drag?.cancel?.();
    drag = null;
  };
  canvas.onpointerleave = () => station.pointAt(null);
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.ondblclick = () => station.enlarge(pane);

  const wheel = (event) => {
    if (!pane.frame) return;
    const pixels = event.deltaY * (event.deltaMode ? WHEEL_PIXELS : 1);
    const zooms = event.ctrlKey || event.metaKey;
    if (!zooms && pane.place.count < 2) return;
    event.preventDefault();
    // A touchpad's pinch arrives as the wheel with Ctrl.
    if (zooms) return pane.move([0, 0], Math.exp(-clamp(pixels, -25, 25) / 100), pointOf(event));
    // A touchpad sends many small steps where a wheel sends one.
    wheeled += pixels;
    if (Math.abs(wheeled) < WHEEL_PIXELS) return;
    pane.scroll(Math.sign(wheeled));
    wheeled = 0;
  };
  canvas.addEventListener("wheel", wheel, { passive: false });
}

/** One of two fingers has moved from `last` to `point`. The anatomy between them stays between them. */
function pinch(pane, last, point, other) {
  const span = (finger) => Math.max(1, Math.hypot(finger[0] - other[0], finger[1] - other[1]));
  const middle = [(point[0] + other[0]) / 2, (point[1] + other[1]) / 2];
  pane.move([(point[0] - last[0]) / 2, (point[1] - last[1]) / 2], span(point) / span(last), middle);
}
