# Alerts for a job named "billet". Every scheduler reports the whole fleet, hence max() and min().
groups:
  - name: billet
    rules:
      - alert: BilletNoScheduler
        expr: absent(billet_health{check="ledger"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No scheduler can place anything. Check the service and its database.

      - alert: BilletSchedulerDown
        expr: up{job="billet"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Scheduler {{ $labels.instance }} does not answer."

      - alert: BilletSchedulerUnhealthy
        expr: billet_health == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Scheduler {{ $labels.instance }} fails its {{ $labels.check }} check. See /health."

      - alert: BilletSchedulerWarning
        expr: billet_warnings > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Scheduler {{ $labels.instance }} warns of {{ $labels.check }}. See billet status."

      - alert: BilletHostsDown
        expr: min by (kind) (billet_hosts{state="down"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} hosts are down. See billet host list."

      - alert: BilletHostsRejected
        expr: max by (kind) (billet_rejected_hosts) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} hosts are malformed. See billet agent list."

      - alert: BilletNodesInError
        expr: min(billet_hosts{state="error"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes are in error. See billet status for Ironic's reasons."

      - alert: BilletSlotsStranded
        expr: min(billet_reservation_slots{state="stranded"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} reserved slots cannot be used or moved. See billet audit."

      # Room inside fences is of no use to others, so the two are judged apart.
      - alert: BilletCapacityLow
        expr: >-
          max by (kind, resource_class, zone) (
            (billet_free_capacity - billet_fenced_free_capacity)
            / (billet_promisable_capacity - billet_fenced_capacity)
          ) < 0.1
        for: 30m
        labels: {severity: warning, measure: promised}
        annotations:
          summary: "Under 10% of {{ $labels.resource_class }} is free on {{ $labels.kind }} hosts."

      - alert: BilletCapacityLow
        expr: >-
          max by (kind, resource_class, zone) (billet_fenced_free_capacity / billet_fenced_capacity)
          < 0.1
        for: 30m
        labels: {severity: warning, measure: fenced}
        annotations:
          summary: "Under 10% of {{ $labels.resource_class }} is free inside fences."

      - alert: BilletCapacityLow
        expr: max by (zone) (billet_thin_pool_written_ratio) > 0.9
        for: 5m
        labels: {severity: critical, measure: written}
        annotations:
          summary: "A thin pool is {{ $value | humanizePercentage }} written. See billet status."

      - alert: BilletManyRefusals
        expr: >-
          sum(rate(billet_decision_seconds_count{outcome="refused"}[15m]))
          / sum(rate(billet_decision_seconds_count[15m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of requests are refused. See billet_refusals_total.

      - alert: BilletSlowDecisions
        expr: >-
          histogram_quantile(0.9, sum by (instance, le) (rate(billet_decision_seconds_bucket[10m])))
          > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One decision in ten on {{ $labels.instance }} takes over a second."

      - alert: BilletClaimsLapsing
        expr: sum(increase(billet_lapses_total[30m])) > 10
        labels: {severity: warning}
        annotations:
          summary: Claims are lapsing. A caller fails to confirm them, or claim_ttl is too short.

      - alert: BilletNotificationsDropped
        expr: increase(billet_notifications_dropped_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Scheduler {{ $labels.instance }} has dropped notifications. Check the broker."
