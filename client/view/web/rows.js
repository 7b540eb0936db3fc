// The rows of the two tables. A row's children are worked out only when it is opened.

import { subjectOf } from "./details.js";
import { ROOT } from "./tree.js";

/**
 * @import {Amounts, Subject} from "./details.js"
 * @import {Scene} from "./scene.js"
 * @import {Weights} from "./tree.js"
 *
 * @typedef {object} Branching
 * @property {string} id the same under any filters
 * @property {boolean} open unless the user says otherwise
 * @property {(() => Row[]) | undefined} children
 * @typedef {Subject & Branching} Row
 */

/** A call with this much of all the weight starts open. */
const OPEN_SHARE = 0.2;

/** @param {Subject} subject */
function hasWeight({ now, base }) {
  return now.total > 0 || (base?.total ?? 0) > 0;
}

/**
 * For each call, whether a match that has weight is under it.
 * @param {Scene} scene
 */
function findLeads({ page: { calls }, matches, now, base }) {
  const leads = new Uint8Array(calls.count);
  for (let call = calls.count - 1; matches && call > ROOT; call--) {
    const weight = now.calls.total[call] || base?.calls.total[call];
    if (leads[call] || (matches[calls.key[call]] && weight)) leads[calls.parent[call]] = 1;
  }
  return leads;
}

/**
 * During a search it has only the ways down to the matches, and all that is under those.
 * @param {Scene} scene
 */
export function topDownRows(scene) {
  const { calls } = scene.page;
  const leads = findLeads(scene);
  /** @type {(caller: number, seeking: boolean) => Row[]} */
  const rowsUnder = (caller, seeking) =>
    calls.children(caller).flatMap((call) => {
      const subject = subjectOf(scene, "calls", call);
      const onTheWay = seeking && !scene.matches?.[subject.frame];
      if (!hasWeight(subject) || (onTheWay && !leads[call])) return [];
      const heavy = !scene.matches && subject.now.total >= OPEN_SHARE * scene.now.total;
      const isLeaf = [subject.now, subject.base].every((side) => side?.total === side?.self);
      const children = isLeaf ? undefined : () => rowsUnder(call, onTheWay);
      return [{ ...subject, id: String(call), open: onTheWay || heavy, children }];
    });
  return rowsUnder(ROOT, Boolean(scene.matches));
}

/**
 * One call of a function, and the caller that has been reached on the way up from it.
 * @typedef {{call: number, reached: number}} Climb
 */

/**
 * @param {Scene} scene
 * @param {string} id of the row that these are under
 * @param {Climb[]} climbs in the order of their calls
 * @returns {Row[]}
 */
function callerRows(scene, id, climbs) {
  const { calls, inlined } = scene.page;
  /** @type {Map<number, Climb[]>} */
  const byCaller = new Map();
  for (const { call, reached: callee } of climbs) {
    const reached = calls.parent[callee];
    if (reached === ROOT) continue;
    const group = byCaller.get(calls.key[reached]) ?? [];
    group.push({ call, reached });
    byCaller.set(calls.key[reached], group);
  }
  /** @type {(weights: Weights, group: Climb[]) => Amounts} */
  const sum = (weights, group) => {
    const amounts = { self: 0, total: 0 };
    let countedUntil = 0;
    for (const { call } of group) {
      amounts.self += weights.self[call];
      if (call < countedUntil) continue;
      amounts.total += weights.total[call];
      countedUntil = calls.end[call];
    }
    return amounts;
  };
  return Array.from(byCaller, ([frame, group]) => ({
    id: `${id}/${frame}`,
    frame,
    inlined: group.every(({ reached }) => inlined[reached]),
    now: sum(scene.now.calls, group),
    base: scene.base && sum(scene.base.calls, group),
    open: false,
    children: group.some(({ reached }) => calls.parent[reached] !== ROOT)
      ? () => callerRows(scene, `${id}/${frame}`, group)
      : undefined,
  })).filter(hasWeight);
}

/**
 * A row for each function. Under it, its time is divided among its callers.
 * @param {Scene} scene
 * @returns {Row[]}
 */
export function bottomUpRows(scene) {
  const { calls, frames } = scene.page;
  return frames.flatMap((_, frame) => {
    const subject = subjectOf(scene, "frames", frame);
    if (!hasWeight(subject) || scene.matches?.[frame] === false) return [];
    const children = () => {
      const climbs = [];
      for (let call = 1; call < calls.count; call++)
        if (calls.key[call] === frame) climbs.push({ call, reached: call });
      return callerRows(scene, String(frame), climbs);
    };
    return [{ ...subject, id: String(frame), open: false, children }];
  });
}
