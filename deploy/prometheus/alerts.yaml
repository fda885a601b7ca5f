# For a scrape job named scoregate, of the consoles alone: see docs/metrics.md.
groups:
  - name: scoregate
    rules:
      - alert: ScoregateDown
        expr: absent(up{job="scoregate"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No console can be scraped, so no other alert here can fire. Traffic may still flow.
      - alert: ScoregateNoProxy
        expr: >-
          scoregate_processes{role="proxy"} == 0
          unless on (job, instance) (scoregate_queue_stale == 1 or scoregate_store_away == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No proxy is running.
      - alert: ScoregateNoWorker
        expr: >-
          scoregate_processes{role="worker"} == 0
          unless on (job, instance) (scoregate_queue_stale == 1 or scoregate_store_away == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No worker is running. Slow scorers give no verdicts, and rules with wait follow on_error.
      - alert: ScoregateRedisAway
        expr: scoregate_redis_away == 1 or scoregate_queue_stale == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The bus cannot be reached. Messages are spooled, and no jobs run.
      - alert: ScoregateStoreAway
        expr: scoregate_store_away == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A console cannot use its event store. Events wait on the bus, up to its limits.
      - alert: ScoregateConsolesSplit
        expr: scoregate_consoles_split == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Consoles on one bus have different stores, so each gets only some of the events.
      - alert: ScoregateHashKeyMismatch
        expr: scoregate_hash_key_mismatch == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Proxies have different hash keys, so they share no lockouts or conversations.
      - alert: ScoregateDamagedFile
        expr: scoregate_damaged_files > 0
        labels: {severity: warning}
        annotations:
          summary: A damaged file was set aside in a data folder. Check the disk, and salvage the file.
      - alert: ScoregateDroppingMessages
        expr: increase(scoregate_dropped_messages_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Events or jobs are being lost. The log says why.
      - alert: ScoregateQueueBehind
        expr: scoregate_queue_age_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The oldest message in {{ $labels.queue }} has waited over five minutes.
      - alert: ScoregateDeadLetters
        expr: scoregate_dead_letters > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Messages were set aside. See scoregate dead list.
      - alert: ScoregatePolicyBroken
        expr: scoregate_policy_reload_failed == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The policy file is broken. The last good one is in force, and a restart would fail.
      - alert: ScoregatePoliciesDiffer
        expr: count by (job, instance) (scoregate_policy_info) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Processes are running different policies.
      - alert: ScoregateValueGotOut
        expr: sum by (app) (increase(scoregate_escaped_exchanges_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A flagged value got out in {{ $labels.app }}. Rules that only log, and shadow rules, count too.
      - alert: ScoregateUnscanned
        expr: >-
          sum by (app) (rate(scoregate_unscanned_total[10m]))
          / sum by (app) (rate(scoregate_exchanges_total[10m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the exchanges of {{ $labels.app }} cannot be read in full.
      - alert: ScoregateScorerFailing
        expr: sum by (scorer) (rate(scoregate_scorer_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The scorer {{ $labels.scorer }} keeps failing.
      - alert: ScoregateSlow
        expr: >-
          histogram_quantile(0.99, sum by (le) (rate(scoregate_inspection_seconds_bucket[10m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The engine works for over half a second on the slowest 1% of exchanges.
      - alert: ScoregateAlertsFailing
        expr: increase(scoregate_alerts_failed_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Scoregate's own alerts are not reaching {{ $labels.destination }}.
