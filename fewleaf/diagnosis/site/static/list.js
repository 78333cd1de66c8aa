// The list of photos: in memory, written through to IndexedDB, and in step with this site's other tabs.

import { scope } from "./offline.js";

const NAME = `fewleaf ${scope}`; // sites on one host share its storage

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = request.oncomplete = () => resolve(request.result);
    request.onerror = request.onabort = () => reject(request.error);
  });

export class List {
  rows = new Map();
  isKept = true;
  #database;
  #unsaved = 0;
  #tabs = new BroadcastChannel(NAME);

  // `changed` gets the ids of rows that came, changed or went. `failed` is called when the list can't be kept.
  constructor(changed, failed) {
    Object.assign(this, { changed, failed });
    this.#tabs.onmessage = ({ data }) => this.#apply(...data);
    addEventListener("beforeunload", (event) => this.#unsaved && event.preventDefault());
  }

  async open() {
    try {
      this.#apply(await settled((await this.#store("readonly")).getAll()), []);
    } catch {
      this.failed();
    }
  }

  async change(put, removed = []) {
    this.#count(+1);
    this.#apply(put, removed);
    this.#tabs.postMessage([put, removed]);
    try {
      const store = await this.#store("readwrite");
      for (const row of put) store.put(row);
      for (const id of removed) store.delete(id);
      store.transaction.commit(); // or it would wait for this page, and be lost with it
      await settled(store.transaction);
    } catch {
      this.#database = null; // a phone may close it in the background
      this.isKept = false;
      this.failed();
    }
    this.#count(-1);
  }

  #count(step) {
    this.#unsaved += step;
    document.body.toggleAttribute("data-saving", this.#unsaved > 0);
  }

  #apply(put, removed) {
    for (const row of put) this.rows.set(row.id, row);
    for (const id of removed) this.rows.delete(id);
    this.changed([...put.map((row) => row.id), ...removed]);
  }

  async #store(mode) {
    if (!this.#database) {
      const request = indexedDB.open(NAME, 1);
      request.onupgradeneeded = () => request.result.createObjectStore("rows", { keyPath: "id" });
      this.#database = settled(request);
    }
    return (await this.#database).transaction("rows", mode).objectStore("rows");
  }
}
