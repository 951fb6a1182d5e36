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

  - name: a fault of the fabric names its collector, and its worker if that has series
    interval: 1m
    input_series:
      - { series: 'rocemon_incidents_total{instance="a",kind="loss",severity="warning"}', values: 0+1x20 }
      - { series: 'rocemon_worker_faults_total{instance="a",worker="gpu-3",kind="loss",severity="warning"}', values: 0+1x20 }
      - { series: 'rocemon_worker_faults_total{instance="a",worker="long-ago",kind="loss",severity="warning"}', values: _x7 9x12 }
      - { series: 'rocemon_worker_incidents_total{instance="a",worker="long-ago"}', values: _x7 9x12 }
      - { series: 'rocemon_incidents_total{instance="b",kind="loss",severity="warning"}', values: 0+2x20 }
      - { series: 'rocemon_incidents_total{instance="a",kind="timeout",severity="warning"}', values: 0+1x20 }
      - { series: 'rocemon_worker_faults_total{instance="a",worker="<!channel>",kind="timeout",severity="warning"}', values: 0+1x20 }
      - { series: 'rocemon_incidents_total{instance="b",kind="stall",severity="critical"}', values: 0x10 1x10 }
      - { series: 'rocemon_worker_incidents_total{instance="b",worker="gpu-5"}', values: 0x10 1x10 }
      - { series: 'rocemon_worker_faults_total{instance="b",worker="gpu-5",kind="stall",severity="critical"}', values: _x11 1x10 }
      - { series: 'rocemon_worker_time_lost_seconds_total{instance="a",worker="gpu-3"}', values: 0+3.75x20 }
      - { series: 'rocemon_worker_time_lost_seconds_total{instance="a",worker="gpu-4"}', values: 0+1.875x20 }
      - { series: 'rocemon_pauses_total{instance="a",sender="02:00:00:00:00:01",priority="3"}', values: 0+90000x20 }
      - { series: 'rocemon_diagnosis{instance="a",kind="lossy-link",severity="warning",worker="gpu-4",place="downlink"}', values: 1x20 }
    alert_rule_test:
      - alertname: RoceFaultLocated
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, kind: lossy-link, worker: gpu-4, place: downlink }
            exp_annotations: { summary: "a has found the cause of some trouble, lossy-link: gpu-4. `rocemon why` has the next step." }
      - alertname: RoceLoss
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, worker: gpu-3 }
            exp_annotations: { summary: "The network lost packets from gpu-3 about 5 times in five minutes, as a saw." }
          - exp_labels: { severity: warning, instance: b }
            exp_annotations: { summary: "The network lost packets from an unnamed worker about 10 times in five minutes, as b saw." }
      - alertname: RoceTimeouts
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, worker: "<!channel>" }
            exp_annotations: { summary: "The retransmit timer of _!channel_ ran out about 5 times in five minutes, as a saw." }
      - alertname: RoceCriticalIncident
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical, kind: stall, instance: b, worker: gpu-5 }
            exp_annotations: { summary: A connection of gpu-5 is dying or keeps losing packets (stall). Run `rocemon why` on b. }
      - { alertname: RoceCriticalIncident, eval_time: 20m, exp_alerts: [] }
      - alertname: RoceWorkerLosingTime
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, worker: gpu-3 }
            exp_annotations: { summary: "The connections of gpu-3 lose 62.5ms each second to recovery, as a saw." }
      - alertname: RoceSustainedPauses
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: info, instance: a, sender: "02:00:00:00:00:01", priority: "3" }
            exp_annotations: { summary: "02:00:00:00:00:01 keeps pausing priority 3, as a saw." }

  - name: a slow rank and a hung one are named, and a rank that is only late is not
    interval: 1m
    input_series:
      - { series: 'rocemon_worker_lateness_seconds{instance="a",worker="gpu-5",first_worker="gpu-0"}', values: 0.31x10 }
      - { series: 'rocemon_worker_lateness_seconds{instance="a",worker="gpu-4",first_worker="gpu-0"}', values: 0.31x10 }
      - { series: 'rocemon_worker_state{instance="a",worker="gpu-5",state="straggler"}', values: 1x10 }
      - { series: 'rocemon_worker_state{instance="a",worker="gpu-4",state="degraded"}', values: 1x10 }
      - { series: 'rocemon_incidents_total{instance="a",kind="hang",severity="critical"}', values: 0x7 1x3 }
      - { series: 'rocemon_worker_incidents_total{instance="a",worker="gpu-2"}', values: 0x7 1x3 }
      - { series: 'rocemon_worker_faults_total{instance="a",worker="gpu-2",kind="hang",severity="critical"}', values: _x8 1x3 }
    alert_rule_test:
      - alertname: RoceSlowRank
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, worker: gpu-5 }
            exp_annotations: { summary: "gpu-5 arrives 310ms late at each step of its job, as a saw." }
      - alertname: RoceHungRank
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, worker: gpu-2 }
            exp_annotations:
              summary: "A job hangs: gpu-2 has not joined a step that its peers began. Run `rocemon why` on a."
      - { alertname: RoceCriticalIncident, eval_time: 10m, exp_alerts: [] }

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
