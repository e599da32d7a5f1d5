
// The readers' page. Storage holds one entry for each reader and image, so two tabs lose nothing of each other's.

const CRITERIA = Object.keys(DATA.criteria);
const viewer = new Viewer(repaint);
const unsaved = new Map();
let reader, place, criterion, shown;

function recall(name) {
  try {
    return unsaved.get(name) ?? JSON.parse(localStorage.getItem(`tomolens/${DATA.study}/${name}`));
  } catch {
    return null;
  }
}

function keep(name, value) {
  try {
    localStorage.setItem(`tomolens/${DATA.study}/${name}`, JSON.stringify(value));
    unsaved.delete(name);
  } catch {
    unsaved.set(name, value);
    $("#unsaved").hidden = false;
  }
}

const own = (name) => `${reader.toLowerCase()}/${name}`;
const gradesOf = (at) => recall(own(at)) ?? {};
const ungraded = () => [...DATA.images.keys()].filter((at) => CRITERIA.some((name) => !gradesOf(at)[name]));

const choices = Object.values(DATA.criteria).map(([title, worst, best], at) => {
  const box = add($("#criteria"), "div", { className: "criterion", role: "group", ariaLabel: title });
  add(box, "b", { textContent: title });
  const choice = new Choice(add(box, "div", { className: "choice" }), DATA.grades, -1, () => grade(at));
  const ends = add(box, "div", { className: "caption" });
  for (const textContent of [worst, best]) add(ends, "span", { textContent });
  return choice;
});

function grade(at) {
  // A key pressed before the image appears cannot be a judgement of it.
  if (shown) {
    keep(own(place), { ...gradesOf(place), [CRITERIA[at]]: DATA.grades[choices[at].index] });
    criterion = Math.min(at + 1, CRITERIA.length - 1);
  }
  update();
}

function update() {
  const grades = gradesOf(place), total = DATA.images.length, left = ungraded().length;
  choices.forEach((choice, at) => {
    choice.mark(DATA.grades.indexOf(grades[CRITERIA[at]]));
    $("#criteria").children[at].classList.toggle("current", at === criterion);
  });
  $("#position").textContent = `Image ${place + 1} of ${total}`;
  $("#done").textContent = `${total - left} of ${total} graded`;
  Object.assign($("#progress"), { max: total, value: total - left });
  $("#previous").disabled = place === 0;
  $("#next").disabled = place === total - 1;
  $("#unfinished").disabled = !left;
  $("#export").classList.toggle("primary", !left);
}

async function go(wanted) {
  const at = (place = clamp(wanted, 0, DATA.images.length - 1)), { picture, reference } = DATA.images[at];
  [criterion, shown] = [0, null];
  keep(own("place"), at);
  update();
  $("#reading").setAttribute("aria-busy", true);
  const pictures = await Promise.all([DATA.references[reference], picture].map(decode));
  if (at !== place) return;
  shown = pictures;
  repaint();
  viewer.place(picture.box, DATA.letters);
  $("#reading").setAttribute("aria-busy", false);
}

function repaint() {
  if (!shown) return;
  paint($("#reference"), shown[0], viewer.window);
  paint($("#image"), shown[1], viewer.window);
}

/** Open a reader's work or, given no code, the opening page. */
function signIn(code) {
  keep("reader", (reader = code));
  $("#welcome").hidden = Boolean(code);
  $("#reading").hidden = !code;
  $("#code").value = "";
  $(code ? "#reading" : "#code").focus({ preventScroll: true });
  if (!code) return;
  $("#leave").textContent = `Reader ${code} · change`;
  go(recall(own("place")) ?? 0);
}

function exportScores() {
  // The form admits no character that a CSV file would have to quote or a spreadsheet would run.
  const rows = DATA.images.map((_, at) => [DATA.study, reader, at + 1, ...CRITERIA.map((name) => gradesOf(at)[name])]);
  const text = [["study", "reader", "image", ...CRITERIA], ...rows].map((row) => `${row.join(",")}\r\n`).join("");
  const mark = /^[ -~]*$/.test(reader) ? "" : "\ufeff";
  const href = URL.createObjectURL(new Blob([mark, text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: `scores-${DATA.study}-${reader}.csv` }).click();
}

$("#count").textContent = DATA.images.length;
$("#sign-in").onsubmit = (event) => {
  event.preventDefault();
  signIn($("#code").value.trim());
};
$("#leave").onclick = () => signIn("");
$("#previous").onclick = () => go(place - 1);
$("#next").onclick = () => go(place + 1);
$("#unfinished").onclick = () => go(ungraded()[0] ?? place);
$("#export").onclick = exportScores;
addEventListener("beforeunload", (event) => unsaved.size && reader && event.preventDefault());
onKey((event) => {
  const { key } = event, given = DATA.grades.indexOf(Number(key));
  if (!reader) return false;
  if (viewer.key(event)) return true;
  if (given >= 0) {
    if (!event.repeat) choices[criterion].choose(given);
  } else if (key === "ArrowLeft" || key === "ArrowRight") go(place + (key === "ArrowLeft" ? -1 : 1));
  else if (key === "ArrowUp" || key === "ArrowDown") {
    criterion = clamp(criterion + (key === "ArrowUp" ? -1 : 1), 0, CRITERIA.length - 1);
    update();
  } else return false;
  return true;
});
signIn(recall("reader") ?? "");
