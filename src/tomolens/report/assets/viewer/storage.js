// What a page that is opened from a file can keep: the browser's storage or, where that is refused, memory.

export class PageStorage {
  /** `onRefusal` is called when something could not be kept beyond this tab. */
  constructor(prefix, onRefusal) {
    this.prefix = `tomolens/${prefix}/`;
    this.onRefusal = onRefusal;
    this.unsaved = new Map();
    addEventListener("beforeunload", (event) => this.unsaved.size && event.preventDefault());
  }

  recall(name) {
    try {
      return this.unsaved.get(name) ?? JSON.parse(localStorage.getItem(this.prefix + name));
    } catch {
      return null;
    }
  }

  keep(name, value) {
    try {
      localStorage.setItem(this.prefix + name, JSON.stringify(value));
      this.unsaved.delete(name);
    } catch {
      this.unsaved.set(name, value);
      this.onRefusal();
    }
  }
}
