# For "promtool test rules". Each case lists all the alerts that fire, so it also shows the others quiet.
rule_files: [../../etc/prometheus/alerts.yml]
evaluation_interval: 1m
tests:
  - name: a sound deployment, with a busy hour and a scheduler that restarts
    interval: 1m
    input_series:
      - {series: 'up{job="billet", instance="a"}', values: 1x29 0 1x30}
      - {series: 'billet_health{instance="a", check="ledger"}', values: 1x29 stale 1x30}
      - {series: 'billet_health{instance="a", check="reports"}', values: 1x30 0 1x29}
      - {series: 'billet_hosts{kind="volume", state="down"}', values: 0x30 9 0x29}
      - {series: 'billet_rejected_hosts{kind="volume"}', values: 0x60}
      - {series: 'billet_free_capacity{kind="volume"}', values: 11x60}
      - {series: 'billet_promisable_capacity{kind="volume"}', values: 100x60}
      - {series: 'billet_fenced_free_capacity{kind="volume"}', values: 0x60}
      - {series: 'billet_fenced_capacity{kind="volume"}', values: 0x60}
      - {series: billet_thin_pool_written_ratio, values: 0.89x60}
      - {series: 'billet_hosts{kind="baremetal", state="maintenance"}', values: 3x60}
      - {series: 'billet_decision_seconds_count{outcome="placed"}', values: 0+9x60}
      - {series: 'billet_decision_seconds_count{outcome="refused"}', values: 0+1x60}
      - {series: 'billet_decision_seconds_bucket{le="1"}', values: 0+10x60}
      - {series: 'billet_decision_seconds_bucket{le="+Inf"}', values: 0+10x60}
      - {series: billet_lapses_total, values: 0x40 2x20}
      - {series: billet_notifications_dropped_total, values: 5x60}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        eval_time: 1h
        exp_samples: []

  - name: nothing to scrape
    interval: 1m
    input_series:
      - {series: 'up{job="billet", instance="a"}', values: 0x10}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="BilletNoScheduler"}', value: 1}
          - {labels: '{alertname="BilletSchedulerDown"}', value: 1}

  - name: one of two schedulers is cut off, and sees every host as down
    interval: 1m
    input_series:
      - {series: 'billet_health{instance="a", check="ledger"}', values: 1x10}
      - {series: 'billet_health{instance="b", check="broker"}', values: 0x10}
      - {series: 'billet_hosts{instance="a", kind="volume", state="down"}', values: 0x10}
      - {series: 'billet_hosts{instance="b", kind="volume", state="down"}', values: 9x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="BilletSchedulerUnhealthy"}', value: 1}

  - name: a fault that does not stop scheduling
    interval: 1m
    input_series:
      - {series: 'billet_health{instance="a", check="ledger"}', values: 1x20}
      - {series: 'billet_warnings{instance="a", check="any"}', values: 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="BilletSchedulerWarning"}', value: 1}

  - name: trouble in the fleet, which two schedulers report and each alert tells once
    interval: 1m
    input_series:
      - {series: 'billet_health{instance="a", check="ledger"}', values: 1x60}
      - {series: 'billet_hosts{instance="a", kind="volume", state="down"}', values: 2x60}
      - {series: 'billet_hosts{instance="b", kind="volume", state="down"}', values: 2x60}
      - {series: 'billet_rejected_hosts{instance="a", kind="volume"}', values: 1x60}
      - {series: 'billet_rejected_hosts{instance="b", kind="volume"}', values: 1x60}
      - {series: 'billet_free_capacity{instance="a", kind="volume"}', values: 9x60}
      - {series: 'billet_promisable_capacity{instance="a", kind="volume"}', values: 100x60}
      - {series: 'billet_fenced_free_capacity{instance="a", kind="volume"}', values: 0x60}
      - {series: 'billet_fenced_capacity{instance="a", kind="volume"}', values: 0x60}
      - {series: 'billet_hosts{instance="a", kind="baremetal", state="error"}', values: 1x60}
      - {series: 'billet_reservation_slots{instance="a", state="stranded"}', values: 1x60}
      - {series: 'billet_decision_seconds_count{outcome="placed"}', values: 0+5x60}
      - {series: 'billet_decision_seconds_count{outcome="refused"}', values: 0+5x60}
      - {series: 'billet_decision_seconds_bucket{le="1"}', values: 0+5x60}
      - {series: 'billet_decision_seconds_bucket{le="5"}', values: 0+10x60}
      - {series: 'billet_decision_seconds_bucket{le="+Inf"}', values: 0+10x60}
      - {series: billet_lapses_total, values: 0+1x60}
      - {series: billet_notifications_dropped_total, values: 0+1x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="BilletHostsDown"}', value: 1}
          - {labels: '{alertname="BilletHostsRejected"}', value: 1}
          - {labels: '{alertname="BilletCapacityLow"}', value: 1}
          - {labels: '{alertname="BilletNodesInError"}', value: 1}
          - {labels: '{alertname="BilletSlotsStranded"}', value: 1}
          - {labels: '{alertname="BilletManyRefusals"}', value: 1}
          - {labels: '{alertname="BilletSlowDecisions"}', value: 1}
          - {labels: '{alertname="BilletClaimsLapsing"}', value: 1}
          - {labels: '{alertname="BilletNotificationsDropped"}', value: 1}

  - name: capacity that looks ample in all, but is written, or on the wrong side of a fence
    interval: 1m
    input_series:
      - {series: 'billet_thin_pool_written_ratio{zone="a"}', values: 0.97x60}
      - {series: 'billet_free_capacity{zone="b"}', values: 105x60}
      - {series: 'billet_promisable_capacity{zone="b"}', values: 200x60}
      - {series: 'billet_fenced_free_capacity{zone="b"}', values: 100x60}
      - {series: 'billet_fenced_capacity{zone="b"}', values: 100x60}
      - {series: 'billet_free_capacity{zone="c"}', values: 105x60}
      - {series: 'billet_promisable_capacity{zone="c"}', values: 200x60}
      - {series: 'billet_fenced_free_capacity{zone="c"}', values: 5x60}
      - {series: 'billet_fenced_capacity{zone="c"}', values: 100x60}
    promql_expr_test:
      - expr: count by (zone, measure) (ALERTS{alertname="BilletCapacityLow", alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - {labels: '{zone="a", measure="written"}', value: 1}
          - {labels: '{zone="b", measure="promised"}', value: 1}
          - {labels: '{zone="c", measure="fenced"}', value: 1}
