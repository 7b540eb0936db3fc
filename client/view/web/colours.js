// The colours of what is drawn on a canvas. Those of everything else are in page.css.

/** @import {Category, Frame} from "./data.js" */

/** @type {Record<Category, {hue: number, saturation: number, title: string}>} */
export const CATEGORIES = {
  program: { hue: 36, saturation: 92, title: "Program" },
  library: { hue: 208, saturation: 78, title: "Library" },
  runtime: { hue: 142, saturation: 52, title: "JIT or interpreted" },
  kernel: { hue: 272, saturation: 62, title: "Kernel" },
  other: { hue: 220, saturation: 8, title: "No stack" },
};

export function isDark() {
  return document.documentElement.dataset.theme === "dark";
}

/** @param {string} name of a property in page.css */
export function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/**
 * For graphs and legends, where no text lies on it.
 * @param {Category} category
 */
export function categoryColour(category) {
  const { hue, saturation } = CATEGORIES[category];
  return `hsl(${hue} ${saturation * (isDark() ? 0.8 : 1)}% ${isDark() ? 56 : 60}%)`;
}

/**
 * Its category's, varied a little by its name so that neighbours can be told apart.
 * @param {Frame} frame
 * @param {boolean} inlined
 */
export function frameColour({ name, category }, inlined) {
  let hash = 0;
  for (let i = 0; i < Math.min(name.length, 80); i++)
    hash = Math.imul(hash ^ name.charCodeAt(i), 0x9e3779b1);
  const { hue, saturation } = CATEGORIES[category];
  const tint = hue + ((hash >>> 24) / 255 - 0.5) * 20;
  const shade = (((hash >>> 16) & 255) / 255) * 7;
  return isDark()
    ? `hsl(${tint} ${saturation * (inlined ? 0.42 : 0.66)}% ${(inlined ? 24 : 31) + shade}%)`
    : `hsl(${tint} ${saturation}% ${(inlined ? 82 : 70) + shade}%)`;
}

/**
 * Red for growth and blue for shrinkage, the stronger the more of it there is.
 * @param {number} base
 * @param {number} now
 */
export function changeColour(base, now) {
  const strength = Math.min((1.5 * Math.abs(now - base)) / Math.max(base, now), 1) || 0;
  const hue = now > base ? 4 : 212;
  const saturation = Math.sqrt(strength) * (isDark() ? 62 : 88);
  return `hsl(${hue} ${saturation}% ${isDark() ? 24 + strength * 18 : 90 - strength * 22}%)`;
}
