// Building elements. Text only ever becomes text nodes, so no name can be taken for markup.

/** @typedef {Node | string | false | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Child[]} children
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  fill(element, ...children);
  return element;
}

/**
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.filter((child) => child !== false && child !== undefined));
}

/**
 * @template {Element} Kind
 * @param {Kind} element
 * @param {Record<string, string | number | boolean>} attributes
 */
export function having(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}

/**
 * @param {string} className
 * @param {(event: MouseEvent) => void} action
 * @param {Child[]} children
 */
export function button(className, action, ...children) {
  const element = make("button", className, ...children);
  element.addEventListener("click", action);
  return element;
}

/** @param {string} id of an element in page.html */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {HTMLElement} element
 * @param {Record<string, (event: KeyboardEvent) => unknown>} actions by key; false passes it on
 */
export function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    const action = actions[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target instanceof HTMLInputElement && event.target !== element) return;
    if (action(event) === false) return;
    event.preventDefault();
    event.stopPropagation();
  });
}

/**
 * Clears a canvas and gives it that size, in the page's pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function freshContext(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `11.5px ${getComputedStyle(document.body).fontFamily}`;
  context.textBaseline = "middle";
  context.textRendering = "optimizeSpeed"; // a ligature would turn the x of 0x1 into a times sign
  return context;
}

/**
 * As much of the text as fits.
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {number} width
 */
export function fitText(context, text, width) {
  let shown = text.slice(0, width);
  for (let length = shown.length; length > 1; shown = `${text.slice(0, length)}…`) {
    const needed = context.measureText(shown).width;
    if (needed <= width) return shown;
    length = Math.min(length - 1, Math.floor((length * width) / needed));
  }
  return text.length === 1 ? text : "";
}

/**
 * With no children, it hides the tooltip.
 * @param {MouseEvent} event
 * @param {Child[]} children
 */
export function showTooltip(event, ...children) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !children.some(Boolean);
  fill(tooltip, ...children);
  const below = event.clientY + 18;
  const fits = below + tooltip.offsetHeight < innerHeight;
  const left = Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 8);
  tooltip.style.translate = `${left}px ${fits ? below : below - tooltip.offsetHeight - 30}px`;
}

/**
 * A cell with a bar behind its text.
 * @param {string} text
 * @param {number} share from 0 to 1
 */
export function barCell(text, share) {
  const cell = make("span", "number bar", text);
  cell.style.setProperty("--share", String(share || 0));
  return cell;
}
