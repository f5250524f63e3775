# Prometheus rules for the metrics of `redlatch serve`. Fit the limits to your jobs.
groups:
  - name: redlatch
    rules:
      - alert: RedlatchLockStuck
        expr: redlatch_lock_age_seconds > 30 * 60
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Lock {{ $labels.name }} has been held for over half an hour"
      - alert: RedlatchLongQueue
        expr: redlatch_lock_waiters >= 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} are waiting for lock {{ $labels.name }}"
      - alert: RedlatchLongGracePeriod
        expr: redlatch_grace_seconds > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Redis has restarted and grants no locks yet"
      # Those above are silent during an outage.
      - alert: RedlatchCannotReadRedis
        expr: redlatch_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The locks cannot be read"
      # All those above are silent while serve is down. The first half finds one that is down among
      # several, whatever its job is called. The second finds that there is none at all.
      - alert: RedlatchServeDown
        expr: (up == 0 and on (job, instance) last_over_time(redlatch_up[1d])) or on () absent(redlatch_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "redlatch serve gives no metrics, so no other alert about locks can fire"
