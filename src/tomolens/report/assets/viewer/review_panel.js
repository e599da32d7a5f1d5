// The list of findings beside the panes, and the controls by which a reader decides on each.

import { add, addButton, addField, addSelect, fixed, runKey } from "./dom.js";
import { Region, Ring } from "./regions.js";
import { sortRows } from "./review.js";

const COLOURS = { open: "#ff6b61", accepted: "#4ade80", rejected: "#8b98a9", faint: "#c4a5ff" };
const SIGNS = { accepted: "✓", rejected: "✕" };
const GROW_MM = 0.5;
const LONGEST_NOTE = 2000;
// The card shows these in its heading or as controls.
const NOT_IN_CARD = ["label", "type", "note", "review_status"];
const stateOf = (row) => row.status ?? (row.faint ? "faint" : "open");

export class ReviewPanel {
  chosen = null;
  order = { column: { key: "label", numeric: true }, descending: false };
  #regions = new Map();
  #drawn = 0;

  /**
   * `grid` is that of the outlines, and `show(row)` brings a finding into the panes. With `canMeasure`, lesions
   * can be added and outlines changed; with `canMatch`, matched with an earlier visit.
   * `onDraw(rows)` follows every change.
   */
  constructor(parent, scene, review, options) {
    Object.assign(this, { scene, review, onDraw: () => {}, ...options });
    this.element = add(parent, "div", { id: "review", role: "region", ariaLabel: "Review" });
    this.totals = add(this.element, "p", { id: "totals", ariaLive: "polite" });
    this.list = add(this.element, "div", { id: "lesions" });
    this.addCard();
    this.addFooter();
    review.onChange = () => this.draw();
    const pick = (position) => this.pick(position);
    const match = (prior_match) => this.decide({ prior_match });
    const outline = async (...added) => this.choose(await review.add(...added), false);
    scene.set({ actions: { pick, match, outline: this.canMeasure ? outline : undefined } });
  }

  addCard() {
    this.card = add(this.element, "div", { id: "card" });
    const top = add(this.card, "div", { className: "group" });
    this.name = add(top, "h2", { id: "name" });
    addButton(top, "‹", () => this.step(-1), "The previous finding (←)").ariaLabel = "Previous finding";
    addButton(top, "›", () => this.step(1), "The next finding (→)").ariaLabel = "Next finding";
    this.measures = add(this.card, "dl");
    const verdicts = add(this.card, "div", { className: "group verdicts" });
    this.accept = addButton(verdicts, "Accept", () => this.judge("accepted"), "And go to the next (A)");
    this.reject = addButton(verdicts, "Reject", () => this.judge("rejected"), "And go to the next (R)");
    const edits = add(this.card, "div", { className: "group" });
    const types = this.review.table.types.map((type) => [type, type]);
    this.type = addSelect(edits, "Type", types, (type) => this.decide({ type }));
    this.resize = add(edits, "div", { className: "choice last" });
    addButton(this.resize, "Shrink", () => this.grow(-GROW_MM), `The outline, by ${GROW_MM} mm ([)`);
    addButton(this.resize, "Grow", () => this.grow(GROW_MM), `The outline, by ${GROW_MM} mm (])`);
    const match = add(this.card, "div", { className: "group", hidden: !this.canMatch });
    addButton(
      match,
      "Match…",
      () => this.scene.set({ tool: "Match", bothVisits: true }),
      "Then click on it in the earlier scan",
    );
    addButton(
      match,
      "It is new",
      () => this.decide({ prior_match: "new" }),
      "It was not in the earlier scan",
    );
    const note = { type: "text", ariaLabel: "Note", placeholder: "Note (N)", maxLength: LONGEST_NOTE };
    this.note = add(this.card, "input", { ...note, onchange: () => this.decide({ note: this.note.value }) });
    // The card grows upwards, so this order keeps the buttons in one place from finding to finding.
    this.card.append(verdicts);
  }

