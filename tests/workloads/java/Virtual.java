// Usage: Virtual SECONDS. Needs Java 21.
public class Virtual {
    static volatile long sink;

    static void work(double seconds) {
        for (long end = System.nanoTime() + (long) (seconds * 1e9); System.nanoTime() < end; ) {
            for (long i = 0; i < 20000; i++) sink = sink * 31 + i;
        }
    }

    static void descend(int depth, double seconds) {
        if (depth > 0) {
            descend(depth - 1, seconds);
            return;
        }
        Thread.yield(); // after this, only the innermost frames are back on a stack
        work(seconds);
    }

    static void fresh(double seconds) {
        work(seconds);
    }

    public static void main(String[] arguments) throws Exception {
        double seconds = Double.parseDouble(arguments[0]) / 2;
        Thread.startVirtualThread(() -> fresh(seconds)).join();
        Thread.startVirtualThread(() -> descend(200, seconds)).join();
    }
}
