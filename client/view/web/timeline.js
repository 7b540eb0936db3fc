// The timeline, in which a drag chooses a range of time and a click chooses threads.

import { groupBy, sumOf } from "./arrays.js";
import { button, byId, fill, freshContext, having, make, onKeys, showTooltip } from "./dom.js";
import { formatMoment } from "./format.js";
import { VirtualList } from "./list.js";
import { parseSpan, snap, spanText } from "./scene.js";
import { state, update } from "./state.js";
import { counterTrack, marksTrack, taskTrack, threadTracks, xOf } from "./tracks.js";

/**
 * @import {Instance} from "./data.js"
 * @import {Scene} from "./scene.js"
 * @import {Plot, Track} from "./tracks.js"
 */

const TRACK_HEIGHT = 26;
const TICK_SPACING = 90;
/** How near, in pixels, the pointer must be to an edge of the range or to a mark. */
const REACH = 5;
const USUAL_COUNTERS = "cpu_user,program_rss";
const MOST_TASK_TRACKS = 12;

/** The keys of the counters that have a track. */
export function shownCounters() {
  return (state.counters || USUAL_COUNTERS).split(",");
}

export class Timeline {
  /** @param {Scene} scene */
  constructor(scene) {
    const { page } = scene;
    this.scene = scene;
    this.facts = page.facts;
    this.element = byId("timeline");
    this.area = byId("plot");
    this.list = new VirtualList(this.element, TRACK_HEIGHT);
    this.area.before(this.list.element);
    this.threadTracks = threadTracks(page);
    const lengthOf = (/** @type {Instance[]} */ some) => sumOf(some.map(({ length }) => length));
    this.taskTracks = [...groupBy(page.instances, ({ task }) => task)]
      .sort(([, a], [, b]) => lengthOf(b) - lengthOf(a))
      .slice(0, MOST_TASK_TRACKS)
      .map(([task, instances]) => taskTrack(this.facts.tasks?.[task] ?? "", instances));
    /** @type {Track[]} */
    this.tracks = [];
    this.drawn = "";
    new ResizeObserver(() => this.show(this.scene)).observe(this.area);
    this.listen();
  }

  /** The busiest program, and how many others there are. */
  get title() {
    const processes = this.threadTracks.filter(({ kind }) => kind === "process");
    const [first = "No samples", ...others] = new Set(processes.map(({ program }) => program));
    return others.length ? `${first} and ${others.length} more` : first;
  }

  /** @returns {Plot} */
  get plot() {
    const span = parseSpan(this.facts, state.window);
    return { ...span, width: this.area.clientWidth, height: TRACK_HEIGHT - 1 };
  }

  listen() {
    this.area.addEventListener("pointerdown", (event) => event.button || this.drag(event));
    this.area.addEventListener("pointermove", (event) => this.hover(event));
    this.area.addEventListener("pointerleave", (event) => showTooltip(event));
    onKeys(this.element, {
      ArrowLeft: (event) => this.nudge(-1, event.shiftKey),
      ArrowRight: (event) => this.nudge(1, event.shiftKey),
      Enter: (event) => event.target === this.element && update({ window: state.time }),
    });
  }

  /** @param {Scene} scene */
  show(scene) {
    this.scene = scene;
    const { plot } = this;
    if (!plot.width) return;
    const look = [state.window, state.counters, plot.width, document.documentElement.dataset.theme];
    if (look.join() !== this.drawn) this.draw(plot);
    this.drawn = look.join();
    for (const [index, row] of this.list.rows) this.markChosen(row, this.tracks[index]);

    const range = byId("range");
    range.hidden = !state.time;
    range.style.left = `${Math.max(xOf(plot, scene.span.begin), -2)}px`;
    range.style.right = `${Math.max(plot.width - xOf(plot, scene.span.end), -2)}px`;
  }

