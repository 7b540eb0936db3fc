// A tree of calls, and the weights on it.

/** @typedef {{self: Float64Array, total: Float64Array}} Weights */

export const ROOT = 0;

/** Ids are in depth-first order, so all that is under a node lies between it and its `end`. */
export class Tree {
  /**
   * Row 0 is the root, and is in neither list.
   * @param {number[]} distances how many rows earlier each row's parent is
   * @param {number[]} keys what each row stands for: a frame, say
   */
  constructor(distances, keys) {
    this.count = distances.length + 1;
    const sizes = new Uint32Array(this.count).fill(1);
    for (let row = this.count - 1; row > 0; row--) sizes[row - distances[row - 1]] += sizes[row];

    this.idOfRow = new Uint32Array(this.count);
    this.parent = new Uint32Array(this.count);
    this.key = new Uint32Array(this.count);
    this.end = new Uint32Array(this.count).fill(1);
    for (let row = 1; row < this.count; row++) {
      /** @type {number} */
      const parent = this.idOfRow[row - distances[row - 1]];
      const id = this.end[parent];
      this.idOfRow[row] = id;
      this.parent[id] = parent;
      this.key[id] = keys[row - 1];
      this.end[parent] += sizes[row];
      this.end[id] = id + 1;
    }
  }

  /** @param {number} node */
  children(node) {
    const found = [];
    for (let child = node + 1; child < this.end[node]; child = this.end[child]) found.push(child);
    return found;
  }

  /**
   * From the root down to the node.
   * @param {number} node
   */
  path(node) {
    const found = [node];
    for (let at = node; at !== ROOT; at = this.parent[at]) found.push(this.parent[at]);
    return found.reverse();
  }

  /**
   * @param {Uint32Array} leaves the node of each stack
   * @param {Float64Array} stacks the weight of each
   * @returns {Weights}
   */
  weigh(leaves, stacks) {
    const self = new Float64Array(this.count);
    for (let stack = 0; stack < stacks.length; stack++) self[leaves[stack]] += stacks[stack];
    const total = self.slice();
    for (let node = this.count - 1; node > ROOT; node--) total[this.parent[node]] += total[node];
    return { self, total };
  }

  /**
   * Adds up the nodes by group. A total counts a stack once, however often it recurses.
   * @param {Weights} weights
   * @param {number} count of the groups
   * @param {(key: number) => number[] | undefined} groupsOf the last of them gets the self weight
   * @returns {Weights}
   */
  group(weights, count, groupsOf) {
    const self = new Float64Array(count);
    const total = new Float64Array(count);
    const countedUntil = new Uint32Array(count);
    for (let node = 1; node < this.count; node++) {
      const groups = weights.total[node] > 0 ? groupsOf(this.key[node]) : undefined;
      if (!groups?.length) continue;
      self[groups[groups.length - 1]] += weights.self[node];
      for (const group of groups) {
        if (node < countedUntil[group]) continue;
        total[group] += weights.total[node];
        countedUntil[group] = this.end[node];
      }
    }
    return { self, total };
  }
}
