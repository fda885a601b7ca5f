# promtool test rules deploy/prometheus/alerts_test.yaml
# All is well for half an hour, and then everything goes wrong.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="scoregate"}', values: 1x30 0x60}
      - {series: 'scoregate_processes{role="proxy"}', values: 2x30 0x60}
      - {series: 'scoregate_processes{role="worker"}', values: 2x30 0x60}
      - {series: 'scoregate_redis_away', values: 0x30 1x60}
      - {series: 'scoregate_store_away{instance="b"}', values: 0x30 1x60}
      - {series: 'scoregate_consoles_split', values: 0x30 1x60}
      - {series: 'scoregate_hash_key_mismatch', values: 0x30 1x60}
      - {series: 'scoregate_damaged_files', values: 0x30 1x60}
      - {series: 'scoregate_queue_stale', values: 0x90}
      - {series: 'scoregate_dropped_messages_total', values: 0x30 1+1x60}
      - {series: 'scoregate_queue_age_seconds{queue="events"}', values: 1x30 60+60x60}
      - {series: 'scoregate_dead_letters', values: 0x30 1x60}
      - {series: 'scoregate_policy_reload_failed', values: 0x30 1x60}
      - {series: 'scoregate_policy_info{hash="a"}', values: 1x90}
      - {series: 'scoregate_policy_info{hash="b"}', values: _x30 1x60}
      - {series: 'scoregate_exchanges_total{app="shop"}', values: 0+100x90}
      - {series: 'scoregate_escaped_exchanges_total{app="shop"}', values: 0x30 1+1x60}
      - {series: 'scoregate_unscanned_total{app="shop"}', values: 0+1x30 50+20x60}
      - {series: 'scoregate_scorer_errors_total{scorer="harm"}', values: 0x10 1x20 2+1x60}
      - {series: 'scoregate_inspection_seconds_bucket{le="0.5"}', values: 0+100x30 3050+50x60}
      - {series: 'scoregate_inspection_seconds_bucket{le="1"}', values: 0+100x90}
      - {series: 'scoregate_inspection_seconds_bucket{le="+Inf"}', values: 0+100x90}
      - {series: 'scoregate_alerts_failed_total{destination="slack"}', values: 0x30 1+1x60}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 29m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples:
          - {labels: '{alertname="ScoregateDown"}', value: 1}
          - {labels: '{alertname="ScoregateNoProxy"}', value: 1}
          - {labels: '{alertname="ScoregateNoWorker"}', value: 1}
          - {labels: '{alertname="ScoregateRedisAway"}', value: 1}
          - {labels: '{alertname="ScoregateStoreAway"}', value: 1}
          - {labels: '{alertname="ScoregateConsolesSplit"}', value: 1}
          - {labels: '{alertname="ScoregateHashKeyMismatch"}', value: 1}
          - {labels: '{alertname="ScoregateDamagedFile"}', value: 1}
          - {labels: '{alertname="ScoregateDroppingMessages"}', value: 1}
          - {labels: '{alertname="ScoregateQueueBehind"}', value: 1}
          - {labels: '{alertname="ScoregateDeadLetters"}', value: 1}
          - {labels: '{alertname="ScoregatePolicyBroken"}', value: 1}
          - {labels: '{alertname="ScoregatePoliciesDiffer"}', value: 1}
          - {labels: '{alertname="ScoregateValueGotOut"}', value: 1}
          - {labels: '{alertname="ScoregateUnscanned"}', value: 1}
          - {labels: '{alertname="ScoregateScorerFailing"}', value: 1}
          - {labels: '{alertname="ScoregateSlow"}', value: 1}
          - {labels: '{alertname="ScoregateAlertsFailing"}', value: 1}
