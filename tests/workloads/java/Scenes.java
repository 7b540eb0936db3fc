// Usage: Scenes SCENE SECONDS [LIBRARY]. It prints a line once the scene is set.
import java.io.DataInputStream;
import java.io.InputStream;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.nio.ByteBuffer;
import java.nio.channels.Pipe;
import java.security.MessageDigest;
import java.util.Random;
import java.util.concurrent.locks.LockSupport;
import java.util.function.LongUnaryOperator;

public class Scenes {
    static volatile long sink;
    static final Object HELD = new Object(), SIGNAL = new Object();

    interface Action {
        void run() throws Throwable;
    }

    static void repeat(double seconds, Action action) throws Throwable {
        for (long end = System.nanoTime() + (long) (seconds * 1e9); System.nanoTime() < end; )
            action.run();
    }

    static long spin(long x) {
        for (long i = 0; i < 20000; i++) x = (x ^ (x >>> 29)) * 0x2545f4914f6cdd1dL + 1;
        return x;
    }

    // Waits

    static void enterMonitor() {
        synchronized (HELD) {
            sink++;
        }
    }

    static void awaitSignal() throws Exception {
        synchronized (SIGNAL) {
            for (;;) SIGNAL.wait();
        }
    }

    static void park() {
        for (;;) LockSupport.park();
    }

    static void nap() throws Exception {
        for (;;) Thread.sleep(20);
    }

    static void readPipe() throws Exception {
        Pipe pipe = Pipe.open();
        pipe.source().read(ByteBuffer.allocate(1));
        pipe.sink().close();
    }

    static native void sleepNatively();

    static class Shape {
        int sides() {
            return 3;
        }
    }

    static class Square extends Shape {
        int sides() {
            return 4;
        }
    }

    // Compiled while Shape has no subclass, and so deoptimised, asleep, when Square is loaded.
    static long assume(Shape shape, long sleep) throws Exception {
        Thread.sleep(sleep); // assume's sleep
        return shape.sides();
    }

    static void outliveAssumption() throws Exception {
        for (int i = 0; i < 30000; i++) sink += assume(new Shape(), 0);
        assume(new Shape(), Long.MAX_VALUE);
    }

    static Thread start(String name, Action action) {
        Thread thread = new Thread(() -> {
            try {
                action.run();
            } catch (Throwable failure) {
                throw new AssertionError(failure);
            }
        }, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    static void waits(double seconds) throws Exception {
        synchronized (HELD) {
            start("blocked at a monitor", Scenes::enterMonitor);
            start("waiting for a signal", Scenes::awaitSignal);
            start("parked \u00e0 l'\u00e9cart \u2603", Scenes::park);
            start("napping over and over", Scenes::nap);
            start("reading from a pipe", Scenes::readPipe);
            start("asleep in native code", Scenes::sleepNatively);
            Thread outdated = start("asleep in outdated code", Scenes::outliveAssumption);
            for (int still = 0; still < 10; Thread.sleep(10))
                still = outdated.getState() == Thread.State.TIMED_WAITING ? still + 1 : 0;
            Class.forName("Scenes$Square");
            System.out.println("ready");
            Thread.sleep((long) (seconds * 1000));
        }
    }

    // Java to C and back

    static native long crossOver(long x);

    static long comeBack(long x) {
        return spin(x);
    }

    // What the JVM does in stubs of its own

    static final byte[] FROM = new byte[1 << 16], TO = new byte[1 << 16];
    static final LongUnaryOperator[] OPERATORS = {x -> x + 1, x -> x * 3, x -> x ^ 5, x -> x - 7};
    static final RuntimeException FAILURE = new RuntimeException();

    static void copy() {
        for (int i = 0; i < 100; i++) System.arraycopy(FROM, i, TO, 0, FROM.length - i);
    }

    // Any more, and the interpreter would leave hardly a sample for the others.
    static void hash() throws Exception {
        sink += MessageDigest.getInstance("SHA-256").digest(new byte[2048])[0];
    }

    static void dispatch() {
        long x = 0;
        for (int i = 0; i < 20000; i++) x = OPERATORS[i & 3].applyAsLong(x);
        sink = x;
    }

    static void fail(int depth) {
        if (depth == 0) throw FAILURE;
        fail(depth - 1);
    }

    static void recover() {
        for (int i = 0; i < 50; i++) {
            try {
                fail(4);
            } catch (RuntimeException expected) {
                sink++;
            }
        }
    }

    static void trigonometry() {
        double sum = 0;
        for (int i = 0; i < 3000; i++) sum += Math.sin(sum + i) + Math.log(i + 1);
        sink = (long) sum;
    }

    static synchronized void allocate() {
        for (int i = 0; i < 20; i++) sink += new long[i + 4][256].length;
    }

    static void mixture(MethodHandle handle) throws Throwable {
        copy();
        hash();
        dispatch();
        recover();
        trigonometry();
        allocate();
        sink = (long) handle.invokeExact(sink);
    }

    // Classes and code that are thrown away, for the next ones to take their addresses

    public static class Fore implements LongUnaryOperator {
        public long applyAsLong(long x) {
            for (long i = 0; i < 2000; i++) x = x * 31 + i;
            return x;
        }
    }

    public static class Back implements LongUnaryOperator {
        public long applyAsLong(long x) {
            for (long i = 0; i < 2000; i++) x = x * 37 + i;
            return x;
        }
    }

    static class Loader extends ClassLoader {
        LongUnaryOperator load(String name) throws Exception {
            try (InputStream file = Scenes.class.getResourceAsStream(name + ".class")) {
                byte[] bytes = new byte[file.available()];
                new DataInputStream(file).readFully(bytes);
                Class<?> copy = defineClass(name, bytes, 0, bytes.length);
                return (LongUnaryOperator) copy.getConstructor().newInstance();
            }
        }
    }

    static void viaFore() throws Throwable {
        LongUnaryOperator operator = new Loader().load("Scenes$Fore");
        repeat(0.06, () -> sink = operator.applyAsLong(sink));
    }

    static void viaBack() throws Throwable {
        LongUnaryOperator operator = new Loader().load("Scenes$Back");
        repeat(0.06, () -> sink = operator.applyAsLong(sink));
    }

    static void recycle(Random random) throws Throwable {
        if (random.nextBoolean()) viaFore();
        else viaBack();
        for (int i = 0; i < 3; i++) System.gc();
    }

    public static void main(String[] arguments) throws Throwable {
        String scene = arguments[0];
        double seconds = Double.parseDouble(arguments[1]);
        if (arguments.length > 2) System.load(arguments[2]);
        MethodType type = MethodType.methodType(long.class, long.class);
        MethodHandle handle = MethodHandles.lookup().findStatic(Scenes.class, "spin", type);
        Random random = new Random(1);
        if (scene.equals("waits")) waits(seconds);
        if (scene.equals("jni")) repeat(seconds, () -> sink = crossOver(sink));
        if (scene.equals("mixture")) repeat(seconds, () -> mixture(handle));
        if (scene.equals("recycle")) repeat(seconds, () -> recycle(random));
    }
}