  addFooter() {
    const { review } = this;
    const options = add(this.element, "div", { className: "group" });
    const sortable = review.table.columns.filter(({ key }) => key !== "position_mm");
    const orders = sortable.map(({ key, heading }) => [key, heading]);
    this.sorter = addSelect(options, "Sort", orders, (key) => this.sortBy(key));
    this.faint = addField(options, "", "input", {
      type: "checkbox",
      id: "faint",
      onchange: () => this.draw(),
    });
    const closing = add(this.element, "div", { id: "closing" });
    this.footer = add(closing, "div", { className: "group" });
    this.undo = addButton(this.footer, "Undo", () => this.choose(review.undo()), "The last change (U)");
    const finish = () => review.change({ finished: !review.file.finished });
    this.finished = addButton(this.footer, "Finished", finish, "Mark this scan as reviewed");
    this.state = add(closing, "p", { id: "saved", role: "status" });
  }

  /** The findings in the list, in its order. */
  get rows() {
    const listed = this.review.rows.filter((row) => this.faint.checked || !row.faint);
    return sortRows(listed, this.order.column, this.order.descending);
  }

  get row() {
    return this.review.rows.find(({ label }) => label === this.chosen);
  }

  /** Measures go from the largest first; asking again reverses the order. The first finding is then shown. */
  sortBy(key) {
    const column = this.review.table.columns.find((one) => one.key === key);
    const largestFirst = column.numeric && !["label", "slice_number"].includes(key);
    this.order = {
      column,
      descending: key === this.order.column.key ? !this.order.descending : largestFirst,
    };
    this.choose(this.rows[0]?.label);
  }

  /** Begin, at the first finding that has no decision. */
  start() {
    this.choose((this.rows.find((row) => !row.status) ?? this.rows[0])?.label);
  }

  choose(label, moves = true) {
    // Leaving the field saves a note under the finding that it was typed for.
    this.note.blur();
    this.chosen = label ?? this.chosen;
    if (label && moves && this.row) this.show(this.row);
    this.draw();
  }

  step(by) {
    const { rows } = this;
    this.choose(rows[rows.findIndex(({ label }) => label === this.chosen) + by]?.label);
  }

  pick(position) {
    this.choose(this.scene.marks.findings?.find(({ region }) => region.contains(position))?.label, false);
  }

  decide(fields) {
    if (this.row) this.review.decide(this.chosen, fields);
  }

  judge(status) {
    const { rows } = this;
    const at = rows.findIndex(({ label }) => label === this.chosen);
    if (at < 0) return;
    this.decide({ status });
    this.choose(
      [...rows.slice(at + 1), ...rows.slice(0, at).filter((row) => !row.faint)].find((row) => !row.status)
        ?.label,
    );
  }

  grow(mm) {
    if (this.canMeasure && this.row?.outline)
      this.decide({ grow_mm: (this.review.decision(this.chosen).grow_mm ?? 0) + mm });
  }

  key(key, { repeat }) {
    const { types } = this.review.table;
    // A key that is held down must not decide on findings that nobody has looked at.
    const judge = (status) => () => repeat || this.judge(status);
    const undo = () => this.choose(this.review.undo());
    const actions = {
      ArrowLeft: () => this.step(-1),
      ArrowRight: () => this.step(1),
      a: judge("accepted"),
      r: judge("rejected"),
      t: () => this.decide({ type: types[(types.indexOf(this.row?.type) + 1) % types.length] }),
      n: () => this.note.focus(),
      u: undo,
      "Ctrl+z": undo,
      "[": () => this.grow(-GROW_MM),
      "]": () => this.grow(GROW_MM),
      y: () => this.faint.click(),
    };
    return this.element.getBoundingClientRect().bottom > 0 && runKey(actions, key);
  }

  remove() {
    this.review.onChange = () => {};
    this.#drawn++;
    this.element.remove();
    this.scene.set({ actions: {}, tool: "Locate" });
    this.scene.setMarks("findings", []);
  }

