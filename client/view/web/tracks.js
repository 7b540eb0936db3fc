// The rows of the timeline: what each is called, how it is drawn, and what it says at a moment.

import { groupBy, sumOf } from "./arrays.js";
import { CATEGORIES, categoryColour, themeColour } from "./colours.js";
import { fitText } from "./dom.js";
import { formatDuration, formatMeasure, formatMoment } from "./format.js";

/**
 * @import {Category, Counter, Facts, Instance, Page, Slice, Thread} from "./data.js"
 * @import {Span} from "./scene.js"
 * @typedef {Span & {width: number, height: number}} Plot the time in sight, and its pixels
 *
 * @typedef {object} Track
 * @property {"marks" | "counter" | "task" | "process" | "thread"} kind
 * @property {string} label
 * @property {string} detail
 * @property {string} [program]
 * @property {number[]} [threads] that a click on its label chooses
 * @property {(context: CanvasRenderingContext2D, plot: Plot) => void} draw
 * @property {(around: Span) => string | undefined} describe the few pixels under the pointer
 */

const STACKED = /** @type {Category[]} */ (Object.keys(CATEGORIES));
/** A graph's columns hold at least this much time, so that each has several samples. */
const SHORTEST_COLUMN_US = 8000;

/**
 * @param {Plot} plot
 * @param {number} time
 */
export function xOf(plot, time) {
  return ((time - plot.begin) / (plot.end - plot.begin)) * plot.width;
}

/**
 * How many threads ran, by the category of their innermost frames, and then how many waited.
 * @param {Page} page
 * @param {Uint8Array} layerOf by stack
 * @param {Slice[]} slices
 * @param {number} begin
 * @param {number} length of a column
 * @param {number} count of the columns
 */
function activity({ cells }, layerOf, slices, begin, length, count) {
  const layers = Array.from({ length: STACKED.length + 1 }, () => new Float64Array(count));
  for (const slice of slices) {
    if (slice.metric !== "cpu" && slice.metric !== "wait") continue;
    const from = (slice.begin - begin) / length;
    const to = (slice.end - begin) / length;
    for (let column = Math.max(Math.floor(from), 0); column < Math.min(to, count); column++) {
      const share = (Math.min(to, column + 1) - Math.max(from, column)) / (to - from);
      const unit = (slice.unit * share * 1e6) / length;
      for (let at = slice.first; at < slice.last; at++) {
        const layer = slice.metric === "wait" ? STACKED.length : layerOf[cells.stack[at]];
        layers[layer][column] += cells.units[at] * unit;
      }
    }
  }
  return layers;
}

/**
 * @param {Page} page
 * @param {Uint8Array} layerOf by stack
 * @param {() => Slice[]} slicesOf
 * @param {number} threadCount
 * @returns {Pick<Track, "draw" | "describe">}
 */
function activityGraph(page, layerOf, slicesOf, threadCount) {
  let drawn = { begin: 0, length: 1, running: new Float64Array(), waiting: new Float64Array() };
  return {
    draw(context, plot) {
      const least = Math.max((2 * (plot.end - plot.begin)) / plot.width, SHORTEST_COLUMN_US);
      const length = Math.ceil(least / page.facts.step_us) * page.facts.step_us;
      const count = Math.ceil((plot.end - plot.begin) / length);
      const layers = activity(page, layerOf, slicesOf(), plot.begin, length, count);
      const waiting = layers[STACKED.length];
      const running = waiting.map((_, at) => sumOf(layers.slice(0, -1).map((layer) => layer[at])));
      drawn = { begin: plot.begin, length, running, waiting };

      // A column can hold a sample more than its share, which is no reason to change the scale.
      const top = Math.min(Math.max(Math.ceil(Math.max(...running) - 0.35), 1), threadCount);
      const room = plot.height - 3;
      const edge = (/** @type {number} */ at) => Math.round(xOf(plot, plot.begin + at * length));
      /** @type {(at: number, from: number, to: number) => void} */
      const fillColumn = (at, from, to) => {
        const [low, high] = [from, to].map((level) => Math.round(Math.min(level / top, 1) * room));
        context.fillRect(edge(at), plot.height - high, edge(at + 1) - edge(at), high - low);
      };
      // Short waits are known only by their sum, so waiting is a backdrop and has no height.
      context.fillStyle = themeColour("waiting");
      for (let at = 0; at < count; at++) if (waiting[at]) fillColumn(at, 0, top);
      const filled = new Float64Array(count);
      STACKED.forEach((category, index) => {
        context.fillStyle = categoryColour(category);
        layers[index].forEach((value, at) => {
          if (value) fillColumn(at, filled[at], filled[at] + value);
          filled[at] += value;
        });
      });
    },
    describe(around) {
      const at = Math.floor(((around.begin + around.end) / 2 - drawn.begin) / drawn.length);
      const [running, waiting] = [drawn.running[at], drawn.waiting[at]];
      if (!running && !waiting) return undefined;
      return running ? `${Math.round(100 * running)}% of a CPU` : "waiting";
    },
  };
}

/**
 * The processes, busiest first. One that has several threads is followed by them.
 * @param {Page} page
 * @returns {Track[]}
 */
