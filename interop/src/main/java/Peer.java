import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import org.redisson.api.RBucket;
import org.redisson.api.RCountDownLatch;
import org.redisson.api.RFencedLock;
import org.redisson.api.RLock;
import org.redisson.client.codec.LongCodec;

/**
 * Makes the Redisson calls that the Go tests ask for.
 *
 * <p>Its arguments are a topology and servers as for {@link Site#connect}, and the watchdog's lease in
 * milliseconds. A request is the line "THREAD CALL KIND NAME [NUMBER]". Redisson's locks belong to
 * threads, so each THREAD gets one of its own. The answer is "THREAD ok VALUE" or "THREAD error TEXT".
 */
public final class Peer {
    private final Site site;

    private Peer(Site site) {
        this.site = site;
    }

    public static void main(String[] args) {
        try (BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))) {
            Peer peer = new Peer(Site.connect(args[0], args[1], config -> config.setLockWatchdogTimeout(Long.parseLong(args[2]))));
            Map<String, ExecutorService> threads = new HashMap<>();
            for (String line; (line = in.readLine()) != null; ) {
                String[] words = line.split(" ");
                threads.computeIfAbsent(words[0], id -> Executors.newSingleThreadExecutor()).execute(() -> peer.answer(words));
            }
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    private void answer(String[] words) {
        String answer;
        try {
            long number = words.length > 4 ? Long.parseLong(words[4]) : 0;
            answer = "ok " + (words[2].equals("latch")
                    ? call(words[1], site.client().getCountDownLatch(words[3]), number)
                    : call(words[1], site.lock(words[2], words[3]), words[3], number));
        } catch (InterruptedException | RuntimeException e) {
            answer = "error " + e.toString().replace('\n', ' ');
        }
        System.out.println(words[0] + " " + answer);
    }

    private Object call(String call, RLock lock, String name, long number) throws InterruptedException {
        return switch (call) {
            case "lock" -> done(lock::lock);
            case "lockFor" -> done(() -> lock.lock(number, TimeUnit.MILLISECONDS));
            case "tryLock" -> lock.tryLock();
            case "unlock" -> done(lock::unlock);
            case "isLocked" -> lock.isLocked();
            case "isHeldByCurrentThread" -> lock.isHeldByCurrentThread();
            case "forceUnlock" -> lock.forceUnlock();
            case "lockAndGetToken" -> ((RFencedLock) lock).lockAndGetToken();
            case "getToken" -> ((RFencedLock) lock).getToken();
            case "increment" -> increment(lock, name);
            default -> throw new IllegalArgumentException("no such call on a lock: " + call);
        };
    }

    private Object call(String call, RCountDownLatch latch, long number) throws InterruptedException {
        return switch (call) {
            case "trySetCount" -> latch.trySetCount(number);
            case "countDown" -> done(latch::countDown);
            case "getCount" -> latch.getCount();
            case "await" -> done(latch::await);
            default -> throw new IllegalArgumentException("no such call on a latch: " + call);
        };
    }

    /** Adds one to the key counter:NAME in two steps, so that only the lock keeps it exact. */
    private long increment(RLock lock, String name) {
        RBucket<Long> counter = site.client().getBucket("counter:" + name, LongCodec.INSTANCE);
        lock.lock();
        try {
            long next = counter.get() + 1;
            counter.set(next);
            return next;
        } finally {
            lock.unlock();
        }
    }

    private interface Action {
        void run() throws InterruptedException;
    }

    private static String done(Action action) throws InterruptedException {
        action.run();
        return "done";
    }
}
