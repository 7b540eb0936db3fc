// The page's data under the state's filters: what every pane shows.

import { state } from "./state.js";
import { ROOT } from "./tree.js";

/**
 * @import {Facts, Page} from "./data.js"
 * @import {Weights} from "./tree.js"
 * @typedef {{begin: number, end: number}} Span in microseconds
 * @typedef {{element: HTMLElement, show: (scene: Scene) => void}} Pane
 */

/**
 * The nearest edge of a step: only between such edges are the weights exact.
 * @param {Facts} facts
 * @param {number} time
 */
export function snap(facts, time) {
  if (time >= facts.end_us) return facts.end_us;
  const steps = Math.max(Math.round((time - facts.begin_us) / facts.step_us), 0);
  return Math.min(facts.begin_us + steps * facts.step_us, facts.end_us);
}

/**
 * @param {Facts} facts
 * @param {string} text as for --time; anything else is all of the time
 * @returns {Span}
 */
export function parseSpan(facts, text) {
  const [from, to] = text.split("-");
  const [begin, end] = [from, to === "" ? Infinity : to].map((at) => snap(facts, Number(at) * 1e6));
  return begin < end ? { begin, end } : { begin: facts.begin_us, end: facts.end_us };
}

/** @param {Span} span */
export function spanText(span) {
  return span.begin < span.end ? `${span.begin / 1e6}-${span.end / 1e6}` : "";
}

/** @param {Facts} facts */
export function metricNames(facts) {
  if (facts.diff) return [facts.metric];
  const names = facts.metrics.map((metric) => metric.name).filter(Boolean);
  return names.flatMap((name) => (name === "wait" ? [name, "wall"] : [name]));
}

/** One side's weights. */
class Selection {
  /**
   * @param {Page} page
   * @param {string} metric
   * @param {Span} span
   * @param {Set<number>} threads empty for all
   */
  constructor(page, metric, span, threads) {
    this.page = page;
    this.span = span;
    this.threads = threads;
    this.stacks = this.weighStacks(metric);
    this.calls = page.calls.weigh(page.stacks.call, this.stacks);
    this.total = this.calls.total[ROOT];
    /** @type {Weights | undefined} */
    this.byFrame = undefined;
  }

  get frames() {
    this.byFrame ??= this.page.calls.group(this.calls, this.page.frames.length, (frame) => [frame]);
    return this.byFrame;
  }

  /** @param {number} thread */
  takes(thread) {
    return !this.threads.size || this.threads.has(thread);
  }

  /** @param {string} metric */
  weighStacks(metric) {
    const { slices, cells, stacks, facts } = this.page;
    const weights = new Float64Array(stacks.call.length);
    const metrics = metric === "wall" ? ["cpu", "wait", metric] : [metric];
    const end = this.span.end < facts.end_us ? this.span.end : Infinity;
    for (const slice of slices) {
      const inside = Math.min(slice.end, end) - Math.max(slice.begin, this.span.begin);
      if (inside <= 0 || !metrics.includes(slice.metric) || !this.takes(slice.thread)) continue;
      const unit = (slice.unit * inside) / (slice.end - slice.begin);
      for (let at = slice.first; at < slice.last; at++)
        weights[cells.stack[at]] += cells.units[at] * unit;
    }
    return weights;
  }
}

export class Scene {
  /**
   * @param {Page} page
   * @param {Scene} [previous] lends what has not changed
   */
  constructor(page, previous) {
    const { facts } = page;
    this.page = page;
    this.metric = metricNames(facts).includes(state.metric) ? state.metric : facts.metric;
    this.inSeconds = facts.metrics.find(({ name }) => name === this.metric)?.in_seconds ?? true;
    this.span = parseSpan(facts, state.time);
    const listed = new Set(state.threads.split("_"));
    this.threads = (facts.threads ?? []).filter(({ id }) => listed.has(String(id)));

    /** Equal for scenes that have the same weights. */
    this.key = [this.metric, state.time, state.threads].join();
    const same = previous?.key === this.key ? previous : undefined;
    const select = (/** @type {number[]} */ threads) =>
      new Selection(page, this.metric, this.span, new Set(threads));
    /** @type {Selection} */
    this.now = same?.now ?? select(facts.diff ? [1] : this.threads.map(({ id }) => id));
    /** @type {Selection | undefined} */
    this.base = same?.base ?? (facts.diff && select([0]));

    this.search = state.search.trim().toLowerCase();
    /** @type {boolean[] | undefined} by frame, during a search */
    this.matches = previous?.search === this.search ? previous.matches : this.findMatches();
  }

  findMatches() {
    if (!this.search) return undefined;
    const has = (/** @type {string} */ text) => text.toLowerCase().includes(this.search);
    return this.page.frames.map(({ name, module }) => has(name) || has(module));
  }

  /** The weight of the stacks that have a match in them. */
  matchedWeight() {
    const groupsOf = (/** @type {number} */ frame) => (this.matches?.[frame] ? [0] : undefined);
    return this.page.calls.group(this.now.calls, 1, groupsOf).total[0];
  }
}
