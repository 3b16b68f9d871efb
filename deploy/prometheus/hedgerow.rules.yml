# Alerts for Hedgerow. A deployment is told from others by its `namespace` and `job` labels.
groups:
  - name: hedgerow
    rules:
      - alert: HedgerowWorkerStalled
        expr: hedgerow_healthy == 0 or up{job=~".*hedgerow.*"} == 0 or absent(up{job=~".*hedgerow.*"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A worker is down, or its loop has stopped.
          runbook: Read the last lines of its log, then restart it. Nothing is lost, and others take its partitions. See docs/operator/runbook.md#a-worker-is-down

      - alert: HedgerowWorkerNotReady
        expr: hedgerow_ready == 0 and hedgerow_healthy == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A worker cannot reach Kafka, or cannot finish restoring.
          runbook: Run `hedgerow doctor` with the worker's settings. See docs/operator/runbook.md#a-worker-is-not-ready

      - alert: HedgerowLagGrowing
        expr: |
          sum by (namespace, job) (hedgerow_lag_records) > 10000
          and sum by (namespace, job) (deriv(hedgerow_lag_records[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The workers are falling behind their input.
          runbook: Add workers, up to one for each partition. If their CPU is idle, look at hedgerow_commit_seconds. See docs/operator/runbook.md#the-lag-grows

      - alert: HedgerowDeadLetters
        expr: sum by (namespace, job, reason) (increase(hedgerow_dead_letters_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Events are being refused as {{ $labels.reason }}."
          runbook: Each record in the dead-letter topic has a `message` header that says what its producer must fix. See docs/operator/runbook.md#events-are-rejected

      - alert: HedgerowDropsAtLimit
        expr: sum by (namespace, job, what) (increase(hedgerow_dropped_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A stream has reached a limit, and is dropping {{ $labels.what }}s."
          runbook: The worker's log names the streams and what to fix, and so does `hedgerow status`. For rounds, raise the policy's `open_rounds`. See docs/operator/runbook.md#a-stream-drops-data-at-a-limit

      - alert: HedgerowCorrectionsTooLate
        expr: |
          sum by (namespace, job) (increase(hedgerow_late_corrections_total[1h]) + increase(hedgerow_stale_outcomes_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: Readings are arriving for targets that are no longer kept, and are not learned.
          runbook: The worker's log and `hedgerow status` name the streams, and the `keep` that would have covered them. See docs/operator/runbook.md#corrections-come-too-late

      # A worker grows for weeks, until its streams keep all that they may. Its first hours say nothing of that trend.
      - alert: HedgerowMemoryFilling
        expr: |
          process_resident_memory_bytes > 0.8 * hedgerow_memory_limit_bytes
          or (
            predict_linear(process_resident_memory_bytes[1d], 7 * 86400) > hedgerow_memory_limit_bytes
            and process_resident_memory_bytes > 0.5 * hedgerow_memory_limit_bytes
            and time() - process_start_time_seconds > 86400
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A worker has used 80% of its memory, or will have used all of it within a week.
          runbook: Run `hedgerow doctor` for the full size. Then add memory or workers, or lower `keep`. See docs/operator/runbook.md#memory-fills-up

      - alert: HedgerowPartsUnused
        expr: sum by (namespace, job, trouble) (increase(hedgerow_part_troubles_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A total or a period could not use its parts: {{ $labels.trouble }}."
          runbook: The worker's log names the derived streams, and `hedgerow streams` their missing parts. See docs/operator/runbook.md#a-total-lacks-its-parts

      - alert: HedgerowRedisBehind
        expr: hedgerow_redis_behind_seconds > 30
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Redis lacks recent state, so look-ups are refused and a restore will be slower.
          runbook: Check that Redis is up and has memory to spare. Predictions go on, and the workers will refill it. See docs/operator/runbook.md#look-ups-are-stale-or-fail

      # A flush or a failover loses each copy once. A Redis that evicts loses one again after every refill.
      - alert: HedgerowRedisEvicts
        expr: increase(hedgerow_redis_losses_total[3m]) > 0
        for: 6m
        labels: {severity: warning}
        annotations:
          summary: Redis keeps losing the state, so look-ups fail.
          runbook: Raise Redis's maxmemory, and set maxmemory-policy to noeviction. See docs/operator/runbook.md#look-ups-are-stale-or-fail

      # It needs no outcome, so it fires while there is still time to act. The first sum also covers the streams that
      # have no series of their own, and the second is the fresher.
      - alert: HedgerowForecastMissing
        expr: |
          sum by (namespace, job, expert) (hedgerow_policy_expert_missing_rounds) > 0
          or sum by (namespace, job, expert) (hedgerow_expert_missing_rounds) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The expert {{ or $labels.expert "(one of many)" }} is missing from {{ $value }} open round(s).'
          runbook: "`hedgerow streams` names the streams. Run that model again before the gate. See docs/operator/runbook.md#a-forecast-is-missing"

      - record: job:hedgerow_silent_learners:sum
        expr: sum by (namespace, job, policy, expert) (hedgerow_policy_expert_silent_learners)

      # Experts may leave, so one that has been as silent for a day is taken to have left.
      - alert: HedgerowExpertSilent
        expr: |
          job:hedgerow_silent_learners:sum > 0
          unless job:hedgerow_silent_learners:sum <= max_over_time(job:hedgerow_silent_learners:sum[1h] offset 1d)
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: 'The expert {{ or $labels.expert "(one of many)" }} has gone silent in {{ $value }} learner(s).'
          runbook: Check the job that runs that model. If it is retired, run `hedgerow exclude`, or wait a day. See docs/operator/runbook.md#an-expert-is-silent

      - record: job:hedgerow_has_advice:5m
        expr: sum by (namespace, job) (increase(hedgerow_events_total{kind="advice"}[5m])) > bool 0

      # A short pause is news only where advice is frequent. A daily batch has 26 hours.
      - alert: HedgerowNoAdvice
        expr: |
          job:hedgerow_has_advice:5m == 0 and (
            avg_over_time(job:hedgerow_has_advice:5m[7d]) > 0.25 or max_over_time(job:hedgerow_has_advice:5m[26h]) == 0
          )
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: No advice is arriving from any expert.
          runbook: Check the producers and the name of the topic that they write to, then run `hedgerow doctor`. See docs/operator/runbook.md#no-forecasts-arrive

      - alert: HedgerowOutcomesMissing
        expr: sum by (namespace, job, policy) (hedgerow_streams_awaiting_outcome{longer_than="1d"}) > 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} stream(s) have waited over a day for an outcome, and are not learning."
          runbook: hedgerow_outcome_wait_seconds names them. If hedgerow_unmatched_outcomes_total grows too, compare the outcomes' streams and targets with the advice's. See docs/operator/runbook.md#readings-are-missing

      - alert: HedgerowWorseThanAverage
        expr: |
          sum by (namespace, job, policy) (hedgerow_learners_by_loss_ratio{against="average", period="recent", above="1.1"})
          / sum by (namespace, job, policy) (hedgerow_judged_learners) > 0.1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of a policy's learners lose over 10% more than the plain average lately."
          runbook: Look for false outcomes in the worst streams, then compare rules on their history with `hedgerow backtest`. See docs/operator/runbook.md#predictions-have-got-worse

      - alert: HedgerowRegretOverBound
        expr: sum by (namespace, job, policy) (hedgerow_learners_over_bound) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The regret of {{ $value }} learner(s) exceeds the bound that a theorem promises."
          runbook: This is a fault in Hedgerow. Find the stream with `hedgerow_regret > hedgerow_regret_bound`, and report its `hedgerow inspect --json`. See docs/operator/runbook.md#regret-is-over-its-bound
