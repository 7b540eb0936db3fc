// Numbers and names as text.

/** @import {Scene} from "./scene.js" */

/**
 * @param {number} value
 * @param {number} digits
 */
function fixed(value, digits) {
  return value.toFixed(digits).replace(/^\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));
}

/** @param {number} seconds */
export function formatDuration(seconds) {
  if (seconds >= 1) return `${fixed(seconds, 3)} s`;
  if (seconds >= 1e-3) return `${fixed(seconds * 1e3, 1)} ms`;
  return seconds > 0 ? `${fixed(seconds * 1e6, 1)} µs` : "0";
}

/** @param {number} value */
export function formatMeasure(value) {
  return fixed(value, value >= 100 || Number.isInteger(value) ? 0 : value >= 1 ? 1 : 2);
}

/**
 * @param {Scene} scene
 * @param {number} weight
 */
export function formatWeight(scene, weight) {
  return scene.inSeconds ? formatDuration(weight) : fixed(weight, 0);
}

/**
 * @param {Scene} scene
 * @param {number} change
 */
export function formatChange(scene, change) {
  if (Math.abs(change) < 5e-8) return "0";
  return (change > 0 ? "+" : "−") + formatWeight(scene, Math.abs(change));
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function formatShare(part, whole) {
  return `${(whole > 0 ? (100 * part) / whole : 0).toFixed(1)}%`;
}

/**
 * A moment in the recording, with the digits that it needs.
 * @param {number} time in microseconds
 */
export function formatMoment(time) {
  return `${Math.round(time) / 1e6} s`;
}

/**
 * A function's name without its parameters and template arguments.
 * @param {string} name
 */
export function briefName(name) {
  let brief = "";
  let depth = 0;
  for (const [token] of name.matchAll(/operator(\(\)|[<>=-]+)|->|\(anonymous namespace\)::|./g)) {
    if (token === "<" || token === "(") depth++;
    else if (token === ">" || token === ")") depth--;
    else if (!depth && !token.startsWith("(")) brief += token;
  }
  return depth || !/^\w/.test(brief) || /\.(\.|$)/.test(brief) ? name : brief;
}

/**
 * A name, and then shorter and shorter forms of it. The last is its innermost two scopes.
 * @param {string} name
 */
export function* shorterNames(name) {
  yield name;
  const brief = briefName(name);
  yield brief;
  const scopes = brief.split(/(?<=::|\.)(?=[A-Za-z_~<])/);
  if (scopes.length > 2 && !/[ +]/.test(brief)) yield scopes.slice(-2).join("");
}