  draw() {
    const { review, rows } = this;
    const counted = rows.filter((row) => row.counted);
    const volume = counted.reduce((sum, row) => sum + row.volume_mm3, 0);
    const open = counted.filter((row) => !row.status).length;
    const count = `${counted.length} ${counted.length === 1 ? "finding" : "findings"}`;
    this.totals.replaceChildren();
    add(this.totals, "b", { textContent: `${count}, ${fixed(volume)} mm³` });
    add(this.totals, "span", { textContent: open ? `${open} to review` : rows.length ? "all reviewed" : "" });
    this.drawList(rows);
    this.drawCard();
    const faint = review.rows.filter((row) => row.faint).length;
    this.faint.parentElement.hidden = !faint;
    this.faint.previousSibling.textContent = `${faint} under threshold`;
    Object.assign(this.sorter, { value: this.order.column.key }).parentElement.hidden = rows.length < 2;
    this.undo.disabled = !review.canUndo;
    this.finished.ariaPressed = review.file.finished;
    const hasDecisions = review.file.decisions.length || review.file.finished;
    this.state.textContent =
      review.failure || (review.saving ? "Saving…" : hasDecisions ? this.savedText : "");
    this.state.className = review.failure ? "warning" : "caption";
    this.element.ariaBusy = review.saving > 0;
    this.onDraw(rows);
    this.drawMarks(rows);
  }

  drawList(rows) {
    const hadFocus = this.list.contains(document.activeElement);
    this.list.replaceChildren();
    for (const row of rows) {
      const button = addButton(this.list, "", () => this.choose(row.label));
      const isChosen = row.label === this.chosen;
      Object.assign(button, { className: stateOf(row), ariaCurrent: isChosen, tabIndex: isChosen ? 0 : -1 });
      button.style.setProperty("--mark", COLOURS[stateOf(row)]);
      const about =
        [row.type, row.cells.location || row.cells.side].filter(Boolean).join(", ") ||
        `slice ${row.cells.slice_number}`;
      const size = row.cells.diameter_mm ? `${row.cells.diameter_mm} mm` : "";
      for (const textContent of [row.label, about, size, row.cells.score ?? ""])
        add(button, "span", { textContent });
      add(button, "span", { textContent: SIGNS[row.status] ?? "", ariaLabel: row.status });
    }
    const current = this.list.querySelector("[aria-current=true]");
    if (!current) return;
    if (hadFocus) current.focus({ preventScroll: true });
    // The list alone scrolls, so that the panes stay where they are.
    const [room, own] = [this.list, current].map((element) => element.getBoundingClientRect());
    this.list.scrollTop += Math.min(0, own.top - room.top) + Math.max(0, own.bottom - room.bottom);
  }

  drawCard() {
    const { row } = this;
    this.card.hidden = !row;
    if (!row) return;
    this.name.textContent = row.name;
    this.accept.ariaPressed = row.status === "accepted";
    this.reject.ariaPressed = row.status === "rejected";
    this.type.value = row.type;
    this.resize.hidden = !(this.canMeasure && row.outline);
    if (this.note !== document.activeElement) this.note.value = row.note;
    this.measures.replaceChildren();
    const shown = this.review.table.columns.filter(({ key }) => row.cells[key] && !NOT_IN_CARD.includes(key));
    const pairs = shown.map(({ key, heading }) => [heading, row.cells[key]]);
    for (const [heading, text] of row.problem ? [["Not counted", row.problem], ...pairs] : pairs) {
      const pair = add(this.measures, "div", { className: text.length > 11 ? "long" : "" });
      add(pair, "dt", { textContent: heading });
      add(pair, "dd", { textContent: text });
    }
  }

  async drawMarks(rows) {
    const turn = ++this.#drawn;
    const mark = async (row) => {
      const key = JSON.stringify(row.outline);
      if (row.outline && !this.#regions.has(key))
        this.#regions.set(key, Region.unpack(this.grid, row.outline));
      const { label, name } = row;
      const region = row.outline ? await this.#regions.get(key) : new Ring(this.grid, row.position_mm);
      return {
        region,
        label,
        name,
        tag: String(label),
        colour: COLOURS[stateOf(row)],
        chosen: label === this.chosen,
      };
    };
    const marks = await Promise.all(rows.map(mark));
    if (turn === this.#drawn) this.scene.setMarks("findings", marks);
  }
}
