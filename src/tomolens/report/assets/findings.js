
// The findings report. DATA has an entry for each row of the table; the best have three views and an overview.

const section = $("#viewer"), body = $("#findings tbody"), headings = [...$("#findings thead tr").cells];
const entries = new Map([...body.rows].map((row, at) => [row, DATA[at]]));
const viewer = new Viewer(repaint);
const canvases = [...document.querySelectorAll(".stage canvas"), $("#overview canvas")];
let current, pictures = [];

function repaint() {
  pictures.forEach((picture, at) => paint(canvases[at], picture, viewer.window));
}

async function show(row) {
  if (!row) return;
  const { name, about, file, views, place } = entries.get(row), hadFocus = body.contains(document.activeElement);
  section.setAttribute("aria-busy", true);
  for (const [one, chosen] of [[current ?? row, false], [row, true]]) {
    one.setAttribute("aria-current", chosen);
    one.querySelector("button").tabIndex = chosen ? 0 : -1;
  }
  current = row;
  if (hadFocus) row.querySelector("button").focus({ preventScroll: true });
  follow();
  const decoded = await Promise.all((views ?? []).map(decode));
  if (row !== current) return;
  pictures = decoded;
  $("#name").textContent = name;
  $("#about").textContent = about;
  Object.assign($("#file"), { href: file, textContent: file });
  section.classList.toggle("absent", !($("#absent").hidden = Boolean(views)));
  if (views) {
    repaint();
    viewer.centre = [0.5, 0.5];
    viewer.place(views[0].box, ...views.map((view) => view.letters));
    viewer.stages.forEach((stage, at) => {
      stage.querySelector("svg").setAttribute("viewBox", `0 0 ${views[at].columns} ${views[at].rows}`);
      stage.querySelector("path").setAttribute("d", views[at].outline);
    });
    $("#ring").style.cssText = `left:${100 * place[0]}%;top:${100 * place[1]}%`;
  }
  section.setAttribute("aria-busy", false);
}

/** Keep the chosen row in sight by scrolling the table alone, so that the pictures stay where they are. */
function follow() {
  const frame = $(".listing .table"), room = frame.getBoundingClientRect(), own = current.getBoundingClientRect();
  frame.scrollTop += Math.min(0, own.top - room.top - headings[0].offsetHeight) + Math.max(0, own.bottom - room.top - frame.clientHeight);
  $("#previous").disabled = !current.previousElementSibling;
  $("#next").disabled = !current.nextElementSibling;
}

/** A position sorts by its last number, from feet to head. Ties keep the order of the scores. */
function sort(heading) {
  const numeric = heading.classList.contains("number"), text = (row) => row.cells[heading.cellIndex].textContent;
  const value = (row) => Number(text(row).split(",").pop());
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const one of headings) one.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  body.append(...[...entries.keys()].sort((a, b) => sign * (numeric ? value(a) - value(b) : text(a).localeCompare(text(b)))));
  follow();
}

function switchOutline() {
  $("#outline").setAttribute("aria-pressed", !section.classList.toggle("plain"));
}

for (const heading of headings) heading.addEventListener("click", () => sort(heading));
body.addEventListener("click", ({ target }) => {
  show(target.closest("tr"));
  if ($(".stages").getBoundingClientRect().top < 0) section.scrollIntoView();
});
$("#previous").addEventListener("click", () => show(current.previousElementSibling));
$("#next").addEventListener("click", () => show(current.nextElementSibling));
$("#outline").addEventListener("click", switchOutline);
onKey((event) => {
  // Further down the page, the arrows scroll as usual.
  if (!body.contains(event.target) && $(".stages").getBoundingClientRect().bottom < 100) return false;
  if (viewer.key(event)) return true;
  if (event.key === "ArrowUp") show(current.previousElementSibling);
  else if (event.key === "ArrowDown") show(current.nextElementSibling);
  else if (event.key.toLowerCase() === "o") switchOutline();
  else return false;
  return true;
});
headings[0].setAttribute("aria-sort", "ascending");
viewer.windows.mark(WINDOWS.findIndex(({ name }) => name === section.dataset.window));
viewer.zooms.mark(1);
show(body.rows[0]);
