// Spends three quarters of its time in outerA -> hotA, and the rest in outerB -> hotB.
// Usage: Split SECONDS. It prints a line once it has run for long enough to be compiled.
public class Split {
    static volatile long sink;
    static final long ROUNDS = 20000;

    static long mix(long x) {
        return (x ^ (x >>> 29)) * 0x2545f4914f6cdd1dL + 1;
    }

    static long hotA(long x, long rounds) {
        for (long i = 0; i < rounds; i++) x = mix(x); // hotA's loop
        return x;
    }

    static long hotB(long x, long rounds) {
        for (long i = 0; i < rounds; i++) x = mix(x); // hotB's loop
        return x;
    }

    static void outerA() {
        sink = hotA(sink, 3 * ROUNDS); // outerA's call
    }

    static void outerB() {
        sink = hotB(sink, ROUNDS);
    }

    static void run(double seconds) {
        for (long end = System.nanoTime() + (long) (seconds * 1e9); System.nanoTime() < end; ) {
            outerA();
            outerB();
        }
    }

    public static void main(String[] arguments) {
        // Both loops reach the last compiler together, and so run equally fast.
        for (int i = 0; i < 20000; i++) sink = hotA(sink, 50) + hotB(sink, 50);
        run(0.3);
        System.out.println("ready");
        run(Double.parseDouble(arguments[0]));
    }
}
