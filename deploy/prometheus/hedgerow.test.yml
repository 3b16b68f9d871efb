# For `promtool test rules`. Each alert has a case that fires, and a near miss that must not.
rule_files: [hedgerow.rules.yml]
tests:
  - name: stalled, down and unready workers
    interval: 1m
    input_series:
      - {series: 'up{job="hedgerow", instance="down"}', values: 1 0x20}
      - {series: 'up{job="hedgerow", instance="restarted"}', values: 1 1 0 1x20}
      - {series: 'up{job="other", instance="stranger"}', values: 0x20}
      - {series: 'hedgerow_healthy{job="hedgerow", instance="stuck"}', values: 1 0x20}
      - {series: 'hedgerow_ready{job="hedgerow", instance="stuck"}', values: 1 0x20}
      - {series: 'hedgerow_healthy{job="hedgerow", instance="waiting"}', values: 1x20}
      - {series: 'hedgerow_ready{job="hedgerow", instance="waiting"}', values: 0x20}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="HedgerowWorkerStalled", instance="down"}', value: 1}
          - {labels: '{alertname="HedgerowWorkerStalled", instance="stuck"}', value: 1}
      - expr: count by (instance) (ALERTS{alertname="HedgerowWorkerNotReady", alertstate="firing"})
        eval_time: 12m
        exp_samples: [{labels: '{instance="waiting"}', value: 1}]

  - name: no worker at all
    interval: 1m
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: [{labels: '{alertname="HedgerowWorkerStalled"}', value: 1}]

  - name: lag, Redis, dead letters and drops
    interval: 1m
    input_series:
      - {series: 'up{job="hedgerow"}', values: 1x60}
      - {series: 'hedgerow_lag_records{job="growing"}', values: 0+5000x30}
      - {series: 'hedgerow_lag_records{job="draining"}', values: 900000-5000x30}
      - {series: 'hedgerow_lag_records{job="small"}', values: 0+10x30}
      - {series: 'hedgerow_redis_behind_seconds{job="away"}', values: 0+60x30}
      - {series: 'hedgerow_redis_behind_seconds{job="blip"}', values: 0x18 45 45 0x10}
      - {series: 'hedgerow_redis_losses_total{job="evicting"}', values: 0+1x30}
      - {series: 'hedgerow_redis_losses_total{job="flushed"}', values: 0x17 12x12}
      - {series: 'hedgerow_dead_letters_total{job="new", reason="malformed"}', values: 0x18 1x10}
      - {series: 'hedgerow_dead_letters_total{job="old", reason="malformed"}', values: 0 7x30}
      - {series: 'hedgerow_dropped_total{job="full", what="round"}', values: 0x18 1x10}
      - {series: 'hedgerow_dropped_total{job="fixed", what="round"}', values: 7x30}
      - {series: 'hedgerow_part_troubles_total{job="late", trouble="late_part"}', values: 0x18 1x10}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="HedgerowLagGrowing", job="growing"}', value: 1}
          - {labels: '{alertname="HedgerowRedisBehind", job="away"}', value: 1}
          - {labels: '{alertname="HedgerowRedisEvicts", job="evicting"}', value: 1}
          - {labels: '{alertname="HedgerowDeadLetters", job="new"}', value: 1}
          - {labels: '{alertname="HedgerowDropsAtLimit", job="full"}', value: 1}
          - {labels: '{alertname="HedgerowPartsUnused", job="late"}', value: 1}

  - name: a run is withheld, in a shown stream or a hidden one, and another is three minutes late
    interval: 1m
    input_series:
      - {series: 'hedgerow_expert_missing_rounds{job="a", stream="east", expert="gam"}', values: _ 24x9 stale}
      - {series: 'hedgerow_policy_expert_missing_rounds{job="a", policy="*", expert="gam"}', values: _ _ 24x8 stale}
      - {series: 'hedgerow_policy_expert_missing_rounds{job="a", policy="*", expert="hidden"}', values: _ 48x9 stale}
      - {series: 'hedgerow_expert_missing_rounds{job="a", stream="east", expert="slow"}', values: _ 24x2 stale}
    alert_rule_test:
      - {alertname: HedgerowForecastMissing, eval_time: 5m, exp_alerts: []}
      - {alertname: HedgerowForecastMissing, eval_time: 12m, exp_alerts: []}
    promql_expr_test:
      - expr: count by (expert) (ALERTS{alertname="HedgerowForecastMissing", alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{expert="gam"}', value: 1}, {labels: '{expert="hidden"}', value: 1}]

  - name: corrections that come too late
    interval: 1m
    input_series:
      - {series: 'hedgerow_late_corrections_total{job="late"}', values: 0x18 96x10}
      - {series: 'hedgerow_stale_outcomes_total{job="late"}', values: 0x30}
      - {series: 'hedgerow_late_corrections_total{job="ancient"}', values: 0x30}
      - {series: 'hedgerow_stale_outcomes_total{job="ancient"}', values: 0x18 1x10}
      - {series: 'hedgerow_late_corrections_total{job="fixed"}', values: 96x30}
      - {series: 'hedgerow_stale_outcomes_total{job="fixed"}', values: 0x30}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="HedgerowCorrectionsTooLate", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{job="late"}', value: 1}, {labels: '{job="ancient"}', value: 1}]

  - name: memory that is nearly full, that grows, and that is steady
    interval: 5m
    input_series:
      - {series: 'process_resident_memory_bytes{job="full"}', values: 8500x320}
      - {series: 'hedgerow_memory_limit_bytes{job="full"}', values: 10000x320}
      - {series: 'process_resident_memory_bytes{job="growing"}', values: 5000+3x320}
      - {series: 'hedgerow_memory_limit_bytes{job="growing"}', values: 10000x320}
      - {series: 'process_start_time_seconds{job="growing"}', values: 0x320}
      - {series: 'process_resident_memory_bytes{job="steady"}', values: 7000x320}
      - {series: 'hedgerow_memory_limit_bytes{job="steady"}', values: 10000x320}
      - {series: 'process_start_time_seconds{job="steady"}', values: 0x320}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="HedgerowMemoryFilling", alertstate="firing"})
        eval_time: 25h
        exp_samples: [{labels: '{job="full"}', value: 1}, {labels: '{job="growing"}', value: 1}]

  - name: an expert stops, is let go after a day, and stops in one more learner
    interval: 1m
    input_series:
      - {series: 'hedgerow_policy_expert_silent_learners{job="a", policy="*", expert="gam"}', values: 0x4 2x1500 3x10}
      - {series: 'hedgerow_policy_expert_silent_learners{job="a", policy="*", expert="ar"}', values: 0x1520}
    alert_rule_test:
      - {alertname: HedgerowExpertSilent, eval_time: 5m, exp_alerts: []}
      - alertname: HedgerowExpertSilent
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: a, policy: "*", expert: gam, severity: warning}
            exp_annotations:
              summary: The expert gam has gone silent in 2 learner(s).
              runbook: Check the job that runs that model. If it is retired, run `hedgerow exclude`, or wait a day. See docs/operator/runbook.md#an-expert-is-silent
      - {alertname: HedgerowExpertSilent, eval_time: 25h, exp_alerts: []}
    promql_expr_test:
      - expr: count by (expert) (ALERTS{alertname="HedgerowExpertSilent", alertstate="firing"})
        eval_time: 25h10m
        exp_samples: [{labels: '{expert="gam"}', value: 1}]

  - name: advice stops, by the deployment's own rhythm
    interval: 1m
    input_series:
      - {series: 'hedgerow_events_total{job="steady", kind="advice"}', values: 0+9x1700}
      - {series: 'hedgerow_events_total{job="stopped", kind="advice"}', values: 0+9x100 900x1600}
      - {series: 'hedgerow_events_total{job="stopped", kind="outcome"}', values: 0+9x1700}
      - {series: 'hedgerow_events_total{job="daily", kind="advice"}', values: 0x1 48x1439 96x300}
      - {series: 'hedgerow_events_total{job="daily-stopped", kind="advice"}', values: 0x1 48x1700}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="HedgerowNoAdvice", alertstate="firing"})
        eval_time: 2h5m
        exp_samples: [{labels: '{job="stopped"}', value: 1}]
      - expr: count by (job) (ALERTS{alertname="HedgerowNoAdvice", alertstate="firing", job!="stopped"})
        eval_time: 27h
        exp_samples: [{labels: '{job="daily-stopped"}', value: 1}]

  - name: outcomes, the average and the bound
    interval: 1m
    input_series:
      - {series: 'up{job="hedgerow"}', values: 1x200}
      - {series: 'hedgerow_streams_awaiting_outcome{policy="starved", longer_than="1d"}', values: 3x200}
      - {series: 'hedgerow_streams_awaiting_outcome{policy="daily", longer_than="1d"}', values: 0x100 3x40 0x60}
      - {series: 'hedgerow_streams_awaiting_outcome{policy="daily", longer_than="6h"}', values: 3x200}
      - {series: 'hedgerow_judged_learners{policy="poor"}', values: 100x200}
      - {series: 'hedgerow_judged_learners{policy="unlucky"}', values: 100x200}
      - {series: 'hedgerow_judged_learners{policy="young"}', values: 0x200}
      - {series: 'hedgerow_learners_by_loss_ratio{policy="poor", against="average", period="recent", above="1.1"}', values: 30x200}
      - {series: 'hedgerow_learners_by_loss_ratio{policy="unlucky", against="average", period="recent", above="1.1"}', values: 5x200}
      - {series: 'hedgerow_learners_by_loss_ratio{policy="young", against="average", period="recent", above="1.1"}', values: 0x200}
      - {series: 'hedgerow_learners_over_bound{policy="broken"}', values: 1x200}
      - {series: 'hedgerow_learners_over_bound{policy="poor"}', values: 0x200}
    promql_expr_test:
      - expr: count by (alertname, policy) (ALERTS{alertstate="firing"})
        eval_time: 2h10m
        exp_samples:
          - {labels: '{alertname="HedgerowOutcomesMissing", policy="starved"}', value: 1}
          - {labels: '{alertname="HedgerowWorseThanAverage", policy="poor"}', value: 1}
          - {labels: '{alertname="HedgerowRegretOverBound", policy="broken"}', value: 1}
