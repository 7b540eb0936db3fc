// The flame graph, with callers above and the heaviest callee on the left.

import { changeColour, frameColour, themeColour } from "./colours.js";
import { describe, frameOf, showDetails, sourceAction, subjectOf } from "./details.js";
import { fitText, freshContext, having, make, onKeys, showTooltip } from "./dom.js";
import { shorterNames } from "./format.js";
import { state, update } from "./state.js";
import { ROOT } from "./tree.js";

/**
 * @import {Scene} from "./scene.js"
 * @typedef {{call: number, left: number, width: number}} Box
 */

const BOX_HEIGHT = 20;
const NARROWEST_BOX = 0.4;
const NARROWEST_LABEL = 24;

export class FlameGraph {
  /** @param {Scene} scene */
  constructor(scene) {
    this.scene = scene;
    this.canvas = make("canvas", "");
    this.sheet = make("div", "sheet", this.canvas);
    this.element = having(make("div", "flame", this.sheet), {
      tabindex: 0,
      role: "application",
      "aria-label": "Flame graph. The arrows move, and Enter zooms.",
    });
    /** @type {Box[][]} by depth, and then from the left */
    this.levels = [];
    this.zoom = ROOT;
    this.chosen = ROOT;
    this.hovered = -1;
    new ResizeObserver(() => this.element.isConnected && this.layOut()).observe(this.element);
    this.element.addEventListener("scroll", () => this.draw());
    this.listen();
  }

  listen() {
    this.canvas.addEventListener("mousemove", (event) => this.hover(event, this.callAt(event)));
    this.canvas.addEventListener("mouseleave", (event) => this.hover(event, -1));
    this.canvas.addEventListener("click", (event) => {
      const call = this.callAt(event);
      this.hover(event, -1);
      if (call >= 0) this.zoomTo(call);
    });
    const { calls } = this.scene.page;
    onKeys(this.element, {
      ArrowUp: () => this.choose(calls.parent[this.chosen]),
      ArrowDown: () => this.step(1, (box) => calls.parent[box.call] === this.chosen),
      ArrowLeft: () => this.step(0, (_, at, level) => level[at + 1]?.call === this.chosen),
      ArrowRight: () => this.step(0, (_, at, level) => level[at - 1]?.call === this.chosen),
      Enter: () => this.zoomTo(this.chosen),
      Backspace: () => this.zoomTo(calls.parent[this.zoom]),
      Escape: () => this.zoom !== ROOT && this.zoomTo(ROOT),
      s: () => sourceAction(this.scene, subjectOf(this.scene, "calls", this.chosen).frame)?.(),
    });
  }

  /** @param {Scene} scene */
  show(scene) {
    this.scene = scene;
    const asked = Number(state.zoom);
    const zoom = this.widths[asked] > 0 ? asked : ROOT;
    const moved = zoom !== this.zoom || !(this.widths[this.chosen] > 0);
    this.zoom = zoom;
    this.layOut();
    if (moved) this.choose(zoom);
    else showDetails(scene, subjectOf(scene, "calls", this.chosen));
  }

  get widths() {
    return ((state.side === "base" && this.scene.base) || this.scene.now).calls.total;
  }

  layOut() {
    const { calls } = this.scene.page;
    const { widths } = this;
    const width = this.sheet.clientWidth;
    const scale = width / widths[this.zoom];
    const path = widths[ROOT] > 0 ? calls.path(this.zoom) : [];
    this.levels = path.map((call) => [{ call, left: 0, width }]);
    for (let level = this.levels.at(-1); level?.length; this.levels.push(level)) {
      level = level.flatMap((box) => {
        const wide = calls.children(box.call).filter((c) => widths[c] * scale >= NARROWEST_BOX);
        let right = box.left;
        return wide
          .sort((a, b) => widths[b] - widths[a])
          .map((call) => {
            const left = right;
            right += widths[call] * scale;
            return { call, left, width: right - left };
          });
      });
    }
    this.sheet.style.height = `${this.levels.length * BOX_HEIGHT}px`;
    this.draw();
  }

