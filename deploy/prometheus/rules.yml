# Alert rules for a fleet of rocemon collectors. rules.test.yml tests them: promtool test rules rules.test.yml
# If rocemon also posts to Alertmanager itself, leave out RoceDiagnosis and RoceCriticalIncident.
groups:
  # About the fabric. `instance` is the collector. Losses and timeouts are symptoms, and have no rule: their diagnosis has.
  # A summary's names have no <, > or @, so that they mention nobody in a chat room.
  - name: roce
    rules:
      # One alert from start to end. Its kind and suspects may be corrected, so they are not among its labels. It stays
      # critical once it has been, and outlasts its series by two minutes, so that a restart is no second page.
      - alert: RoceDiagnosis
        expr: |
          (
            max by (instance, id, severity) (max_over_time(rocemon_open_diagnosis{severity="critical"}[1d]))
            or on (instance, id) max by (instance, id, severity) (max_over_time(rocemon_open_diagnosis{severity="warning"}[1d]))
          )
          and on (instance, id) max_over_time(rocemon_open_diagnosis[2m])
        annotations:
          summary: >-
            {{ with printf "rocemon_open_diagnosis{id='%[1]s'} or last_over_time(rocemon_open_diagnosis{id='%[1]s'}[2m])" $labels.id | query -}}
            {{ . | first | label "kind" }}: {{ or (. | first | label "suspects") "no one host" | reReplaceAll "[<>@]" "_" }}.
            {{- end }} `rocemon attach` on {{ $labels.instance }} has the evidence and the next step.

      - alert: RoceCriticalIncident
        expr: sum by (instance, kind) (increase(rocemon_unexplained_incidents_total{kind!="port-down"}[5m])) > 0
        labels: { severity: critical }
        annotations:
          summary: >-
            A connection has failed ({{ $labels.kind }}), and no diagnosis explains it. Run `rocemon why` on {{ $labels.instance }}.

      # A port that goes down while it is watched is diagnosed as `unreachable`, and has had its page.
      - alert: RoceDeviceDown
        expr: rocemon_device_up == 0 unless on (instance) rocemon_open_diagnosis{kind="unreachable"}
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The RDMA port {{ $labels.device }}:{{ $labels.port }} of {{ $labels.instance }} is down or gone.

      # Many short pauses are PFC at work, and a few long ones stop a link. Only the time says which it is.
      - alert: RoceSustainedPauses
        expr: rate(rocemon_paused_seconds_total[5m]) > 0.05 unless on (instance) rocemon_open_diagnosis{kind="pause"}
        for: 10m
        labels: { severity: info }
        annotations:
          summary: >-
            {{ $labels.sender }} holds its neighbour paused {{ $value | humanizePercentage }} of the time, as {{ $labels.instance }} saw.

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
