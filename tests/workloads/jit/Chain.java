/** A known chain of compiled methods. Says "ready" once warm, and then runs until its stdin closes. */
public final class Chain {
    private static volatile boolean running = true;
    private static long sum;

    private Chain() {}

    private static long workSpin(long seed) {
        long value = seed;
        for (int i = 0; i < 200; i++) {
            value = value * 31 + (value >> 7);
        }
        return value;
    }

    private static long workInner(long seed) {
        return workSpin(seed) + 1;
    }

    private static long workOuter(long seed) {
        return workInner(seed) + 1;
    }

    private static void workRound() {
        for (int i = 0; i < 1000; i++) {
            sum += workOuter(i);
        }
    }

    private static void awaitEnd() {
        try {
            System.in.readAllBytes();
        } catch (java.io.IOException error) {
            throw new java.io.UncheckedIOException(error);
        }
        running = false;
    }

    public static void main(String[] arguments) {
        for (int i = 0; i < 100; i++) {
            workRound();
        }
        new Thread(Chain::awaitEnd).start();
        System.out.println("ready");
        while (running) {
            workRound();
        }
    }
}
