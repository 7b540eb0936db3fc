// Usage: node graph.js SECONDS
// Short functions that call each other in a fixed order, so that samples fall in every tier's
// prologues, epilogues and builtins. `link0` calls only `link1`, and so on.
const DEPTH = 6;
const padding = Array.from({ length: 120 }, (_, i) => `if (n === ${-1 - i}) n += ${i};`).join("");

function chain(salt) {
  let next = (n) => n;
  for (let at = DEPTH - 1; at >= 0; at--) {
    const body = `function link${at}(n) { if (n < 0) { ${padding} }
      const box = { ["k" + (n & 3)]: n + ${salt} }; return next(n) + (box.k1 | 0); }`;
    next = new Function("next", `return ${body}`)(next);
  }
  return next;
}

// New code all the time: the old is collected, and its addresses are used again.
for (let salt = 0; process.cpuUsage().user < process.argv[2] * 1e6; salt++) {
  const first = chain(salt);
  for (let n = 0; n < 1 << salt % 16; n++) first(n);
}
