
// The before-and-after report. DATA is a list of views, each with frames of two pictures.

const RANGES_HU = [10, 50, 250];
const slider = $("#slider"), divider = $("#divider"), comparison = $("#comparison");
const start = $("#viewer").dataset;
const viewer = new Viewer(repaint);
const ranges = new Choice($("#ranges"), RANGES_HU.map((hu) => `±${hu}`), RANGES_HU.indexOf(Number(start.range)), repaint);
const views = new Choice($("#views"), DATA.map((view) => view.name), Number(start.view), () => go(places[views.index]));
const places = DATA.map((view) => view.frames.length >> 1);
let shown, loading = false, split = 50;

/** `picture` on the grid of `target`, by linear interpolation at the same places in the patient. */
function resampled(picture, target) {
  const taps = (axis, count, targetCount) => Array.from({ length: targetCount }, (_, at) => {
    const mm = target.box[axis] + ((at + 0.5) * target.box[axis + 2]) / targetCount;
    const index = clamp(((mm - picture.box[axis]) / picture.box[axis + 2]) * count - 0.5, 0, count - 1);
    return [Math.floor(index), Math.ceil(index), index % 1];
  });
  const across = taps(0, picture.columns, target.columns), down = taps(1, picture.rows, target.rows);
  const values = new Int16Array(target.values.length), source = picture.values;
  let at = 0;
  for (const [above, below, lower] of down) {
    const top = above * picture.columns, bottom = below * picture.columns;
    for (const tap of across) {
      const first = source[top + tap[0]] * (1 - tap[2]) + source[top + tap[1]] * tap[2];
      const second = source[bottom + tap[0]] * (1 - tap[2]) + source[bottom + tap[1]] * tap[2];
      values[at++] = Math.round(first + (second - first) * lower);
    }
  }
  return { ...target, values };
}

function go(place) {
  const last = DATA[views.index].frames.length - 1;
  Object.assign(slider, { max: last, disabled: !last }).value = places[views.index] = clamp(place, 0, last);
  if (!loading) load();
}

/** Unpack frames one at a time until the wanted one is shown, so that fast scrolling builds no queue. */
async function load() {
  $("#viewer").setAttribute("aria-busy", (loading = true));
  for (;;) {
    const view = DATA[views.index], frame = view.frames[places[views.index]];
    if (frame === shown?.frame) break;
    const [input, after] = await Promise.all(frame.pictures.map(decode));
    const before = resampled(input, after);
    const difference = { ...after, values: after.values.map((value, at) => value - before.values[at]) };
    shown = { frame, before, after, difference };
    repaint();
    viewer.place(after.box, view.letters);
    slider.setAttribute("aria-valuetext", ($("#position").textContent = frame.label));
    $("#readout").textContent = "";
  }
  $("#viewer").setAttribute("aria-busy", (loading = false));
}

function repaint() {
  if (!shown) return;
  paint($("#before"), shown.before, viewer.window);
  paint($("#after"), shown.after, viewer.window);
  paint($("#difference"), shown.difference, { level: 0, width: 2 * RANGES_HU[ranges.index] });
}

function divide(percent) {
  split = clamp(percent, 0, 100);
  comparison.style.setProperty("--divider", `${split}%`);
  divider.setAttribute("aria-valuenow", Math.round(split));
}

function follow({ clientX }) {
  const { left, width } = comparison.getBoundingClientRect();
  divide((100 * (clientX - left)) / width);
}

function readOut({ currentTarget, clientX, clientY }) {
  if (!shown) return;
  const { left, top, width, height } = currentTarget.querySelector("canvas").getBoundingClientRect();
  const { rows, columns, values } = shown.after;
  const column = Math.floor(((clientX - left) / width) * columns), row = Math.floor(((clientY - top) / height) * rows);
  const inside = column >= 0 && column < columns && row >= 0 && row < rows, at = row * columns + column;
  $("#readout").textContent = inside ? `${shown.before.values[at]} → ${values[at]} HU` : "";
}

let wheeled = 0;
function wheel(event) {
  if (event.ctrlKey || slider.disabled) return;
  event.preventDefault();
  // A touchpad sends many small steps where a wheel sends one.
  wheeled += event.deltaY * (event.deltaMode ? 40 : 1);
  if (Math.abs(wheeled) < 40) return;
  go(places[views.index] + Math.sign(wheeled));
  wheeled = 0;
}

for (const stage of viewer.stages) {
  stage.addEventListener("wheel", wheel, { passive: false });
  stage.addEventListener("pointermove", readOut);
  stage.addEventListener("pointerleave", () => { $("#readout").textContent = ""; });
}
onDrag(divider, follow);
onDrag(comparison, (event) => viewer.zoom === 1 && follow(event));
slider.addEventListener("input", () => go(slider.valueAsNumber));
onKey((event) => {
  const { key, target } = event;
  // Further down the page, the arrows scroll as usual.
  if (target.closest(".table") || $(".stages").getBoundingClientRect().bottom < 100) return false;
  if (viewer.key(event)) return true;
  if (key === "ArrowUp" || key === "ArrowDown") go(places[views.index] + (key === "ArrowUp" ? -1 : 1));
  else if (target !== slider && key.startsWith("Arrow")) divide(split + (key === "ArrowLeft" ? -5 : 5));
  else if (key.toLowerCase() === "v") views.choose((views.index + 1) % DATA.length);
  else return false;
  return true;
});
$("#views").hidden = DATA.length < 2;
go(places[views.index]);
