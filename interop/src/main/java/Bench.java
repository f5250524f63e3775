import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.IntStream;
import org.redisson.api.RLock;
import org.redisson.api.RPermitExpirableSemaphore;
import org.redisson.api.RSemaphore;
import org.redisson.config.Config;

/**
 * Runs the benchmark's jobs on Redisson, by the rules of bench/run.go and with a thread for a goroutine.
 *
 * <p>bench/protocol.go describes the lines that it reads and writes.
 */
public final class Bench {
    private record Job(boolean tuned, String topology, String servers, String kind, int clients, int threads,
            int names, String name, int writeEvery, int permits, long section, long warmUp, long duration, long grace) {
        static Job parse(String line) {
            String[] f = line.split(" ");
            return new Job(f[0].equals("tuned"), f[1], f[2], f[3], Integer.parseInt(f[4]), Integer.parseInt(f[5]),
                    Integer.parseInt(f[6]), f[7], Integer.parseInt(f[8]), Integer.parseInt(f[9]),
                    Long.parseLong(f[10]), Long.parseLong(f[11]), Long.parseLong(f[12]), Long.parseLong(f[13]));
        }

        void tune(Config config) {
            if (tuned) {
                // Netty's default of 32 threads is far more than a small machine has cores.
                config.setNettyThreads(Runtime.getRuntime().availableProcessors()).setCheckLockSyncedSlaves(false);
            }
        }
    }

    /** Clients are slow to make, so they are kept from round to round. */
    private record Pool(String servers, int clients, List<Site> sites) {}

    private static final BufferedReader IN = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    private static final long WRITER = 1L << 32;

    private final Job job;
    private final AtomicLongArray rooms;
    private final long epoch = System.nanoTime();
    private final AtomicLong overlaps = new AtomicLong();
    private final AtomicReference<String> failure = new AtomicReference<>();
    private volatile long opened = Long.MAX_VALUE;
    private volatile long closed = Long.MAX_VALUE;
    private volatile boolean stopping;

    private Bench(Job job) {
        this.job = job;
        this.rooms = new AtomicLongArray(Math.max(job.names, job.clients * job.threads));
    }