  /** @param {Plot} plot */
  draw(plot) {
    const { facts } = this;
    const counters = facts.counters?.filter(({ key }) => shownCounters().includes(key)) ?? [];
    this.tracks = [
      ...(facts.marks?.length || facts.pauses?.length ? [marksTrack(facts)] : []),
      ...counters.map((counter) => counterTrack(facts, counter)),
      ...this.taskTracks,
      ...this.threadTracks,
    ];
    this.list.setRows(this.tracks.length, (index) => this.makeRow(this.tracks[index], plot));

    const least = ((plot.end - plot.begin) * TICK_SPACING) / plot.width || 1;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((factor) => power * factor >= least) ?? 10);
    const ticks = [];
    for (
      let time = Math.ceil(plot.begin / step) * step;
      time < plot.end - least / 2;
      time += step
    ) {
      ticks.push(make("span", "tick", formatMoment(time)));
      ticks[ticks.length - 1].style.left = `${xOf(plot, time)}px`;
    }
    fill(byId("ticks"), ...ticks);
  }

  /**
   * @param {Track} track
   * @param {Plot} plot
   */
  makeRow(track, plot) {
    const { threads } = track;
    const words = [make("span", "name", track.label), make("span", "faint", track.detail)];
    const label = threads
      ? button("label", (event) => this.chooseThreads(threads, event), ...words)
      : make("span", "label", ...words);
    const canvas = make("canvas", "");
    track.draw(freshContext(canvas, plot.width, plot.height), plot);
    const row = make("div", `track ${track.kind}`, having(label, { title: track.label }), canvas);
    this.markChosen(row, track);
    return row;
  }

  /**
   * @param {HTMLElement} row
   * @param {Track} track
   */
  markChosen(row, { threads }) {
    if (!threads) return;
    const chosen = this.scene.now.threads;
    row.classList.toggle("left-out", !threads.some((id) => this.scene.now.takes(id)));
    having(row.children[0], { "aria-pressed": threads.every((id) => chosen.has(id)) });
  }

  /**
   * @param {number[]} threads
   * @param {MouseEvent} event with Ctrl or Shift, they join or leave those already chosen
   */
  chooseThreads(threads, event) {
    const chosen = this.scene.now.threads;
    const adding = event.ctrlKey || event.metaKey || event.shiftKey;
    const leaving =
      threads.every((id) => chosen.has(id)) && (adding || chosen.size === threads.length);
    const others = adding ? [...chosen].filter((id) => !threads.includes(id)) : [];
    update({ threads: (leaving ? others : others.concat(threads)).join("_") });
  }

  /** @param {number} clientX */
  timeAt(clientX) {
    const { begin, end, width } = this.plot;
    const share = (clientX - this.area.getBoundingClientRect().left) / width;
    return begin + Math.min(Math.max(share, 0), 1) * (end - begin);
  }

  /**
   * If the pointer is on an edge of the range, the other edge.
   * @param {PointerEvent} event
   */
  oppositeEdge({ clientX }) {
    const { begin, end } = this.scene.span;
    const isNear = (/** @type {number} */ time) =>
      state.time && time >= this.timeAt(clientX - REACH) && time <= this.timeAt(clientX + REACH);
    return isNear(begin) ? end : isNear(end) ? begin : undefined;
  }

  /** @param {PointerEvent} event */
  hover(event) {
    this.area.style.cursor = this.oppositeEdge(event) === undefined ? "" : "ew-resize";
    const y = event.clientY - this.list.element.getBoundingClientRect().top;
    const track = event.buttons ? undefined : this.tracks[Math.floor(y / TRACK_HEIGHT)];
    const [begin, end] = [this.timeAt(event.clientX - REACH), this.timeAt(event.clientX + REACH)];
    const said = track?.describe({ begin, end });
    if (!track || !said) return showTooltip(event);
    const moment = formatMoment(snap(this.facts, this.timeAt(event.clientX)));
    showTooltip(event, make("span", "name", track.label), said, make("span", "faint", moment));
  }

  /** @param {PointerEvent} start */
  drag(start) {
    const before = state.time;
    const anchor = this.oppositeEdge(start) ?? snap(this.facts, this.timeAt(start.clientX));
    const rangeTo = (/** @type {PointerEvent} */ { clientX }) => {
      const time = snap(this.facts, this.timeAt(clientX));
      const span = { begin: Math.min(anchor, time), end: Math.max(anchor, time) };
      return { time: Math.abs(clientX - start.clientX) < 3 ? "" : spanText(span) };
    };
    const dragging = new AbortController();
    /** @type {(type: "pointermove" | "pointerup" | "pointercancel", action: (event: PointerEvent) => void) => void} */
    const on = (type, action) => this.area.addEventListener(type, action, dragging);
    this.area.setPointerCapture(start.pointerId);
    on("pointermove", (event) => update(rangeTo(event), "preview"));
    on("pointerup", (event) => {
      dragging.abort();
      update(rangeTo(event));
    });
    on("pointercancel", () => {
      dragging.abort();
      update({ time: before }, "preview");
    });
  }

  /**
   * Moves the range, or only its end, by a twentieth of the time in sight.
   * @param {1 | -1} direction
   * @param {boolean} onlyEnd
   */
  nudge(direction, onlyEnd) {
    const { facts, plot } = this;
    const stride = Math.ceil((plot.end - plot.begin) / 20 / facts.step_us) * facts.step_us;
    const { begin, end } = this.scene.span;
    const moved = (/** @type {number} */ time) => snap(facts, time + direction * stride);
    const span = state.time
      ? { begin: onlyEnd ? begin : moved(begin), end: moved(end) }
      : { begin: plot.begin, end: snap(facts, plot.begin + stride) };
    if (span.begin < span.end) update({ time: spanText(span) }, "replace");
  }
}
