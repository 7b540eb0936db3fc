// A sortable table whose rows open into more rows.

import { frameOf, showDetails, sourceAction, swatch } from "./details.js";
import { barCell, button, fill, having, make, onKeys } from "./dom.js";
import { formatChange, formatShare, formatWeight } from "./format.js";
import { VirtualList } from "./list.js";
import { state, update } from "./state.js";

/**
 * @import {Row} from "./rows.js"
 * @import {Scene} from "./scene.js"
 * @typedef {{row: Row, depth: number, open: boolean}} Line
 *
 * @typedef {object} Column
 * @property {string} key
 * @property {string} title
 * @property {(row: Row) => number | string} value to sort by
 * @property {(line: Line) => HTMLElement} cell
 */

const LINE_HEIGHT = 24;
/** Past this depth the indents start again, so that a name is always in sight. */
const DEEPEST_INDENT = 40;

/**
 * @param {Scene} scene
 * @param {"self" | "total"} part
 * @param {string} title
 * @returns {Column[]}
 */
function weightColumns(scene, part, title) {
  const weight = (/** @type {Row} */ row) => row.now[part];
  const change = (/** @type {Row} */ row) => weight(row) - (row.base?.[part] ?? 0);
  const whole = scene.now.total;
  /** @type {Column} */
  const amount = {
    key: part,
    title,
    value: weight,
    cell: ({ row }) =>
      make(
        "span",
        "weight",
        make("span", "number", weight(row) ? formatWeight(scene, weight(row)) : "–"),
        barCell(weight(row) ? formatShare(weight(row), whole) : "", weight(row) / whole),
      ),
  };
  if (!scene.base) return [amount];
  /** @type {Column} */
  const difference = {
    key: `${part}-change`,
    title: "Change",
    value: change,
    cell: ({ row }) => changeCell(scene, change(row)),
  };
  return [amount, difference];
}

/**
 * @param {Scene} scene
 * @param {number} change
 */
export function changeCell(scene, change, stressed = true) {
  const text = formatChange(scene, change);
  return make(
    "span",
    `number ${text === "0" || !stressed ? "faint" : change > 0 ? "grew" : "shrank"}`,
    text,
  );
}

/**
 * @param {Scene} scene
 * @param {Line} line
 */
function nameCell(scene, { row, depth, open }) {
  const { name, category } = frameOf(scene, row.frame);
  const cell = make(
    "span",
    "function",
    make("span", row.children ? `twisty ${open ? "open" : "closed"}` : "twisty"),
    swatch(category),
    having(make(scene.matches?.[row.frame] ? "mark" : "span", "name", name), { title: name }),
    row.inlined && make("span", "tag", "inlined"),
  );
  cell.style.setProperty("--depth", String(depth % DEEPEST_INDENT));
  return cell;
}

/**
 * @param {Scene} scene
 * @returns {Column[]}
 */
function tableColumns(scene) {
  const module = (/** @type {Row} */ row) => frameOf(scene, row.frame).module;
  return [
    ...weightColumns(scene, "total", "Total"),
    ...weightColumns(scene, "self", "Self"),
    {
      key: "function",
      title: "Function",
      value: (row) => frameOf(scene, row.frame).name,
      cell: (line) => nameCell(scene, line),
    },
    {
      key: "module",
      title: "Module",
      value: module,
      cell: ({ row }) => make("span", "module faint", module(row)),
    },
  ];
}

export class TreeTable {
  /**
   * @param {Scene} scene
   * @param {(scene: Scene) => Row[]} rootsOf
   * @param {string} usualSort a column's key
   */
  constructor(scene, rootsOf, usualSort) {
    this.scene = scene;
    this.rootsOf = rootsOf;
    this.usualSort = usualSort;
    this.header = having(make("div", "row head"), { role: "row" });
    this.element = having(make("div", scene.base ? "table compared" : "table"), {
      tabindex: 0,
      role: "treegrid",
    });
    this.list = new VirtualList(this.element, LINE_HEIGHT);
    this.element.append(this.header, this.list.element);
    /** @type {Row[]} */
    this.roots = [];
    /** @type {Line[]} */
    this.lines = [];
    /** @type {Map<string, boolean>} the rows that the user has opened or closed */
    this.opened = new Map();
    this.chosenId = "";
    this.listen();
  }