    public static void main(String[] args) {
        Pool pool = null;
        try {
            for (String line; (line = IN.readLine()) != null; ) {
                Job job = Job.parse(line);
                if (pool == null || !pool.servers.equals(job.servers) || pool.clients != job.clients) {
                    if (pool != null) {
                        pool.sites.parallelStream().forEach(Site::close);
                    }
                    pool = new Pool(job.servers, job.clients, IntStream.range(0, job.clients).parallel()
                            .mapToObj(i -> Site.connect(job.topology, job.servers, job::tune)).toList());
                }
                new Bench(job).run(pool.sites);
            }
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    private void run(List<Site> sites) throws InterruptedException, IOException {
        int count = job.clients * job.threads;
        CountDownLatch ready = new CountDownLatch(count);
        ExecutorService threads = Executors.newFixedThreadPool(count);
        List<Worker> workers = new ArrayList<>();
        for (int i = 0; i < count; i++) {
            Worker worker = new Worker(sites.get(i % sites.size()), i);
            workers.add(worker);
            threads.execute(() -> worker.work(ready));
        }
        ready.await(job.grace, TimeUnit.NANOSECONDS);
        TimeUnit.NANOSECONDS.sleep(job.warmUp);

        announce("begin");
        opened = now();
        TimeUnit.NANOSECONDS.sleep(job.duration);
        closed = now();
        announce("end");
        stopping = true;

        // An interrupt can leave a lock behind with its watchdog, so waiters first get time to finish.
        threads.shutdown();
        if (!threads.awaitTermination(job.grace, TimeUnit.NANOSECONDS)) {
            threads.shutdownNow();
            if (!threads.awaitTermination(job.grace, TimeUnit.NANOSECONDS)) {
                failure.compareAndSet(null, "a call did not return");
            }
        }
        StringBuilder answer = new StringBuilder("elapsed " + (closed - opened) + "\n");
        workers.forEach(worker -> worker.report(answer));
        if (failure.get() != null) {
            answer.append("failure ").append(failure.get().replace('\n', ' ')).append('\n');
        }
        System.out.println(answer.append("overlaps ").append(overlaps.get()));
    }

    /** Returns once the benchmark has read the servers' counters. */
    private static void announce(String edge) throws IOException {
        System.out.println(edge);
        IN.readLine();
    }

    private long now() {
        return System.nanoTime() - epoch;
    }

    private final class Worker {
        private final Site site;
        private final int index;
        private final List<Long> waits = new ArrayList<>();
        private int cycles;

        Worker(Site site, int index) {
            this.site = site;
            this.index = index;
        }

        void work(CountDownLatch ready) {
            try {
                if (job.kind.equals("semaphore")) {
                    setPermits(job.name + ":0");
                    setPermits(job.name + ":" + index + ":first");
                }
                lock(job.name + ":" + index + ":first", false).run();
                ready.countDown();
                ready.await();
                for (int n = index; !stopping; n++) {
                    cycle(job.names > 0 ? pick() : index, job.kind.equals("readwrite") && n % job.writeEvery != 0);
                }
            } catch (InterruptedException | RuntimeException e) {
                if (!stopping) {
                    failure.compareAndSet(null, e.toString());
                }
            }
        }

        private int pick() {
            return Math.min((int) Math.pow(job.names + 1, ThreadLocalRandom.current().nextDouble()), job.names) - 1;
        }

        private void cycle(int room, boolean read) throws InterruptedException {
            long asked = now();
            Runnable unlock = null;
            try {
                unlock = lock(job.name + ":" + room, read);
            } finally {
                record(asked, now(), unlock != null);
            }
            try {
                visit(room, read ? 1 : job.kind.equals("semaphore") ? WRITER / job.permits : WRITER);
            } finally {
                unlock.run();
            }
        }

        /** The tuned semaphore is the one whose permits have no lease. */
        private void setPermits(String name) {
            if (job.tuned) {
                site.client().getSemaphore(name).trySetPermits(job.permits);
            } else {
                site.client().getPermitExpirableSemaphore(name).trySetPermits(job.permits);
            }
        }

        /** Returns what unlocks it. */
        private Runnable lock(String name, boolean read) throws InterruptedException {
            if (job.kind.equals("semaphore") && job.tuned) {
                RSemaphore semaphore = site.client().getSemaphore(name);
                semaphore.acquire();
                return semaphore::release;
            } else if (job.kind.equals("semaphore")) {
                RPermitExpirableSemaphore semaphore = site.client().getPermitExpirableSemaphore(name);
                String permit = semaphore.acquire(30, TimeUnit.SECONDS);
                return () -> semaphore.release(permit);
            }
            String kind = switch (job.kind) {
                case "readwrite" -> read ? "read" : "write";
                case "lease", "maxhold" -> "lock";
                default -> job.kind;
            };
            RLock lock = site.lock(job.topology.equals("quorum") ? "red" : kind, name);
            // A fixed lease spares it the watchdog, and -1 asks for that.
            lock.lockInterruptibly(job.tuned || job.kind.equals("lease") ? 30 : -1, TimeUnit.SECONDS);
            return lock::unlock;
        }

        private void visit(int room, long weight) throws InterruptedException {
            if (rooms.addAndGet(room, weight) > WRITER) {
                overlaps.incrementAndGet();
            }
            try {
                if (job.section >= 1_000_000) {
                    TimeUnit.NANOSECONDS.sleep(job.section);
                } else if (job.section > 0) {
                    for (long start = now(); now() - start < job.section; ) {
                        Thread.onSpinWait();
                    }
                }
            } finally {
                rooms.addAndGet(room, -weight);
            }
        }

        private synchronized void record(long asked, long answered, boolean granted) {
            long from = Math.max(asked, opened);
            long to = Math.min(answered, closed);
            if (to >= from) {
                waits.add(to - from);
                if (granted && answered == to) {
                    cycles++;
                }
            }
        }

        synchronized void report(StringBuilder answer) {
            answer.append("cycles ").append(cycles).append('\n');
            waits.forEach(wait -> answer.append("wait ").append(wait).append(" 1\n"));
        }
    }
}
