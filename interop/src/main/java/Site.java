import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import org.redisson.Redisson;
import org.redisson.RedissonMultiLock;
import org.redisson.RedissonRedLock;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;
import org.redisson.misc.RedisURI;

/** What one Java process would have: a client for a server or a cluster, or one for each node of a quorum. */
record Site(List<RedissonClient> nodes) {
    /**
     * @param topology standalone, replicated, quorum or cluster
     * @param servers comma-separated host:port, each with an optional =host:port to reach it by
     */
    static Site connect(String topology, String servers, Consumer<Config> tune) {
        Map<String, String> routes = new LinkedHashMap<>();
        for (String server : servers.split(",")) {
            String[] ends = server.split("=");
            routes.put(ends[0], "redis://" + ends[ends.length - 1]);
        }
        if (topology.equals("cluster")) {
            return new Site(List.of(client(tune.andThen(config -> config.useClusterServers()
                    .addNodeAddress(routes.values().toArray(String[]::new))
                    .setNatMapper(uri -> new RedisURI(routes.getOrDefault(uri.getHost() + ":" + uri.getPort(), uri.toString())))))));
        }
        return new Site(routes.values().stream()
                .map(url -> client(tune.andThen(config -> config.useSingleServer().setAddress(url))))
                .toList());
    }

    private static RedissonClient client(Consumer<Config> setUp) {
        Config config = new Config();
        setUp.accept(config);
        return Redisson.create(config);
    }

    RedissonClient client() {
        return nodes.get(0);
    }

    /** For a multi-lock, name is its members' names with commas between them. */
    @SuppressWarnings("deprecation") // RedissonRedLock
    RLock lock(String kind, String name) {
        return switch (kind) {
            case "lock" -> client().getLock(name);
            case "fenced" -> client().getFencedLock(name);
            case "fair" -> client().getFairLock(name);
            case "spin" -> client().getSpinLock(name);
            case "read" -> client().getReadWriteLock(name).readLock();
            case "write" -> client().getReadWriteLock(name).writeLock();
            case "red" -> new RedissonRedLock(nodes.stream().map(node -> node.getLock(name)).toArray(RLock[]::new));
            case "multi" -> new RedissonMultiLock(Arrays.stream(name.split(",")).map(client()::getLock).toArray(RLock[]::new));
            default -> throw new IllegalArgumentException("no such kind of lock: " + kind);
        };
    }

    void close() {
        nodes.forEach(node -> node.shutdown(0, 5, TimeUnit.SECONDS));
    }
}
