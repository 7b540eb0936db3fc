// The controls around the panes: tabs, metric, search, the filters in force, and the legend.

import { CATEGORIES, changeColour } from "./colours.js";
import { swatch } from "./details.js";
import { button, byId, fill, having, make, onKeys } from "./dom.js";
import { formatMoment, formatShare, formatWeight } from "./format.js";
import { metricNames } from "./scene.js";
import { state, update } from "./state.js";

/**
 * @import {Category} from "./data.js"
 * @import {Scene} from "./scene.js"
 * @import {State} from "./state.js"
 */

/** @type {Record<string, string | undefined>} */
const METRIC_TITLES = { cpu: "CPU", wait: "Wait", wall: "Wall" };

/**
 * Buttons of which one is pressed. The result presses the one with that value.
 * @param {string} id
 * @param {[string, string][]} choices each a value and a title
 * @param {(value: string) => void} choose
 */
function choiceGroup(id, choices, choose) {
  const buttons = choices.map(([value, title]) =>
    having(
      button("", () => choose(value), title),
      { value },
    ),
  );
  fill(byId(id), ...buttons);
  byId(id).hidden = choices.length < 2;
  return (/** @type {string} */ value) => {
    for (const each of buttons) having(each, { "aria-pressed": each.value === value });
  };
}

/**
 * @param {string} text
 * @param {Partial<State>} undoing
 */
function chip(text, undoing) {
  const element = button("chip", () => update(undoing), text, make("span", "faint", "×"));
  return having(element, { title: "Remove" });
}

/** @param {Scene} scene */
function filterChips({ span, threads }) {
  const range = `${formatMoment(span.begin)} – ${formatMoment(span.end)}`;
  const who =
    threads.length === 1 ? `${threads[0].name} ${threads[0].tid}` : `${threads.length} threads`;
  const magnify = () => update({ window: state.time });
  return [
    Boolean(state.time) && state.time !== state.window && button("plain", magnify, "Magnify"),
    Boolean(state.window) && chip("Magnified", { window: "" }),
    Boolean(state.time) && chip(range, { time: "" }),
    threads.length > 0 && chip(who, { threads: "" }),
  ];
}

/** @param {Scene} scene */
function legend({ page, base }) {
  const entry = (/** @type {HTMLElement} */ mark, /** @type {string} */ title) =>
    make("span", "", mark, title);
  if (base) {
    const [less, more] = [swatch("other"), swatch("other")];
    less.style.background = changeColour(1, 0);
    more.style.background = changeColour(0, 1);
    return [entry(less, "Shrank"), entry(more, "Grew")];
  }
  const entries = /** @type {Category[]} */ (Object.keys(CATEGORIES))
    .filter((category) => page.frames.some((frame) => frame.category === category))
    .map((category) => entry(swatch(category), CATEGORIES[category].title));
  const waits = metricNames(page.facts).includes("wait");
  return [...entries, waits && entry(make("i", "swatch waiting"), "Waiting")];
}

export class Toolbar {
  /**
   * @param {Scene} scene
   * @param {string} title
   * @param {[string, string][]} views each a name and a title
   * @param {(view: string) => void} openView
   */
  constructor({ page: { facts } }, title, views, openView) {
    document.title = `${title} – Sonde`;
    fill(byId("title"), title);
    fill(byId("subtitle"), facts.subtitle);
    this.pressView = choiceGroup("tabs", views, openView);
    const warnings = facts.summary.filter(({ warning }) => warning).length;
    if (warnings) byId("tabs").children[0].append(make("span", "badge", String(warnings)));
    this.pressMetric = choiceGroup(
      "metrics",
      metricNames(facts).map((name) => [name, METRIC_TITLES[name] ?? name]),
      (metric) => update({ metric }),
    );
    /** @type {[string, string][]} */
    const sides = [
      ["base", "Base's widths"],
      ["", "New widths"],
    ];
    this.pressSide = choiceGroup("sides", facts.diff ? sides : [], (side) => update({ side }));

    this.search = /** @type {HTMLInputElement} */ (byId("search"));
    this.search.addEventListener("input", () => update({ search: this.search.value }, "replace"));
    onKeys(this.search, {
      Enter: () => openView(state.view),
      Escape: () => {
        update({ search: "" }, "replace");
        openView(state.view);
      },
    });
  }

  /**
   * @param {Scene} scene
   * @param {string} view
   */
  show(scene, view) {
    this.pressView(view);
    this.pressMetric(scene.metric);
    this.pressSide(state.side === "base" ? "base" : "");
    byId("sides").hidden = !scene.base || view !== "flame";
    if (this.search.value !== state.search) this.search.value = state.search;
    const matched = scene.matches && scene.matchedWeight();
    fill(byId("matched"), matched !== undefined && formatShare(matched, scene.now.total));
    byId("matched").title = `${formatWeight(scene, matched ?? 0)} in stacks that have a match`;
    fill(byId("chips"), ...filterChips(scene));
    fill(byId("legend"), ...legend(scene));
  }
}