export function threadTracks(page) {
  const threads = page.facts.threads ?? [];
  const layerOfFrame = page.frames.map(({ category }) => STACKED.indexOf(category));
  const layerOf = new Uint8Array(
    page.stacks.call.map((call) => layerOfFrame[page.calls.key[call]]),
  );
  const slices = groupBy(page.slices, (slice) => slice.thread);
  /** @type {Map<number, number>} */
  const busy = new Map();
  for (const { metric, thread, unit, first, last } of page.slices) {
    let units = 0;
    for (let at = first; metric === "cpu" && at < last; at++) units += page.cells.units[at];
    busy.set(thread, (busy.get(thread) ?? 0) + units * unit);
  }
  const cpuOf = (/** @type {Thread[]} */ some) => sumOf(some.map(({ id }) => busy.get(id) ?? 0));
  /** @type {(kind: Track["kind"], label: string, id: number, some: Thread[]) => Track} */
  const track = (kind, label, id, some) => ({
    kind,
    label,
    detail: String(id),
    program: some[0].process,
    threads: some.map((thread) => thread.id),
    ...activityGraph(
      page,
      layerOf,
      () => some.flatMap((thread) => slices.get(thread.id) ?? []),
      some.length,
    ),
  });
  const severalHosts = threads.some(({ host }) => host !== threads[0].host);
  return [...groupBy(threads, ({ stream, pid }) => `${stream} ${pid}`).values()]
    .sort((a, b) => cpuOf(b) - cpuOf(a))
    .flatMap((members) => {
      const { host, process, pid } = members[0];
      // Thread 0 holds the CPU time that could be put down only to the process.
      const real = members.filter(({ tid }) => tid).sort((a, b) => cpuOf([b]) - cpuOf([a]));
      return [
        track("process", severalHosts ? `${host}: ${process}` : process, pid, members),
        ...(real.length > 1 ? real : []).map((one) => track("thread", one.name, one.tid, [one])),
      ];
    });
}

/**
 * The stretches in which a counter was read and had one value.
 * @param {Facts} facts
 * @param {Counter} counter
 */
export function counterSpans(facts, counter) {
  let end = facts.begin_us;
  return counter.runs.flatMap(([steps, value]) => {
    const begin = end;
    end = Math.min(end + steps * facts.step_us, facts.end_us);
    return value === null ? [] : [{ begin, end, value }];
  });
}

/**
 * @param {Facts} facts
 * @param {Counter} counter
 * @returns {Track}
 */
export function counterTrack(facts, counter) {
  const spans = counterSpans(facts, counter);
  const peak = Math.max(...spans.map(({ value }) => value), 0);
  const top = counter.unit.startsWith("%") ? Math.max(peak, 100) : peak || 1;
  return {
    kind: "counter",
    label: counter.description,
    detail: counter.unit.startsWith("%") ? "%" : counter.unit,
    draw(context, plot) {
      context.fillStyle = themeColour("counter");
      for (const { begin, end, value } of spans) {
        const [left, right] = [Math.round(xOf(plot, begin)), Math.round(xOf(plot, end))];
        const y = plot.height - 1.5 - (value / top) * (plot.height - 5);
        context.globalAlpha = 0.18;
        context.fillRect(left, y, right - left, plot.height);
        context.globalAlpha = 1;
        context.fillRect(left, y, right - left, 1.5);
      }
    },
    describe(around) {
      const span = spans.find(({ end }) => end > (around.begin + around.end) / 2);
      return span && `${formatMeasure(span.value)} ${counter.unit}`;
    },
  };
}

/**
 * @param {string} label
 * @param {Instance[]} instances
 * @returns {Track}
 */
export function taskTrack(label, instances) {
  const endOf = (/** @type {Instance} */ { begin, span, length }) => begin + (span || length);
  return {
    kind: "task",
    label,
    detail: "task",
    draw(context, plot) {
      context.fillStyle = themeColour("task");
      for (const instance of instances) {
        context.globalAlpha =
          0.7 * Math.min(Math.max(instance.length / instance.span || 0, 0.2), 1);
        const left = xOf(plot, instance.begin);
        const width = xOf(plot, endOf(instance)) - left;
        context.fillRect(left, 6, Math.max(width > 3 ? width - 1 : width, 0.5), plot.height - 11);
      }
    },
    describe(around) {
      const near = instances.filter((one) => one.begin <= around.end && endOf(one) >= around.begin);
      const longest = near.sort((a, b) => b.length / (b.count || 1) - a.length / (a.count || 1))[0];
      if (!longest) return undefined;
      const length = formatDuration(longest.length / 1e6);
      return longest.span
        ? `${longest.count} instances, ${length} in all`
        : `${length}, from ${formatMoment(longest.begin)}${longest.count ? "" : ", unfinished"}`;
    },
  };
}

/**
 * @param {Facts} facts
 * @returns {Track}
 */
export function marksTrack({ marks = [], pauses = [] }) {
  return {
    kind: "marks",
    label: pauses.length ? "Marks and pauses" : "Marks",
    detail: "",
    draw(context, plot) {
      context.fillStyle = themeColour("muted-box");
      for (const [begin, end] of pauses)
        context.fillRect(xOf(plot, begin), 4, xOf(plot, end) - xOf(plot, begin), plot.height - 8);
      const [flag, ink] = [themeColour("mark"), themeColour("text")];
      marks.forEach(([time, text], index) => {
        const x = xOf(plot, time);
        const room = Math.min(xOf(plot, marks[index + 1]?.[0] ?? plot.end), plot.width) - x;
        context.fillStyle = flag;
        context.fillRect(x - 1, 4, 2, plot.height - 8);
        context.fillStyle = ink;
        if (room > 24) context.fillText(fitText(context, text, room - 10), x + 5, plot.height / 2);
      });
    },
    describe({ begin, end }) {
      const mark = marks.find(([time]) => time >= begin && time <= end);
      if (mark) return `${mark[1]}, at ${formatMoment(mark[0])}`;
      return pauses.some(([from, to]) => from <= end && to >= begin) ? "paused" : undefined;
    },
  };
}
