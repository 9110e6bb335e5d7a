# Run with: promtool test rules alerts-test.yml
rule_files: [alerts.yml]
tests:
  - interval: 5m
    input_series:
      - {series: 'lipserve_feed_verdicts{feed="a7",verdict="outside"}', values: "0 2 0x10"}
      - {series: 'lipserve_feed_advanced_timestamp_seconds{feed="a7"}', values: "0 300 600x10"}
    alert_rule_test:
      - eval_time: 5m
        alertname: LimitBroken
        exp_alerts:
          - exp_labels: {feed: a7, verdict: outside, severity: page}
            exp_annotations: {summary: "2 node(s) or branch(es) of a7 are predicted outside their limits."}
      - {eval_time: 10m, alertname: LimitBroken, exp_alerts: []}
      - {eval_time: 20m, alertname: FeedStale, exp_alerts: []}
      - eval_time: 30m
        alertname: FeedStale
        exp_alerts:
          - exp_labels: {feed: a7, severity: page}
            exp_annotations: {summary: "a7 has had no newer poll for 15 minutes."}
