// The view's state, which lives in the URL's fragment. Its values are text, and may be anything.

const BLANK_STATE = {
  view: "",
  metric: "",
  time: "",
  threads: "",
  zoom: "",
  search: "",
  sort: "",
  function: "",
  side: "",
  window: "",
  counters: "",
  timeline: "",
  theme: "",
};

/** @typedef {typeof BLANK_STATE} State */

export const state = { ...BLANK_STATE };
let stateListener = () => {};

function readFragment() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const key of /** @type {(keyof State)[]} */ (Object.keys(state)))
    state[key] = given.get(key) ?? "";
  stateListener();
}

/**
 * @param {Partial<State>} changes
 * @param {"push" | "replace" | "preview"} how Back undoes a push; a preview leaves the URL alone
 */
export function update(changes, how = "push") {
  Object.assign(state, changes);
  const fragment = `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value))}`;
  if (how !== "preview" && fragment !== (location.hash || "#"))
    history[how === "push" ? "pushState" : "replaceState"](null, "", fragment);
  stateListener();
}

/**
 * Calls `listener` now, and after each change.
 * @param {() => void} listener
 */
export function followState(listener) {
  stateListener = listener;
  addEventListener("popstate", readFragment);
  readFragment();
}
