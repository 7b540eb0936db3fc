// What the client wrote into the page: a JSON document, and blocks of packed numbers.

import { Tree } from "./tree.js";

/**
 * @typedef {object} Thread
 * @property {number} id
 * @property {number} stream
 * @property {string} host
 * @property {number} pid
 * @property {string} process
 * @property {number} tid
 * @property {string} name
 *
 * @typedef {{label: string, text: string, warning: boolean}} Paragraph
 * @typedef {{key: string, description: string, unit: string, runs: [number, number | null][]}} Counter
 *
 * @typedef {[address: number, text: string, target: string, ownLine: number, line: number,
 *   newHost?: string]} Instruction
 *
 * @typedef {object} Listing The source and the instructions of one function.
 * @property {number} frame
 * @property {{inlined: string, file: string, doubt: string}[]} passages
 * @property {[passage: number, number: number, text: string][]} lines
 * @property {(Instruction | null)[]} instructions null for one that is far from any sample
 * @property {string} no_code why there are none
 * @property {[site: number, instruction: number, ...lines: number[]][]} sites
 *
 * @typedef {{frame: number, margin: number | null, note: string}} Change of a function's self time
 *
 * @typedef {object} Facts
 * @property {string} [title] if not the busiest process
 * @property {string} subtitle
 * @property {string} metric the one to show first
 * @property {{name: string, in_seconds: boolean}[]} metrics
 * @property {number} begin_us
 * @property {number} end_us
 * @property {number} step_us
 * @property {number} cells
 * @property {string[]} functions by frame
 * @property {string[]} modules
 * @property {Paragraph[]} summary
 * @property {Thread[]} [threads]
 * @property {string[]} [causes]
 * @property {string[]} [tasks]
 * @property {[time: number, text: string][]} [marks]
 * @property {[begin: number, end: number][]} [pauses]
 * @property {Counter[]} [counters]
 * @property {Listing[]} [listings]
 * @property {{verdict: string, changes: Change[]}} [diff] then thread 0 is the base, and 1 is new
 *
 * @typedef {object} Slice Some of a thread's weight, spread evenly over a stretch of time.
 * @property {string} metric
 * @property {number} thread
 * @property {number} begin
 * @property {number} end
 * @property {number} unit what its cells' weights are multiples of
 * @property {number} first cell
 * @property {number} last cell, excluded
 *
 * @typedef {object} Instance Of a task: one, or several that are added up.
 * @property {number} task
 * @property {number} thread
 * @property {number} begin
 * @property {number} span in which they began; 0 for a single one
 * @property {number} length of them all
 * @property {number} count of those that finished
 *
 * @typedef {"program" | "library" | "runtime" | "kernel" | "other"} Category
 * @typedef {{name: string, module: string, category: Category}} Frame
 * @typedef {ReturnType<typeof loadPage>} Page
 */

/** Reads a block that client/view/html_block.h wrote. */
class Block {
  /** @param {string} id */
  constructor(id) {
    this.bytes = atob(document.getElementById(`block-${id}`)?.textContent ?? "");
    this.at = 0;
    this.scratch = new DataView(new ArrayBuffer(8));
  }

  get more() {
    return this.at < this.bytes.length;
  }

  number() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.bytes.charCodeAt(this.at++);
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  }

  /** @param {4 | 8} size */
  real(size) {
    for (let i = 0; i < size; i++) this.scratch.setUint8(i, this.bytes.charCodeAt(this.at++));
    return size === 4 ? this.scratch.getFloat32(0, true) : this.scratch.getFloat64(0, true);
  }
}

/**
 * A block of rows that each have `width` whole numbers, as columns.
 * @param {string} id
 * @param {number} width
 */
function readColumns(id, width) {
  const block = new Block(id);
  /** @type {number[][]} */
  const columns = Array.from({ length: width }, () => []);
  while (block.more) for (const column of columns) column.push(block.number());
  return columns;
}

/** @param {Facts} facts */
function readSlices(facts) {
  const block = new Block("slices");
  const cells = { stack: new Uint32Array(facts.cells), units: new Float32Array(facts.cells) };
  /** @type {Slice[]} */
  const slices = [];
  for (let at = 0; block.more; ) {
    const metric = facts.metrics[block.number()].name;
    const thread = block.number();
    const begin = block.number();
    const end = begin + block.number();
    const unit = block.real(8);
    const last = at + block.number();
    slices.push({ metric, thread, begin, end, unit, first: at, last });
    for (; at < last; at++) {
      const code = block.number();
      cells.stack[at] = code >>> 1;
      cells.units[at] = code & 1 ? block.real(4) : 1;
    }
  }
  return { slices, cells };
}

/** @param {Facts} facts */
function readFrames(facts) {
  /** @type {Category[]} */
  const categories = ["program", "kernel", "runtime", "other"];
  const isLibrary = facts.modules.map((name) => /\.so(\.|$)|^\[vdso/.test(name));
  const [modules, kinds] = readColumns("frames", 2);
  return facts.functions.map((name, frame) => {
    const module = modules[frame];
    const category = !kinds[frame] && isLibrary[module] ? "library" : categories[kinds[frame]];
    return /** @type {Frame} */ ({ name, module: facts.modules[module], category });
  });
}

/** @returns {Instance[]} */
function readInstances() {
  const [tasks, threads, begins, spans, lengths, counts] = readColumns("instances", 6);
  return tasks.map((task, i) => ({
    task,
    thread: threads[i],
    begin: begins[i],
    span: spans[i],
    length: lengths[i] / 1000,
    count: counts[i],
  }));
}

export function loadPage() {
  /** @type {Facts} */
  const facts = JSON.parse(document.getElementById("facts")?.textContent ?? "");
  facts.marks?.sort(([a], [b]) => a - b);
  const [callers, callFrames, callFlags] = readColumns("calls", 3);
  const calls = new Tree(callers, callFrames);
  const inlined = new Uint8Array(calls.count);
  callFlags.forEach((flag, row) => {
    inlined[calls.idOfRow[row + 1]] = flag;
  });
  const [outerSites, siteIds] = readColumns("sites", 2);
  const sites = new Tree(outerSites, siteIds);
  const [leaves, causes, stackSites] = readColumns("stacks", 3);
  return {
    facts,
    frames: readFrames(facts),
    calls,
    inlined,
    /** The stacks again, with only those of their addresses that are in a listing. */
    sites,
    stacks: {
      call: Uint32Array.from(leaves, (row) => calls.idOfRow[row]),
      cause: causes,
      site: Uint32Array.from(stackSites, (code) => sites.idOfRow[code >>> 1]),
      endsAtSite: Uint8Array.from(stackSites, (code) => code & 1),
    },
    ...readSlices(facts),
    instances: readInstances(),
  };
}
