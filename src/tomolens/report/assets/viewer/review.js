// A reader's decisions on one result, in the form of review.json, with undo.

export class Review {
  saving = 0;
  failure = "";
  #history = [];
  #queue = Promise.resolve();

  /**
   * `table` is from `lesion_table` in lesions.py. `save(file)` keeps the decisions, and promises the table as
   * they leave it, or nothing if it cannot measure.
   */
  constructor(file, table, save) {
    Object.assign(this, { file, saved: file, table, save, onChange: () => {} });
  }

  /** Every lesion with the decisions laid over it, so that a key shows before it has been saved. */
  get rows() {
    return this.table.rows.map((row) => {
      const decision = this.decision(row.label);
      const [status, type, note] = ["status", "type", "note"].map((key) => decision[key] ?? row[key]);
      const counted = status ? status === "accepted" && !row.problem : row.counted;
      const cells = { ...row.cells, review_status: status ?? "", type, note };
      return { ...row, status, type, note, counted, cells, faint: !counted && !status };
    });
  }

  get canUndo() {
    return this.#history.length > 0;
  }

  decision(label) {
    return this.file.decisions.find((one) => one.label === label) ?? { label };
  }

  decide(label, fields) {
    const others = this.file.decisions.filter((one) => one.label !== label);
    return this.change({ decisions: [...others, { ...this.decision(label), ...fields }] }, label);
  }

  /** Add a lesion under a new label, and give that once it is outlined. If it cannot be, nothing is added. */
  async add(position_mm, diameter_mm) {
    const label = 1 + Math.max(0, ...[...this.table.rows, ...this.file.decisions].map((one) => one.label));
    await this.decide(label, { added: { position_mm, diameter_mm }, status: "accepted" });
    const row = this.table.rows.find((one) => one.label === label);
    if (!row?.problem) return row?.label;
    const without = (file) => ({ ...file, decisions: file.decisions.filter((one) => one.label !== label) });
    const kept = this.#history.filter((step) => step.label !== label);
    this.#history = kept.map((step) => ({ ...step, file: without(step.file) }));
    await this.#commit(without(this.file));
    this.failure ||= `Nothing was added. ${row.problem}`;
    this.onChange();
    return undefined;
  }

  change(fields, label) {
    this.#history.push({ file: this.file, label });
    return this.#commit({ ...this.file, ...fields });
  }

  /** Promises that every change so far has been saved or taken back. */
  settled() {
    return this.#queue;
  }

  /** Take back the last change, and give the label that it was about. */
  undo() {
    const step = this.#history.pop();
    if (step) this.#commit(step.file);
    return step?.label;
  }

  /** Saves go one after another, and one that is overtaken is skipped. A failed one is taken back. */
  #commit(file) {
    Object.assign(this, { file, failure: "", saving: this.saving + 1 });
    this.onChange();
    this.#queue = this.#queue.then(async () => {
      const latest = this.file;
      try {
        if (latest !== this.saved) this.table = (await this.save(latest)) ?? this.table;
        this.saved = latest;
      } catch (error) {
        Object.assign(this, { file: this.saved, failure: `Not saved. ${error.message}` });
        const lastSaved = this.#history.findLastIndex((step) => step.file === this.saved);
        if (lastSaved >= 0) this.#history.length = lastSaved;
      }
      this.saving--;
      this.onChange();
    });
    return this.#queue;
  }
}

/** The rows in the order of a column. A position sorts by its last number, and empty cells come last. */
export function sortRows(rows, { key, numeric }, descending) {
  const text = (row) => row.cells[key] ?? "";
  const number = (row) => Number(text(row).split(",").pop());
  const order = (a, b) => (numeric ? number(a) - number(b) : text(a).localeCompare(text(b)));
  return rows.toSorted((a, b) => !text(a) - !text(b) || (descending ? -1 : 1) * order(a, b));
}
