rule_files: [../../../docs/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'redlatch_lock_age_seconds{name="stuck"}', values: 0+60x40}
      - {series: 'redlatch_lock_waiters{name="busy"}', values: 12x40}
      - {series: 'redlatch_lock_waiters{name="burst"}', values: 1x8 50 1x30}
      - {series: redlatch_up, values: 1x30 0x10}
      - {series: redlatch_grace_seconds, values: 0x4 25 0x4 600-60x9 0x20}
    alert_rule_test:
      - {eval_time: 29m, alertname: RedlatchLockStuck}
      - eval_time: 33m
        alertname: RedlatchLockStuck
        exp_alerts:
          - exp_labels: {severity: warning, name: stuck}
            exp_annotations: {summary: Lock stuck has been held for over half an hour}
      - eval_time: 9m
        alertname: RedlatchLongQueue
        exp_alerts:
          - exp_labels: {severity: warning, name: busy}
            exp_annotations: {summary: 12 are waiting for lock busy}
      - {eval_time: 8m, alertname: RedlatchLongGracePeriod}
      - eval_time: 15m
        alertname: RedlatchLongGracePeriod
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: Redis has restarted and grants no locks yet}
      - {eval_time: 29m, alertname: RedlatchCannotReadRedis}
      - eval_time: 35m
        alertname: RedlatchCannotReadRedis
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: The locks cannot be read}
      - {eval_time: 35m, alertname: RedlatchServeDown}

  # Prometheus marks a target's series stale when a scrape fails.
  - name: one serve of two goes down, and so does something else
    interval: 1m
    input_series:
      - {series: 'up{job="locks", instance="a"}', values: 1x9 0x60}
      - {series: 'redlatch_up{job="locks", instance="a"}', values: 1x9 stale}
      - {series: 'up{job="locks", instance="b"}', values: 1x70}
      - {series: 'redlatch_up{job="locks", instance="b"}', values: 1x70}
      - {series: 'up{job="other", instance="c"}', values: 0x70}
    alert_rule_test:
      - {eval_time: 11m, alertname: RedlatchServeDown}
      - eval_time: 60m
        alertname: RedlatchServeDown
        exp_alerts: &a
          - exp_labels: {severity: critical, job: locks, instance: a}
            exp_annotations: &down {summary: "redlatch serve gives no metrics, so no other alert about locks can fire"}
  - name: the only serve goes down
    interval: 1m
    input_series:
      - {series: 'up{job="locks", instance="a"}', values: 1x9 0x10}
      - {series: 'redlatch_up{job="locks", instance="a"}', values: 1x9 stale}
    alert_rule_test:
      - {eval_time: 13m, alertname: RedlatchServeDown, exp_alerts: *a}
  - name: no serve is being scraped
    interval: 1m
    input_series:
      - {series: 'up{job="other", instance="c"}', values: 1x10}
    alert_rule_test:
      - eval_time: 3m
        alertname: RedlatchServeDown
        exp_alerts:
          - {exp_labels: {severity: critical}, exp_annotations: *down}
