# Alert rules for a fleet of rocemon collectors. rules.test.yml tests them: promtool test rules rules.test.yml
groups:
  # About the fabric. `instance` is the collector, and `worker` sent the harmed data; it need not be the cause.
  # An alert has no `worker` when the collector has no series for that worker, or none from before the fault.
  # A summary's names have no <, > or @, so that they mention nobody in a chat room.
  - name: roce
    rules:
      # A worker's series of one kind starts at its first fault, which increase() alone would miss.
      - record: worker:roce_faults:increase5m
        expr: |
          (rocemon_worker_faults_total unless rocemon_worker_faults_total offset 5m)
            and on (instance, worker) increase(rocemon_worker_incidents_total[5m]) > 0
            and on (instance, kind, severity) increase(rocemon_incidents_total[5m]) > 0
          or increase(rocemon_worker_faults_total[5m]) > 0

      - alert: RoceLoss
        expr: |
          sum by (instance, worker) (worker:roce_faults:increase5m{kind="loss"})
          or on (instance) sum by (instance) (increase(rocemon_incidents_total{kind="loss"}[5m])) > 0
        labels: { severity: warning }
        annotations:
          summary: >-
            The network lost packets from {{ or $labels.worker "an unnamed worker" | reReplaceAll "[<>@]" "_" }}
            about {{ $value | printf "%.0f" }} times in five minutes, as {{ $labels.instance }} saw.

      # Here `worker` is a suspect.
      - alert: RoceFaultLocated
        expr: max by (instance, kind, worker, place) (rocemon_diagnosis{kind=~"unreachable|lossy-.*|congestion"})
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $labels.instance }} has found the cause of some trouble, {{ $labels.kind }}:
            {{ or $labels.worker $labels.place "no one host" | reReplaceAll "[<>@]" "_" }}. `rocemon why` has the next step.

      - alert: RoceTimeouts
        expr: |
          sum by (instance, worker) (worker:roce_faults:increase5m{kind="timeout"})
          or on (instance) sum by (instance) (increase(rocemon_incidents_total{kind="timeout"}[5m])) > 0
        labels: { severity: warning }
        annotations:
          summary: >-
            The retransmit timer of {{ or $labels.worker "an unnamed worker" | reReplaceAll "[<>@]" "_" }}
            ran out about {{ $value | printf "%.0f" }} times in five minutes, as {{ $labels.instance }} saw.

      - alert: RoceCriticalIncident
        expr: |
          sum by (instance, worker, kind) (worker:roce_faults:increase5m{severity="critical", kind!="hang"})
          or on (instance, kind) sum by (instance, kind) (increase(rocemon_incidents_total{severity="critical", kind!="hang"}[5m])) > 0
        labels: { severity: critical }
        annotations:
          summary: >-
            A connection of {{ or $labels.worker "an unnamed worker" | reReplaceAll "[<>@]" "_" }}
            is dying or keeps losing packets ({{ $labels.kind }}). Run `rocemon why` on {{ $labels.instance }}.

      - alert: RoceHungRank
        expr: |
          sum by (instance, worker) (worker:roce_faults:increase5m{kind="hang"})
          or on (instance) sum by (instance) (increase(rocemon_incidents_total{kind="hang"}[5m])) > 0
        labels: { severity: critical }
        annotations:
          summary: >-
            A job hangs: {{ or $labels.worker "an unnamed worker" | reReplaceAll "[<>@]" "_" }}
            has not joined a step that its peers began. Run `rocemon why` on {{ $labels.instance }}.

      # Lateness alone blames nobody. A straggler is late step after step, and loss does not explain it.
      - alert: RoceSlowRank
        expr: |
          max by (instance, worker) (rocemon_worker_lateness_seconds)
          and on (instance, worker) rocemon_worker_state{state="straggler"}
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $labels.worker | reReplaceAll "[<>@]" "_" }} arrives {{ $value | humanizeDuration }} late
            at each step of its job, as {{ $labels.instance }} saw.

      - alert: RoceWorkerLosingTime
        expr: sum by (instance, worker) (rate(rocemon_worker_time_lost_seconds_total[5m])) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: >-
            The connections of {{ $labels.worker | reReplaceAll "[<>@]" "_" }}
            lose {{ $value | humanizeDuration }} each second to recovery, as {{ $labels.instance }} saw.

      - alert: RoceSustainedPauses
        expr: sum by (instance, sender, priority) (rate(rocemon_pauses_total[5m])) > 1000
        for: 10m
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.sender }} keeps pausing priority {{ $labels.priority }}, as {{ $labels.instance }} saw."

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
