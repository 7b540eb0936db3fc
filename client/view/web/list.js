// A list of equal rows, of which only those in sight exist as elements.

import { make } from "./dom.js";

/** Rows that are made beyond each edge. They also make up for a header above the list. */
const SPARE_ROWS = 6;

export class VirtualList {
  /**
   * @param {HTMLElement} scroller which the caller puts `element` into
   * @param {number} rowHeight
   */
  constructor(scroller, rowHeight) {
    this.scroller = scroller;
    this.rowHeight = rowHeight;
    this.element = make("div", "list");
    this.count = 0;
    /** @type {(index: number) => HTMLElement} */
    this.makeRow = () => make("div", "");
    /** @type {Map<number, HTMLElement>} */
    this.rows = new Map();
    scroller.addEventListener("scroll", () => this.fillIn());
    new ResizeObserver(() => this.fillIn()).observe(scroller);
  }

  /**
   * @param {number} count
   * @param {(index: number) => HTMLElement} makeRow
   */
  setRows(count, makeRow) {
    this.count = count;
    this.makeRow = makeRow;
    this.element.style.height = `${count * this.rowHeight}px`;
    this.element.replaceChildren();
    this.rows.clear();
    this.fillIn();
  }

  fillIn() {
    const { scrollTop, clientHeight } = this.scroller;
    const first = Math.max(Math.floor(scrollTop / this.rowHeight) - SPARE_ROWS, 0);
    const end = Math.min((scrollTop + clientHeight) / this.rowHeight + SPARE_ROWS, this.count);
    for (const [index, row] of this.rows) {
      if (index >= first && index < end) continue;
      row.remove();
      this.rows.delete(index);
    }
    for (let index = first; index < end; index++) {
      if (this.rows.has(index)) continue;
      const row = this.makeRow(index);
      row.style.top = `${index * this.rowHeight}px`;
      row.style.height = `${this.rowHeight}px`;
      // The elements stay in the rows' order, which is that of the Tab key.
      const previous = this.rows.get(index - 1);
      if (previous) previous.after(row);
      else this.element.prepend(row);
      this.rows.set(index, row);
    }
  }

  /**
   * Scrolls no further than it must to show a row, with `margin` rows on either side.
   * @param {number} index
   */
  reveal(index, margin = 0) {
    const highest = (index - margin) * this.rowHeight;
    const bottom = this.element.offsetTop + (index + 1 + margin) * this.rowHeight;
    const lowest = bottom - this.scroller.clientHeight;
    this.scroller.scrollTop = Math.min(Math.max(this.scroller.scrollTop, lowest), highest);
    this.fillIn();
  }
}