  listen() {
    const page = () => Math.floor(this.element.clientHeight / LINE_HEIGHT) - 2;
    const onRow = (/** @type {(line: Line) => unknown} */ action) => (/** @type {Event} */ event) =>
      event.target === this.element && this.chosen >= 0 && action(this.lines[this.chosen]);
    onKeys(this.element, {
      ArrowDown: () => this.choose(this.chosen + 1),
      ArrowUp: () => this.choose(this.chosen - 1),
      PageDown: () => this.choose(this.chosen + page()),
      PageUp: () => this.choose(this.chosen - page()),
      Home: () => this.choose(0),
      End: () => this.choose(Infinity),
      ArrowRight: onRow((line) => (line.open ? this.choose(this.chosen + 1) : this.toggle(line))),
      ArrowLeft: onRow((line) => (line.open ? this.toggle(line) : this.chooseParent(line))),
      Enter: onRow((line) => this.toggle(line)),
      s: onRow((line) => sourceAction(this.scene, line.row.frame)?.()),
    });
  }

  /** @param {Scene} scene */
  show(scene) {
    if (scene.search !== this.scene.search) this.opened.clear();
    this.scene = scene;
    this.roots = this.rootsOf(scene);
    this.arrange();
  }

  get chosen() {
    return this.lines.findIndex(({ row }) => row.id === this.chosenId);
  }

  /**
   * Numbers start with the largest and names with A. A leading "-" reverses that.
   * @param {Column[]} columns
   */
  sortByState(columns) {
    const named = (/** @type {string} */ name) => columns.find(({ key }) => key === name);
    const column = named(state.sort.replace(/^-/, "")) ?? named(this.usualSort) ?? columns[0];
    const reversed = state.sort.startsWith("-");
    const isText = column.key === "function" || column.key === "module";
    const sign = isText === reversed ? -1 : 1;
    const titles = columns.map(({ key, title }) => {
      const sort = key === column.key && !reversed ? `-${key}` : key;
      const order = key !== column.key ? "none" : sign > 0 ? "ascending" : "descending";
      const cell = button(key, () => this.sortBy(sort), title);
      return having(cell, { role: "columnheader", "aria-sort": order });
    });
    fill(this.header, ...titles);
    return (/** @type {Row} */ a, /** @type {Row} */ b) => {
      const [left, right] = [column.value(a), column.value(b)];
      return left === right ? b.now.total - a.now.total : left < right ? -sign : sign;
    };
  }

  /** @param {string} sort */
  sortBy(sort) {
    update({ sort });
    this.element.focus();
  }

  arrange() {
    const columns = tableColumns(this.scene);
    const compare = this.sortByState(columns);
    this.lines = [];
    const pending = [this.roots.sort(compare).values()];
    while (pending.length) {
      const { value: row } = pending[pending.length - 1].next();
      if (!row) {
        pending.pop();
        continue;
      }
      const children = (this.opened.get(row.id) ?? row.open) ? row.children : undefined;
      this.lines.push({ row, depth: pending.length - 1, open: Boolean(children) });
      if (children) pending.push(children().sort(compare).values());
    }
    this.list.setRows(this.lines.length, (index) => this.makeLine(columns, index));
    showDetails(this.scene, this.lines[this.chosen]?.row);
  }

  /**
   * @param {Column[]} columns
   * @param {number} index
   */
  makeLine(columns, index) {
    const line = this.lines[index];
    const cells = columns.map(({ cell }) => having(cell(line), { role: "gridcell" }));
    const element = having(make("div", "row", ...cells), {
      role: "row",
      "aria-level": line.depth + 1,
      "aria-selected": line.row.id === this.chosenId,
      ...(line.row.children && { "aria-expanded": line.open }),
    });
    element.addEventListener("click", ({ target, detail }) => {
      this.choose(index);
      if (detail === 2 || (target instanceof Element && target.matches(".twisty")))
        this.toggle(line);
    });
    return element;
  }

  /** @param {Line} line */
  toggle({ row, open }) {
    this.opened.set(row.id, !open);
    this.arrange();
  }

  /** @param {Line} line */
  chooseParent({ depth }) {
    let index = this.chosen;
    while (depth && this.lines[index].depth >= depth) index--;
    this.choose(index);
  }

  /** @param {number} wanted */
  choose(wanted) {
    const index = Math.max(Math.min(wanted, this.lines.length - 1), 0);
    this.chosenId = this.lines[index]?.row.id ?? "";
    this.list.reveal(index);
    for (const [at, element] of this.list.rows) having(element, { "aria-selected": at === index });
    showDetails(this.scene, this.lines[index]?.row);
  }
}
