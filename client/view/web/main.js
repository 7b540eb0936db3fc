// Wires the page together.

import { isDark } from "./colours.js";
import { loadPage } from "./data.js";
import { showDetails } from "./details.js";
import { byId, fill, onKeys } from "./dom.js";
import { FlameGraph } from "./flame.js";
import { bottomUpRows, topDownRows } from "./rows.js";
import { metricNames, Scene } from "./scene.js";
import { SourcePane } from "./source.js";
import { followState, state, update } from "./state.js";
import { Summary } from "./summary.js";
import { TreeTable } from "./table.js";
import { Timeline } from "./timeline.js";
import { Toolbar } from "./toolbar.js";

/** @import {Pane} from "./scene.js" */

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

class App {
  constructor() {
    const scene = new Scene(loadPage());
    const { facts } = scene.page;
    this.scene = scene;
    /** @type {{name: string, title: string, pane: Pane}[]} */
    this.views = [
      { name: "summary", title: "Summary", pane: new Summary() },
      { name: "flame", title: "Flame graph", pane: new FlameGraph(scene) },
      { name: "top-down", title: "Top-down", pane: new TreeTable(scene, topDownRows, "total") },
      { name: "bottom-up", title: "Bottom-up", pane: new TreeTable(scene, bottomUpRows, "self") },
    ];
    if (facts.listings?.length)
      this.views.push({ name: "source", title: "Source", pane: new SourcePane(scene) });
    this.timeline = facts.diff ? undefined : new Timeline(scene);
    this.toolbar = new Toolbar(
      scene,
      facts.title ?? this.timeline?.title ?? "",
      this.views.map(({ name, title }) => [name, title]),
      (name) => this.open(name),
    );
    this.listen();
    followState(() => this.show());
    this.view.pane.element.focus();
  }

  get view() {
    return this.views.find(({ name }) => name === state.view) ?? this.views[this.timeline ? 1 : 0];
  }

  /** @param {string} name */
  open(name) {
    if (name !== state.view) update({ view: name, sort: "" });
    this.view.pane.element.focus();
  }

  listen() {
    const help = /** @type {HTMLDialogElement} */ (byId("help"));
    const switchTheme = () => update({ theme: isDark() ? "light" : "dark" }, "replace");
    const switchTimeline = () => update({ timeline: state.timeline ? "" : "hidden" }, "replace");
    const metrics = metricNames(this.scene.page.facts);
    byId("switch-theme").addEventListener("click", switchTheme);
    byId("switch-timeline").addEventListener("click", switchTimeline);
    byId("show-help").addEventListener("click", () => help.showModal());
    help.addEventListener("click", () => help.close());
    systemIsDark.addEventListener("change", () => this.show());
    onKeys(document.documentElement, {
      ...Object.fromEntries(this.views.map(({ name }, at) => [at + 1, () => this.open(name)])),
      "/": () => byId("search").focus(),
      "?": () => help.showModal(),
      d: switchTheme,
      h: switchTimeline,
      t: () => byId("timeline").focus(),
      m: () =>
        update({ metric: metrics[(metrics.indexOf(this.scene.metric) + 1) % metrics.length] }),
      Escape: () => !help.open && update({ time: "", window: "", threads: "", search: "" }),
    });
  }

  show() {
    const dark = state.theme ? state.theme === "dark" : systemIsDark.matches;
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    const scene = new Scene(this.scene.page, this.scene);
    this.scene = scene;
    const { name, pane } = this.view;
    byId("timeline").hidden = !this.timeline || state.timeline === "hidden";
    byId("switch-timeline").hidden = !this.timeline;
    this.timeline?.show(scene);
    this.toolbar.show(scene, name);
    if (!pane.element.isConnected) {
      const hadFocus = byId("pane").contains(document.activeElement);
      fill(byId("pane"), pane.element);
      if (hadFocus) pane.element.focus();
    }
    const side = (state.side === "base" && scene.base) || scene.now;
    byId("empty").hidden = side.total > 0 || name === "summary";
    showDetails(scene);
    pane.show(scene);
  }
}

new App();
