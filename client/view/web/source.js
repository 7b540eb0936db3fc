// The source and the assembly of the hot functions, side by side.

import { groupBy, sumOf } from "./arrays.js";
import { frameOf, showDetails, subjectOf, swatch } from "./details.js";
import { button, fill, having, make, onKeys } from "./dom.js";
import { briefName, formatShare, formatWeight } from "./format.js";
import { VirtualList } from "./list.js";
import { state, update } from "./state.js";

/**
 * @import {Listing} from "./data.js"
 * @import {Child} from "./dom.js"
 * @import {Scene} from "./scene.js"
 * @import {Weights} from "./tree.js"
 *
 * @typedef {object} CodeRow
 * @property {number} item the line or instruction that it is; negative for a heading
 * @property {() => Child[]} words
 */

const CODE_HEIGHT = 20;

/**
 * @param {Scene} scene
 * @param {Listing} listing
 * @returns {{lines: Weights, instructions: Weights}}
 */
function weighListing({ page: { sites, stacks }, now }, listing) {
  const ending = now.stacks.map((weight, stack) => weight * stacks.endsAtSite[stack]);
  const weights = {
    self: sites.weigh(stacks.site, ending).self,
    total: sites.weigh(stacks.site, now.stacks).total,
  };
  const lines = new Map(listing.sites.map(([site, , ...chain]) => [site, chain]));
  const code = new Map(listing.sites.map(([site, at]) => [site, at < 0 ? [] : [at]]));
  return {
    lines: sites.group(weights, listing.lines.length, (site) => lines.get(site)),
    instructions: sites.group(weights, listing.instructions.length, (site) => code.get(site)),
  };
}

/**
 * None if there is no text.
 * @param {string} className
 * @param {string | undefined} text
 * @returns {CodeRow[]}
 */
function heading(className, text) {
  const words = () => [having(make("span", `${className} name`, text), { title: text ?? "" })];
  return text ? [{ item: -1, words }] : [];
}

/**
 * The function's own lines, and then those of what is inlined into it, the heaviest first.
 * @param {Listing} listing
 * @param {Weights} weights
 * @returns {CodeRow[]}
 */
function lineRows({ lines, passages }, { self }) {
  const rank = (/** @type {[number, number[]]} */ [passage, items]) =>
    passages[passage].inlined ? sumOf(items.map((item) => self[item])) : Number.MAX_VALUE;
  return [...groupBy([...lines.keys()], (item) => lines[item][0])]
    .sort((a, b) => rank(b) - rank(a))
    .flatMap(([passage, items]) => {
      const { inlined, file, doubt } = passages[passage];
      const title = [inlined && `${briefName(inlined)}, inlined`, file].filter(Boolean).join(" · ");
      const rows = items.map((item) => {
        const [, number, text] = lines[item];
        const place = String(number || "?");
        return { item, words: () => [make("span", "place faint", place), make("span", "", text)] };
      });
      return [...heading("passage", title), ...heading("doubt", doubt), ...rows];
    });
}

/**
 * @param {Listing} listing
 * @returns {CodeRow[]}
 */
function instructionRows({ instructions, lines, passages, no_code }) {
  if (no_code) return heading("doubt", no_code);
  return instructions.flatMap((instruction, item) => {
    if (!instruction)
      return heading("faint", instructions[item - 1] === null ? "" : "⋯ not sampled");
    const [address, text, target, , line, newHost] = instruction;
    const words = () => {
      const [, mnemonic, operands] = /^(\S*)\s*(.*)/.exec(text) ?? [];
      const { inlined } = passages[lines[line][0]];
      return [
        make("span", "place address faint", address.toString(16)),
        make("span", "mnemonic", mnemonic),
        make("span", "", operands),
        make("span", "target", target),
        inlined && having(make("span", "tag", briefName(inlined)), { title: "inlined" }),
      ];
    };
    return [...heading("passage", newHost && `in ${newHost}`), { item, words }];
  });
}

/** One of the two halves. */
class CodeView {
  /**
   * @param {string} title
   * @param {(item: number) => void} choose
   */
  constructor(title, choose) {
    this.choose = choose;
    this.element = having(make("div", `code ${title.toLowerCase()}`), {
      tabindex: 0,
      "aria-label": title,
    });
    this.list = new VirtualList(this.element, CODE_HEIGHT);
    const titles = ["Total", "Self"].map((text) => make("span", "share", text));
    this.element.append(make("div", "head", ...titles, make("span", "", title)), this.list.element);
    /** @type {CodeRow[]} */
    this.rows = [];
    /** @type {number[]} */
    this.marked = [];
    const step = (/** @type {number} */ by) => () => {
      const items = this.rows.map(({ item }) => item).filter((item) => item >= 0);
      const next = items[items.indexOf(this.marked[0]) + by];
      if (next !== undefined) choose(next);
    };
    onKeys(this.element, { ArrowDown: step(1), ArrowUp: step(-1) });
  }

