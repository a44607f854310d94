# promtool test rules deploy/prometheus/alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: a stage with no worker is stalled, and one that is only busy is not
    interval: 1m
    input_series:
      - {series: 'taplake_lag_records{stage="merge", tap="a"}', values: 100+10x30}
      - {series: 'taplake_lag_records{stage="merge", tap="b"}', values: 100+10x30}
      - {series: 'taplake_records_total{stage="merge", tap="b"}', values: 0+500x30}
    alert_rule_test:
      - alertname: TaplakeStalled
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, stage: merge, tap: a}
            exp_annotations:
              summary: Records of a wait, and merge takes none
              description: See that a worker of this stage runs, and read the last error in `taplake status`.

  - name: a stopped tap alerts once, however many processes report it
    interval: 1m
    input_series:
      - {series: 'taplake_tap_stopped{tap="a", instance="1"}', values: 1+0x5}
      - {series: 'taplake_tap_stopped{tap="a", instance="2"}', values: 1+0x5}
      - {series: 'taplake_tap_stopped{tap="b", instance="1"}', values: 0+0x5}
    alert_rule_test:
      - alertname: TaplakeTapStopped
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, tap: a}
            exp_annotations:
              summary: a has stopped
              description: "`taplake status` gives the cause and the command that restarts it."

  - name: access that is halfway to stale alerts, and that of a healthy tap does not
    interval: 1m
    input_series:
      - {series: 'taplake_access_staleness_ratio{tap="a"}', values: 0.49+0.01x10}
      - {series: 'taplake_access_staleness_ratio{tap="b"}', values: 0.33+0x10}
    alert_rule_test:
      - alertname: TaplakeAccessGoingStale
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning, tap: a}
            exp_annotations:
              summary: What a says about access is past half of its access.maxStaleness
              description: At 1 it stops counting, and readers lose what it gave them. `taplake status` says why it is not read.

  - name: a mirror that falls ever further behind alerts, and one that keeps up does not
    interval: 1m
    input_series:
      - {series: 'taplake_mirror_lag_seconds{mirror="a"}', values: 0+60x15}
      - {series: 'taplake_mirror_lag_seconds{mirror="b"}', values: 2+0x15}
    alert_rule_test:
      - alertname: TaplakeMirrorLagging
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, mirror: a}
            exp_annotations:
              summary: The mirror a is 12m 0s behind
              description: Its readers get old rows. `taplake mirror list` says why.

  - name: each problem keeps its own alert firing for as long as it lasts, and one that has passed fires none
    interval: 1m
    input_series:
      - {series: 'taplake_tap_problem{tap="sync_failing", cause="sync_failing"}', values: 1+0x180}
      - {series: 'taplake_tap_problem{tap="rebuild_failed", cause="rebuild_failed"}', values: 1+0x180}
      - {series: 'taplake_tap_problem{tap="rebuild_halted", cause="rebuild_halted"}', values: 1+0x180}
      - {series: 'taplake_tap_problem{tap="rebuild_waiting", cause="rebuild_waiting"}', values: 1+0x180}
      - {series: 'taplake_tap_problem{tap="load_held", cause="load_held"}', values: 1+0x180}
      - {series: 'taplake_tap_problem{tap="load_short", cause="load_short"}', values: 1+0x180}
      - {series: 'taplake_tap_problem{tap="all_refused", cause="all_refused"}', values: 1+0x180}
      - {series: 'taplake_tap_problem{tap="landing_null", cause="landing_null"}', values: 1+0x180}
      - {series: 'taplake_tap_problem{tap="quiet", cause="quiet"}', values: 1+0x180}
      - {series: 'taplake_tap_problem{tap="access_closed", cause="access_closed"}', values: 1+0x180}
      - {series: 'taplake_tap_problem{tap="kafka_down", cause="kafka_down"}', values: 1+0x180}
      - {series: 'taplake_tap_problem{tap="removed", cause="removed"}', values: 1+0x180}
      - {series: 'taplake_tap_problem{tap="mended", cause="sync_failing"}', values: 1+0x60}
    alert_rule_test:
      - alertname: TaplakeSyncFailing
        eval_time: 3h
        exp_alerts:
          - exp_labels: {severity: warning, tap: sync_failing}
            exp_annotations:
              summary: The sync of sync_failing fails
              description: "`taplake status --problems` has the error. Its tables get older meanwhile."
      - alertname: TaplakeRebuildStuck
        eval_time: 3h
        exp_alerts:
          - exp_labels: {severity: warning, tap: rebuild_failed}
            exp_annotations:
              summary: A rebuild of rebuild_failed has failed or halted
              description: "The old tables still serve. `taplake rebuild list` says why."
          - exp_labels: {severity: warning, tap: rebuild_halted}
            exp_annotations:
              summary: A rebuild of rebuild_halted has failed or halted
              description: "The old tables still serve. `taplake rebuild list` says why."
      - alertname: TaplakeRebuildWaiting
        eval_time: 3h
        exp_alerts:
          - exp_labels: {severity: info, tap: rebuild_waiting}
            exp_annotations:
              summary: A rebuild of rebuild_waiting waits for approval or for a worker
              description: "Its change takes no effect until it has run. `taplake status --problems` says what to do."
      - alertname: TaplakeLoadUnfinished
        eval_time: 3h
        exp_alerts:
          - exp_labels: {severity: warning, tap: load_held}
            exp_annotations:
              summary: A load of load_held is held or short
              description: "It has deleted nothing. `taplake status --problems` says what to do."
          - exp_labels: {severity: warning, tap: load_short}
            exp_annotations:
              summary: A load of load_short is held or short
              description: "It has deleted nothing. `taplake status --problems` says what to do."
      - alertname: TaplakeAllRefused
        eval_time: 3h
        exp_alerts:
          - exp_labels: {severity: critical, tap: all_refused}
            exp_annotations:
              summary: All the latest records of all_refused were refused
              description: "`taplake quarantine list` shows them, with their reasons."
      - alertname: TaplakeLandingNull
        eval_time: 3h
        exp_alerts:
          - exp_labels: {severity: warning, tap: landing_null}
            exp_annotations:
              summary: Values of landing_null have started to land null
              description: "Its source may have changed a field. The column _parable_validation says which."
      - alertname: TaplakeQuiet
        eval_time: 3h
        exp_alerts:
          - exp_labels: {severity: warning, tap: quiet}
            exp_annotations:
              summary: No record has come to quiet for far longer than usual
              description: "See to its producer, or disable the tap."
      - alertname: TaplakeTapRemoved
        eval_time: 3h
        exp_alerts:
          - exp_labels: {severity: warning, tap: removed}
            exp_annotations:
              summary: Records wait for removed, which has left its plugin
              description: "Apply a plugin that has it, or stop its producer and drop it."
      - alertname: TaplakeAccessClosed
        eval_time: 3h
        exp_alerts:
          - exp_labels: {severity: critical, tap: access_closed}
            exp_annotations:
              summary: Readers have lost rows of access_closed
              description: "`taplake status --problems` says why its access no longer counts."
      - alertname: TaplakeKafkaDown
        eval_time: 3h
        exp_alerts:
          - exp_labels: {severity: critical, tap: kafka_down}
            exp_annotations:
              summary: Kafka does not answer about kafka_down
              description: "Its lag is not known, so no other alert can tell."
