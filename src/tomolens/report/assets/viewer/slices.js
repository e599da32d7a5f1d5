// A scan's slices as they arrive: those on the screen first, and then the others from the nearest outwards.

const MOST_BYTES = 2 ** 30;
const NEIGHBOURS = 3;
const PROGRESS_MS = 300;

export class Slices {
  /**
   * `load(index)` promises a slice's Int16Array. Slices that take long to compute get a `pauseMs`: nothing is
   * fetched ahead until the reader has rested that long, so that the slice on the screen never waits its turn.
   */
  constructor([count, rows, columns], load, pauseMs = 0) {
    Object.assign(this, { count, pauseMs, values: [], revision: 0, wanted: [0, -1], wantedAt: 0, toldAt: 0 });
    this.mostReach = Math.floor(MOST_BYTES / (2 * rows * columns) / 2);
    this.pending = new Set();
    this.onChange = () => {};
    this.reload(load);
  }

  /** Take new values from `load`. The old ones stay on the screen until they are replaced. */
  reload(load) {
    Object.assign(this, {
      load,
      fresh: new Set(),
      reach: NEIGHBOURS,
      failure: null,
      wantedAt: performance.now(),
    });
  }

  /** Ask for slices `first` to `last` at once, and say whether they are all here. */
  want(first, last) {
    if (first !== this.wanted[0] || last !== this.wanted[1]) this.wantedAt = performance.now();
    this.wanted = [first, last];
    this.fetchMore();
    for (let index = first; index <= last; index++) if (!this.fresh.has(index)) return false;
    return true;
  }

  /** Ask for every slice that memory allows, and give the share of them that is here. */
  wantAll() {
    this.reach = this.mostReach;
    this.fetchMore();
    return this.fresh.size / this.count;
  }

  /** Stop fetching, since nothing shows these slices any more. */
  rest() {
    Object.assign(this, { wanted: [0, -1], reach: NEIGHBOURS });
  }

  get busy() {
    return !this.failure && (this.pending.size > 0 || this.next() !== undefined);
  }

  next() {
    const [first, last] = this.wanted;
    const missing = (index) =>
      index >= 0 && index < this.count && !this.fresh.has(index) && !this.pending.has(index);
    if (this.fresh.size === this.count || (last < first && this.reach === NEIGHBOURS)) return undefined;
    for (let index = first; index <= last; index++) if (missing(index)) return index;
    for (let step = 1; step <= Math.min(this.reach, this.count); step++) {
      if (missing(last + step)) return last + step;
      if (missing(first - step)) return first - step;
    }
    return undefined;
  }

  isWanted(index) {
    return index >= this.wanted[0] && index <= this.wanted[1];
  }

  fetchMore() {
    clearTimeout(this.timer);
    while (!this.failure && this.pending.size < (this.pauseMs ? 1 : 3)) {
      const index = this.next();
      if (index === undefined) return;
      if (!this.isWanted(index)) {
        const waitMs = this.wantedAt + this.pauseMs - performance.now();
        if (waitMs > 0) this.timer = setTimeout(() => this.fetchMore(), waitMs);
        // One lane is kept free for the slice on the screen.
        if (waitMs > 0 || this.pending.size > 1) return;
      }
      this.fetchOne(index);
    }
  }

  async fetchOne(index) {
    const { load, fresh } = this;
    this.pending.add(index);
    try {
      this.values[index] = await load(index);
      fresh.add(index);
    } catch (error) {
      if (load === this.load) this.failure = error.message;
    }
    this.pending.delete(index);
    this.forgetFar();
    this.fetchMore();
    const due = !this.busy || performance.now() - this.toldAt > PROGRESS_MS;
    if (due) Object.assign(this, { revision: this.revision + 1, toldAt: performance.now() });
    if (due || this.isWanted(index)) this.onChange();
  }

  forgetFar() {
    if (this.count <= this.mostReach) return;
    this.values.forEach((_, index) => {
      if (index >= this.wanted[0] - this.mostReach && index <= this.wanted[1] + this.mostReach) return;
      delete this.values[index];
      this.fresh.delete(index);
    });
  }
}
