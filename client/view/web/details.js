// What is said of one function: in a tooltip, and in the bar at the foot of the page.

import { categoryColour } from "./colours.js";
import { button, byId, fill, make } from "./dom.js";
import { formatChange, formatShare, formatWeight } from "./format.js";
import { state, update } from "./state.js";

/**
 * @import {Category, Frame} from "./data.js"
 * @import {Scene} from "./scene.js"
 * @typedef {{self: number, total: number}} Amounts
 * @typedef {{frame: number, inlined: boolean, now: Amounts, base?: Amounts}} Subject
 */

/** @type {Frame} */
const EVERYTHING = { name: "all", module: "", category: "other" };
export const NO_FRAME = -1;

/**
 * @param {Scene} scene
 * @param {number} frame
 */
export function frameOf(scene, frame) {
  return scene.page.frames[frame] ?? EVERYTHING;
}

/**
 * @param {Scene} scene
 * @param {"calls" | "frames"} kind
 * @param {number} id
 * @returns {Subject}
 */
export function subjectOf(scene, kind, id) {
  const { now, base, page } = scene;
  return {
    frame: kind === "frames" ? id : id ? page.calls.key[id] : NO_FRAME,
    inlined: kind === "calls" && page.inlined[id] > 0,
    now: { self: now[kind].self[id], total: now[kind].total[id] },
    base: base && { self: base[kind].self[id], total: base[kind].total[id] },
  };
}

/** @param {Category} category */
export function swatch(category) {
  const element = make("i", "swatch");
  element.style.background = categoryColour(category);
  return element;
}

/**
 * @param {Scene} scene
 * @param {Subject} subject
 */
export function describe(scene, { frame, inlined, now, base }) {
  const { name, module, category } = frameOf(scene, frame);
  const amount = (/** @type {string} */ title, /** @type {keyof Amounts} */ part) =>
    make(
      "span",
      `amount ${part}`,
      make("span", "faint", `${title} `),
      base && `${formatWeight(scene, base[part])} → `,
      make("b", "", formatWeight(scene, now[part])),
      base
        ? ` (${formatChange(scene, now[part] - base[part])})`
        : ` ${formatShare(now[part], scene.now.total)}`,
    );
  return [
    make("span", "name", swatch(category), name),
    make("span", "module faint", module, inlined && " · inlined"),
    amount("Total", "total"),
    amount("Self", "self"),
  ];
}

/**
 * Opens a function's source and assembly, if the page has them.
 * @param {Scene} scene
 * @param {number} frame
 */
export function sourceAction(scene, frame) {
  if (!scene.page.facts.listings?.some((listing) => listing.frame === frame)) return undefined;
  return () => update({ view: "source", function: String(frame) });
}

/**
 * @param {Scene} scene
 * @param {Subject} [subject]
 */
export function showDetails(scene, subject) {
  if (!subject) return fill(byId("details"));
  const action = state.view !== "source" && sourceAction(scene, subject.frame);
  fill(byId("details"), ...describe(scene, subject), action && button("plain", action, "Source"));
}
