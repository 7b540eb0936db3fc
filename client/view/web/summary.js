// The summary: cards of figures that follow the filters, and what the client said of the whole.

import { groupBy, sumOf } from "./arrays.js";
import { frameOf, sourceAction, swatch } from "./details.js";
import { barCell, button, fill, having, make } from "./dom.js";
import {
  formatChange,
  formatDuration,
  formatMeasure,
  formatShare,
  formatWeight,
} from "./format.js";
import { state, update } from "./state.js";
import { changeCell } from "./table.js";
import { shownCounters } from "./timeline.js";
import { counterSpans } from "./tracks.js";

/**
 * @import {Instance, Paragraph} from "./data.js"
 * @import {Child} from "./dom.js"
 * @import {Scene} from "./scene.js"
 */

const CARD_ROWS = 10;

/**
 * A table whose first column is a name. With no rows there is no card.
 * @param {string} id
 * @param {string[]} titles
 * @param {Child[][]} rows
 */
function card(id, titles, rows) {
  if (!rows.length) return undefined;
  const head = make("tr", "", ...titles.map((title) => make("th", "", title)));
  const body = rows.map((row) => make("tr", "", ...row.map((cell) => make("td", "", cell))));
  return having(make("section", "card", make("table", "", head, ...body)), { id });
}

/** @param {[string, Child][]} figures */
function tiles(figures) {
  const tile = (/** @type {[string, Child]} */ [title, value]) =>
    value && make("div", "card tile", make("span", "faint", title), make("b", "", value));
  return make("div", "tiles", ...figures.map(tile));
}

/**
 * @param {string} title
 * @param {Paragraph[]} paragraphs
 */
function prose(title, paragraphs) {
  const entries = paragraphs.flatMap(({ label, text }) => [
    make("dt", "", title.startsWith(label) ? "" : label),
    make("dd", "", text),
  ]);
  const className = paragraphs[0]?.warning ? "card warning" : "card";
  return (
    entries.length > 0 &&
    make("section", className, make("h2", "", title), make("dl", "", ...entries))
  );
}

/**
 * @param {Scene} scene
 * @param {number} frame
 */
function functionLink(scene, frame) {
  const { name, category } = frameOf(scene, frame);
  const open = sourceAction(scene, frame) ?? (() => update({ view: "bottom-up", search: name }));
  return having(button("link", open, swatch(category), name), { title: name });
}

/** @param {Scene} scene */
function hottestCard(scene) {
  const { self, total } = scene.now.frames;
  const rows = [...self.keys()]
    .filter((frame) => self[frame] > 0 && scene.matches?.[frame] !== false)
    .sort((a, b) => self[b] - self[a])
    .slice(0, CARD_ROWS)
    .map((frame) => [
      functionLink(scene, frame),
      formatWeight(scene, self[frame]),
      barCell(formatShare(self[frame], scene.now.total), self[frame] / scene.now.total),
      formatWeight(scene, total[frame]),
    ]);
  return card("hottest", ["Hottest functions", "Self", "", "Total"], rows);
}

/**
 * @param {Scene} scene
 * @param {Float64Array} waits by stack
 * @param {number} all
 */
function waitsCard({ page }, waits, all) {
  /** @type {Map<string, number>} */
  const byCause = new Map();
  waits.forEach((seconds, stack) => {
    const cause = page.facts.causes?.[page.stacks.cause[stack]] ?? "";
    if (seconds) byCause.set(cause, (byCause.get(cause) ?? 0) + seconds);
  });
  const rows = [...byCause]
    .sort((a, b) => b[1] - a[1])
    .slice(0, CARD_ROWS)
    .map(([cause, seconds]) => [
      cause,
      formatDuration(seconds),
      barCell(formatShare(seconds, all), seconds / all),
    ]);
  return card("waits", ["Waits", "Time", ""], rows);
}

/** @param {Scene} scene */
function tasksCard({ page, span, now }) {
  const inside = (/** @type {Instance} */ { begin, span: length }) =>
    (Math.min(begin + (length || 1), span.end) - Math.max(begin, span.begin)) / (length || 1);
  // What lies beyond the page's own ends was left out already.
  const share = (/** @type {Instance} */ instance) => (state.time ? inside(instance) : 1);
  const chosen = page.instances.filter((one) => share(one) > 0 && now.takes(one.thread));
  const rows = Array.from(
    groupBy(chosen, ({ task }) => task),
    ([task, instances]) => ({
      name: page.facts.tasks?.[task],
      count: Math.round(sumOf(instances.map((one) => one.count * share(one)))),
      seconds: sumOf(instances.map((one) => one.length * share(one))) / 1e6,
    }),
  )
    .sort((a, b) => b.seconds - a.seconds)
    .slice(0, 5 * CARD_ROWS)
    .map(({ name, count, seconds }) => [name, formatMeasure(count), formatDuration(seconds)]);
  return card("tasks", ["Tasks", "Count", "Total"], rows);
}