  /**
   * @param {Scene} scene
   * @param {CodeRow[]} rows
   * @param {Weights} weights
   */
  show(scene, rows, { self, total }) {
    this.rows = rows;
    const hottest = total.reduce((most, weight) => Math.max(most, weight), 0);
    const share = (/** @type {number} */ weight) => {
      const cell = make("span", "share", weight > 0 && formatShare(weight, scene.now.total));
      cell.style.setProperty("--share", String(weight / hottest || 0));
      return having(cell, { title: formatWeight(scene, weight) });
    };
    this.list.setRows(rows.length, (index) => {
      const { item, words } = rows[index];
      if (item < 0) return make("div", "heading", ...words());
      const row = make("div", "line", share(total[item]), share(self[item]), ...words());
      row.classList.toggle("marked", this.marked.includes(item));
      row.addEventListener("click", () => this.choose(item));
      return row;
    });
  }

  /**
   * @param {number[]} items
   * @param {number | undefined} shown the one to scroll to
   * @param {boolean} roomy with its surroundings
   */
  mark(items, shown, roomy) {
    this.marked = items;
    for (const [index, row] of this.list.rows)
      row.classList.toggle("marked", items.includes(this.rows[index].item));
    const index = this.rows.findIndex(({ item }) => item === shown);
    if (index >= 0)
      this.list.reveal(index, roomy ? this.element.clientHeight / CODE_HEIGHT / 3 : 1);
  }
}

/**
 * @param {number[]} items
 * @param {Float64Array} weights
 * @returns {number | undefined}
 */
function heaviestOf(items, weights) {
  return items.reduce((best, item) => (weights[item] > weights[best] ? item : best), items[0]);
}

export class SourcePane {
  /** @param {Scene} scene */
  constructor(scene) {
    this.listings = scene.page.facts.listings ?? [];
    this.listing = this.listings[0];
    this.weights = weighListing(scene, this.listing);
    this.shown = "";
    this.menu = make("div", "menu");
    this.lines = new CodeView("Source", (line) => this.chooseLine(line, false));
    this.code = new CodeView("Assembly", (instruction) => this.chooseInstruction(instruction));
    const parts = [this.menu, this.lines.element, this.code.element];
    this.element = having(make("div", "listing", ...parts), { tabindex: -1 });
    const step = (/** @type {number} */ by) => () => {
      const next = this.menu.querySelector("[aria-pressed=true]");
      const entry = by > 0 ? next?.nextElementSibling : next?.previousElementSibling;
      if (entry instanceof HTMLButtonElement) entry.click();
    };
    onKeys(this.element, { ArrowDown: step(1), ArrowUp: step(-1) });
  }

  /** @param {Scene} scene */
  show(scene) {
    const { self, total } = scene.now.frames;
    const listings = [...this.listings].sort(
      (a, b) => self[b.frame] - self[a.frame] || total[b.frame] - total[a.frame],
    );
    const offered = listings.filter(({ frame }) => scene.matches?.[frame] !== false);
    const listing =
      listings.find(({ frame }) => String(frame) === state.function) ?? offered[0] ?? listings[0];
    const titles = ["Total", "Self"].map((text) => make("span", "share", text));
    const head = make("div", "head", make("span", "name", "Function"), ...titles);
    fill(
      this.menu,
      head,
      ...offered.map(({ frame }) => this.menuEntry(scene, frame, listing.frame)),
    );
    this.menu.querySelector("[aria-pressed=true]")?.scrollIntoView({ block: "nearest" });
    showDetails(scene, subjectOf(scene, "frames", listing.frame));

    this.listing = listing;
    this.weights = weighListing(scene, listing);
    this.lines.show(scene, lineRows(listing, this.weights.lines), this.weights.lines);
    this.code.show(scene, instructionRows(listing), this.weights.instructions);
    const own = [...listing.lines.keys()].filter(
      (line) => !listing.passages[listing.lines[line][0]].inlined,
    );
    if (this.shown !== String(listing.frame))
      this.chooseLine(heaviestOf(own, this.weights.lines.total) ?? 0, true);
    this.shown = String(listing.frame);
  }

  /**
   * @param {Scene} scene
   * @param {number} frame
   * @param {number} current
   */
  menuEntry(scene, frame, current) {
    const { name, category } = frameOf(scene, frame);
    const open = () => {
      update({ function: String(frame) });
      this.element.focus();
    };
    const { self, total } = scene.now.frames;
    const shares = [total[frame], self[frame]].map((weight) =>
      make("span", "share faint", weight ? formatShare(weight, scene.now.total) : "–"),
    );
    const entry = button(
      "",
      open,
      swatch(category),
      make("span", "name", briefName(name)),
      ...shares,
    );
    return having(entry, { title: name, tabindex: -1, "aria-pressed": frame === current });
  }

  /**
   * @param {number} line
   * @param {boolean} roomy
   */
  chooseLine(line, roomy) {
    const { instructions } = this.listing;
    const its = [...instructions.keys()].filter(
      (at) => instructions[at]?.[3] === line || instructions[at]?.[4] === line,
    );
    this.lines.mark([line], line, roomy);
    const isKnown = this.listing.lines[line]?.[1] > 0;
    this.code.mark(isKnown ? its : [], heaviestOf(its, this.weights.instructions.total), true);
  }

  /** @param {number} instruction */
  chooseInstruction(instruction) {
    const [, , , ownLine = 0, line = 0] = this.listing.instructions[instruction] ?? [];
    this.code.mark([instruction], instruction, false);
    this.lines.mark([ownLine, line], ownLine, true);
  }
}
