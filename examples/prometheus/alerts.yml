# Example alerts for lipserve's feeds. Scrape /metrics with a key of the team whose feeds you want to watch.
groups:
  - name: lipserve-feeds
    rules:
      - alert: LimitBroken
        expr: lipserve_feed_verdicts{verdict="outside"} > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $value }} node(s) or branch(es) of {{ $labels.feed }} are predicted outside their limits."

      - alert: LimitUndecided
        expr: lipserve_feed_verdicts{verdict="undecided"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} node(s) or branch(es) of {{ $labels.feed }} are not proven within their limits."

      # The verdicts of a feed that gets no polls, gets only old ones, or cannot answer, say nothing about the present.
      - alert: FeedStale
        expr: time() - lipserve_feed_advanced_timestamp_seconds > 900
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.feed }} has had no newer poll for 15 minutes."

      - alert: FeedHasNoPrediction
        expr: lipserve_feed_has_prediction == 0 or lipserve_feed_up == 0
        for: 15m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.feed }} gives no prediction. `lipserve feed show` says why."

      - alert: ServiceDown
        expr: up{job="lipserve"} == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "lipserve does not answer, so no other alert of its feeds can fire."

      - alert: SensorsNeedRepair
        expr: lipserve_feed_silent_sensors + lipserve_feed_stuck_sensors > 0
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} sensor(s) of {{ $labels.feed }} are silent or stuck."

      - alert: InputUnfamiliar
        expr: lipserve_feed_unfamiliar == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The readings of {{ $labels.feed }} are unlike its model's training data."

      # The band hides a drift from the coverage by widening, so watch both.
      - alert: ModelDrifting
        expr: lipserve_feed_band_scale > 2 or lipserve_feed_coverage < lipserve_feed_nominal_coverage - 0.05
        for: 6h
        labels: {severity: ticket}
        annotations:
          summary: "The model of {{ $labels.feed }} errs more than it did in training. Train it again from the feed."
