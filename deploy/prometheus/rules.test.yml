# promtool test rules rules.test.yml
rule_files: [rules.yml]
evaluation_interval: 1m
tests:
  - name: a healthy fleet raises nothing, though a mirror misses a little and a collector restarts
    interval: 1m
    input_series:
      - { series: 'up{job="roce",instance="a"}', values: 1x10 0 1x19 }
      - { series: 'up{job="other",instance="b"}', values: 0x30 }
      - { series: 'rocemon_build_info{job="roce",instance="a"}', values: 1x10 stale 1x19 }
      - { series: 'rocemon_snapshot_timestamp_seconds{job="roce",instance="a"}', values: 0+60x30 }
      - { series: 'rocemon_interface_up{instance="a",interface="eth0"}', values: 1x5 0 1x24 }
      - { series: 'rocemon_incidents_total{instance="a",kind="loss",severity="warning"}', values: 7x10 stale 0x19 }
      - { series: 'rocemon_incidents_total{instance="a",kind="capture-loss",severity="info"}', values: 0+50x30 }
      - { series: 'rocemon_incidents_total{instance="a",kind="reorder",severity="info"}', values: 0+500x30 }
      - { series: 'rocemon_packets_total{instance="a"}', values: 0+100000x30 }
      - { series: 'rocemon_capture_missed_packets_total{instance="a"}', values: 0+50x30 }
      - { series: 'rocemon_monitor_losses_total{instance="a",cause="device"}', values: 0x3 9x26 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: [] }

  - name: a dead cable is one alert through its symptoms, a restart and its return
    interval: 1m
    input_series:
      - { series: 'rocemon_open_diagnosis{instance="a",id="k3",kind="unreachable",severity="critical",suspects="gpu-3"}', values: _x2 1x4 stale 1x3 stale }
      - { series: 'rocemon_open_diagnosis{instance="a",id="k3",kind="link-flap",severity="warning",suspects="gpu-3"}', values: _x12 1x3 stale }
      - { series: 'rocemon_incidents_total{instance="a",kind="stall",severity="critical"}', values: 0+9x20 }
      - { series: 'rocemon_incidents_total{instance="a",kind="loss",severity="warning"}', values: 0+50x20 }
      - { series: 'rocemon_unexplained_incidents_total{instance="a",kind="stall"}', values: 0x20 }
      - { series: 'rocemon_device_up{instance="a",device="mlx5_0",port="1"}', values: 1 1 0x9 1x9 }
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[30m])
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="RoceDiagnosis",alertstate="firing",instance="a",id="k3",severity="critical"}', value: 16 }
    alert_rule_test:
      - alertname: RoceDiagnosis
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, id: k3 }
            exp_annotations: { summary: "unreachable: gpu-3. `rocemon attach` on a has the evidence and the next step." }
      - alertname: RoceDiagnosis
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, id: k3 }
            exp_annotations: { summary: "link-flap: gpu-3. `rocemon attach` on a has the evidence and the next step." }
      - { alertname: RoceDiagnosis, eval_time: 20m, exp_alerts: [] }

  - name: each diagnosis from warning up has its alert, which mentions nobody
    interval: 1m
    input_series:
      - { series: 'rocemon_open_diagnosis{instance="a",id="p1",kind="lossy-path",severity="warning"}', values: 1x20 }
      - { series: 'rocemon_open_diagnosis{instance="a",id="s2",kind="slow-rank",severity="warning",suspects="<!channel>"}', values: 1x20 }
      - { series: 'rocemon_open_diagnosis{instance="a",id="c3",kind="congestion",severity="info",suspects="store"}', values: 1x20 }
    alert_rule_test:
      - alertname: RoceDiagnosis
        eval_time: 0m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, id: p1 }
            exp_annotations: { summary: "lossy-path: no one host. `rocemon attach` on a has the evidence and the next step." }
          - exp_labels: { severity: warning, instance: a, id: s2 }
            exp_annotations: { summary: "slow-rank: _!channel_. `rocemon attach` on a has the evidence and the next step." }

  - name: what no diagnosis explains has an alert of its own
    interval: 1m
    input_series:
      - { series: 'rocemon_unexplained_incidents_total{instance="b",kind="fatal-nak"}', values: 0x10 1x10 }
      - { series: 'rocemon_device_up{instance="b",device="mlx5_0",port="1"}', values: 1x20 }
      - { series: 'rocemon_device_up{instance="b",device="mlx5_1",port="1"}', values: 0x20 }
      - { series: 'rocemon_paused_seconds_total{instance="b",sender="02:00:00:00:00:01"}', values: 0+3.75x20 }
      - { series: 'rocemon_paused_seconds_total{instance="b",sender="02:00:00:00:00:02"}', values: 0+0.5x20 }
      - { series: 'rocemon_pauses_total{instance="b",sender="02:00:00:00:00:02",priority="3"}', values: 0+90000x20 }
      - { series: 'rocemon_paused_seconds_total{instance="c",sender="02:00:00:00:00:03"}', values: 0+60x20 }
      - { series: 'rocemon_open_diagnosis{instance="c",id="p4",kind="pause",severity="critical"}', values: 1x20 }
    alert_rule_test:
      - alertname: RoceCriticalIncident
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical, kind: fatal-nak, instance: b }
            exp_annotations: { summary: "A connection has failed (fatal-nak), and no diagnosis explains it. Run `rocemon why` on b." }
      - { alertname: RoceCriticalIncident, eval_time: 20m, exp_alerts: [] }
      - alertname: RoceDeviceDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, instance: b, device: mlx5_1, port: "1" }
            exp_annotations: { summary: "The RDMA port mlx5_1:1 of b is down or gone." }
      - alertname: RoceSustainedPauses
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: info, instance: b, sender: "02:00:00:00:00:01" }
            exp_annotations: { summary: "02:00:00:00:00:01 holds its neighbour paused 6.25% of the time, as b saw." }

  - name: a collector that cannot be relied on is named
    interval: 1m
    input_series:
      - { series: 'up{job="roce",instance="a"}', values: 1x3 0x17 }
      - { series: 'rocemon_build_info{job="roce",instance="a"}', values: 1x3 stale }
      - { series: 'up{job="roce",instance="b"}', values: 1x20 }
      - { series: 'rocemon_snapshot_timestamp_seconds{job="roce",instance="b"}', values: 60x20 }
      - { series: 'rocemon_interface_up{instance="c",interface="eth0"}', values: 0x20 }
      - { series: 'rocemon_monitor_losses_total{instance="c",cause="table-full"}', values: 0+10x20 }
      - { series: 'rocemon_packets_total{instance="c"}', values: 0+1000x20 }
      - { series: 'rocemon_capture_missed_packets_total{instance="c"}', values: 0+50x20 }
      - { series: 'rocemon_alert_failures_total{instance="c",cause="webhook"}', values: 0x15 1x5 }
    alert_rule_test:
      - alertname: RocemonDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: roce, instance: a }
            exp_annotations: { summary: rocemon on a does not respond. }
      - alertname: RocemonStuck
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: roce, instance: b }
            exp_annotations: { summary: "rocemon on b responds, but its analysis has stopped." }
      - alertname: RocemonInterfaceDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: c, interface: eth0 }
            exp_annotations: { summary: "eth0 on c is down or gone, so its mirror is not watched." }
      - alertname: RocemonMissesTraffic
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: c, cause: table-full }
            exp_annotations: { summary: rocemon on c keeps missing traffic (table-full). }
      - alertname: RocemonMirrorDrops
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: info, instance: c }
            exp_annotations: { summary: The mirror that feeds c drops over 1% of the packets. The fabric delivered them. }
      - alertname: RocemonAlertsFail
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: c, cause: webhook }
            exp_annotations: { summary: rocemon on c could not deliver alerts (webhook). }