  draw() {
    const { scrollTop, clientHeight } = this.element;
    const height = Math.min(clientHeight, this.levels.length * BOX_HEIGHT);
    const context = freshContext(this.canvas, this.sheet.clientWidth, height);
    const ink = { text: themeColour("text"), muted: themeColour("muted-box") };
    const above = this.scene.page.calls.path(this.zoom).length - 1;
    const first = Math.floor(scrollTop / BOX_HEIGHT);
    this.levels.slice(first, first + height / BOX_HEIGHT + 2).forEach((level, row) => {
      const top = (first + row) * BOX_HEIGHT - scrollTop;
      for (const box of level) this.drawBox(context, box, top, first + row < above, ink);
    });
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Box} box
   * @param {number} top
   * @param {boolean} faded
   * @param {{text: string, muted: string}} ink
   */
  drawBox(context, { call, left, width }, top, faded, ink) {
    const { frame, inlined, now, base } = subjectOf(this.scene, "calls", call);
    const named = frameOf(this.scene, frame);
    const missed = this.scene.matches && !this.scene.matches[frame];
    const inner = width > 2 ? width - 1 : width;
    context.globalAlpha = faded ? 0.55 : 1;
    if (missed) context.fillStyle = ink.muted;
    else if (base) context.fillStyle = changeColour(base.total, now.total);
    else context.fillStyle = frameColour(named, inlined);
    context.beginPath();
    context.roundRect(left, top, inner, BOX_HEIGHT - 1, width > 6 ? 2.5 : 0);
    context.fill();

    context.fillStyle = context.strokeStyle = ink.text;
    if (call === this.hovered || (call === this.chosen && call !== ROOT)) {
      context.globalAlpha = call === this.chosen ? 1 : 0.5;
      context.beginPath();
      context.roundRect(left + 0.5, top + 0.5, Math.max(inner - 1, 1), BOX_HEIGHT - 2, 2);
      context.stroke();
    }
    if (width < NARROWEST_LABEL) return;
    let label = "";
    for (const name of shorterNames(named.name)) {
      label = fitText(context, name, width - 9);
      if (label === name) break;
    }
    context.globalAlpha = faded || missed ? 0.6 : 1;
    context.fillText(label, left + 5, top + BOX_HEIGHT / 2);
  }

  /** @param {MouseEvent} event */
  callAt({ offsetX, offsetY }) {
    const level = this.levels[Math.floor((offsetY + this.element.scrollTop) / BOX_HEIGHT)];
    return level?.find(({ left, width }) => offsetX >= left && offsetX < left + width)?.call ?? -1;
  }

  /**
   * @param {MouseEvent} event
   * @param {number} call negative for none
   */
  hover(event, call) {
    const said = call < 0 ? [] : describe(this.scene, subjectOf(this.scene, "calls", call));
    showTooltip(event, ...said);
    if (call === this.hovered) return;
    this.hovered = call;
    this.canvas.style.cursor = call < 0 ? "" : "pointer";
    this.draw();
  }

  /** @param {number} call */
  zoomTo(call) {
    update({ zoom: call === ROOT ? "" : String(call) });
  }

  /**
   * @param {number} down levels from the chosen box's
   * @param {(box: Box, at: number, level: Box[]) => boolean} isNext
   */
  step(down, isNext) {
    const depth = this.scene.page.calls.path(this.chosen).length - 1;
    this.choose(this.levels[depth + down]?.find(isNext)?.call ?? this.chosen);
  }

  /** @param {number} call */
  choose(call) {
    this.chosen = call;
    const top = (this.scene.page.calls.path(call).length - 1) * BOX_HEIGHT;
    const { scrollTop, clientHeight } = this.element;
    if (top < scrollTop || top + 2 * BOX_HEIGHT > scrollTop + clientHeight)
      this.element.scrollTop = top - clientHeight / 4;
    showDetails(this.scene, subjectOf(this.scene, "calls", call));
    this.draw();
  }
}
