// Usage: node split.js SECONDS
// `heavy` does three times the work of `light`, and both do it in `spin`.

function mix(x, i) {
  return (Math.imul(x, 31) + i) | 0;
}

// V8 inlines no function whose bytecode is long, and inlined functions have no frames.
const padding = Array.from({ length: 120 }, (_, i) => `if (n === ${-1 - i}) n += ${i};`).join("");
const whole = (name, body) => eval(`(function ${name}(n) { ${padding} ${body} })`);

const spin = whole("spin", "let x = 0; for (let i = 0; i < n; i++) x = mix(x, i); return x;");
const heavy = whole("heavy", "return spin(n) + spin(n) + spin(n);");
const light = whole("light", "return spin(n) + 1;");

function main(seconds) {
  let sum = 0;
  while (process.cpuUsage().user < seconds * 1e6) sum += heavy(3e6) + light(3e6);
  return sum;
}

console.log("ready");
main(Number(process.argv[2]));
