# Alert rules for a fleet of rocemon collectors. rules.test.yml tests them: promtool test rules rules.test.yml
groups:
  # About the fabric, summed over collectors.
  - name: roce
    rules:
      - alert: RoceLoss
        expr: sum(increase(rocemon_incidents_total{kind="loss"}[5m])) > 0
        labels: { severity: warning }
        annotations:
          summary: The network lost RoCE packets about {{ $value | printf "%.0f" }} times in five minutes.

      - alert: RoceTimeouts
        expr: sum(increase(rocemon_incidents_total{kind="timeout"}[5m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Senders waited out their retransmit timer about {{ $value | printf "%.0f" }} times in five minutes.

      - alert: RoceCriticalIncident
        expr: sum by (kind) (increase(rocemon_incidents_total{severity="critical"}[5m])) > 0
        labels: { severity: critical }
        annotations:
          summary: A connection is dying or keeps losing packets ({{ $labels.kind }}). `rocemon why` tells which.

      - alert: RoceWorkerLosingTime
        expr: sum by (worker) (rate(rocemon_worker_time_lost_seconds_total[5m])) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The connections of {{ $labels.worker }} lose {{ $value | humanizeDuration }} each second to recovery.

      - alert: RoceSustainedPauses
        expr: sum by (sender, priority) (rate(rocemon_pauses_total[5m])) > 1000
        for: 10m
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.sender }} keeps pausing priority {{ $labels.priority }}."

  # About one collector. While any of these fires, silence from the rules above proves nothing.
  - name: rocemon
    rules:
      - alert: RocemonDown
        expr: up == 0 and on (job, instance) max_over_time(rocemon_build_info[1d])
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: rocemon on {{ $labels.instance }} does not respond.

      - alert: RocemonStuck
        expr: changes(rocemon_snapshot_timestamp_seconds[3m]) == 0 and on (job, instance) up == 1
        for: 3m
        labels: { severity: warning }
        annotations:
          summary: rocemon on {{ $labels.instance }} responds, but its analysis has stopped.

      - alert: RocemonInterfaceDown
        expr: rocemon_interface_up == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.interface }} on {{ $labels.instance }} is down or gone, so its mirror is not watched."

      - alert: RocemonMissesTraffic
        expr: sum by (instance, cause) (increase(rocemon_monitor_losses_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: rocemon on {{ $labels.instance }} keeps missing traffic ({{ $labels.cause }}).

      - alert: RocemonMirrorDrops
        expr: rate(rocemon_capture_missed_packets_total[5m]) > 0.01 * rate(rocemon_packets_total[5m])
        for: 10m
        labels: { severity: info }
        annotations:
          summary: The mirror that feeds {{ $labels.instance }} drops over 1% of the packets. The fabric delivered them.

      - alert: RocemonAlertsFail
        expr: sum by (instance, cause) (increase(rocemon_alert_failures_total[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: rocemon on {{ $labels.instance }} could not deliver alerts ({{ $labels.cause }}).