/** @param {Scene} scene */
function marksCard({ page, span }) {
  const rows = (page.facts.marks ?? [])
    .filter(([time]) => time >= span.begin && time < span.end)
    .slice(0, 5 * CARD_ROWS)
    .map(([time, text]) => [text, `${(time / 1e6).toFixed(3)} s`]);
  return card("marks", ["Marks", "At"], rows);
}

/** @param {string} key */
function counterSwitch(key) {
  const shown = shownCounters().includes(key);
  const others = shownCounters().filter((other) => other !== key && other !== "none");
  const toggle = () => {
    update({ counters: (shown ? others : [...others, key]).join() || "none" });
    document.getElementById(`counter-${key}`)?.focus();
  };
  return having(button("plain", toggle, shown ? "Hide" : "Plot"), { id: `counter-${key}` });
}

/** @param {Scene} scene */
function machineCard({ page: { facts }, span }) {
  const rows = (facts.counters ?? []).flatMap((counter) => {
    const parts = counterSpans(facts, counter)
      .map(({ begin, end, value }) => ({
        value,
        length: Math.min(end, span.end) - Math.max(begin, span.begin),
      }))
      .filter(({ length }) => length > 0);
    const sum = sumOf(parts.map(({ value, length }) => value * length));
    if (!sum && !shownCounters().includes(counter.key)) return [];
    const mean = sum && sum / sumOf(parts.map(({ length }) => length));
    const unit = make("span", "faint", counter.unit);
    return [[counter.description, formatMeasure(mean), unit, counterSwitch(counter.key)]];
  });
  return card("machine", ["Machine", "Mean", "", ""], rows);
}

/** @param {Scene} scene */
function profileParts(scene) {
  const { facts } = scene.page;
  const waits = scene.now.weighStacks("wait");
  const [cpu, waited] = [scene.now.weighStacks("cpu"), waits].map(sumOf);
  const threads = facts.threads?.filter(({ id, tid }) => tid && scene.now.takes(id)) ?? [];
  const seconds = (scene.span.end - scene.span.begin) / 1e6;
  return {
    figures: tiles([
      [state.time ? "Range" : "Duration", formatDuration(seconds)],
      ["CPU time", formatDuration(cpu)],
      ["CPUs in use", seconds > 0 && (cpu / seconds).toFixed(2)],
      ["Waiting", facts.metrics.some(({ name }) => name === "wait") && formatDuration(waited)],
      ["Threads", formatMeasure(threads.length)],
    ]),
    cards: [
      hottestCard(scene),
      waitsCard(scene, waits, waited),
      tasksCard(scene),
      marksCard(scene),
    ],
    last: machineCard(scene),
  };
}

/** @param {Scene} scene */
function comparisonParts(scene) {
  const { verdict = "", changes = [] } = scene.page.facts.diff ?? {};
  const [base, now] = [scene.base?.total ?? 0, scene.now.total];
  const rows = changes
    .filter(({ frame }) => scene.matches?.[frame] !== false)
    .map(({ frame, margin, note }) => {
      const before = scene.base?.frames ?? scene.now.frames;
      const after = scene.now.frames;
      return [
        functionLink(scene, frame),
        formatWeight(scene, before.self[frame]),
        formatWeight(scene, after.self[frame]),
        changeCell(scene, after.self[frame] - before.self[frame], Boolean(note)),
        Boolean(margin) && make("span", "faint", `± ${formatWeight(scene, margin ?? 0)}`),
        changeCell(scene, after.total[frame] - before.total[frame], Boolean(note)),
        make("span", note, note),
      ];
    });
  const titles = ["Functions", "Base self", "New self", "Change", "Margin", "Total change", ""];
  const table = card("changes", titles, rows);
  return {
    figures: tiles([
      ["Verdict", make("span", verdict, verdict)],
      ["Base", formatWeight(scene, base)],
      ["New", formatWeight(scene, now)],
      ["Change", formatChange(scene, now - base)],
    ]),
    cards: [table],
    last: undefined,
  };
}

export class Summary {
  constructor() {
    this.element = having(make("div", "summary"), { tabindex: 0 });
  }

  /** @param {Scene} scene */
  show(scene) {
    const { summary, diff } = scene.page.facts;
    const { figures, cards, last } = diff ? comparisonParts(scene) : profileParts(scene);
    const scope = state.time || state.threads ? ", whatever the range and threads" : "";
    const findings = summary.filter(({ warning }) => warning);
    const rest = summary.filter(({ warning }) => !warning);
    const about = prose(diff ? "The comparison" : `The recording${scope}`, rest);
    const grid = make("div", "cards", ...(diff ? [about, ...cards] : [...cards, about, last]));
    fill(this.element, figures, prose(`Findings${scope}`, findings), grid);
  }
}
