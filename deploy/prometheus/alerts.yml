# docs/monitoring.md says what to do about each alert. Every API process exports the same lag, hence max.
groups:
  - name: taplake
    rules:
      - alert: TaplakeTapStopped
        expr: max by (tap) (taplake_tap_stopped) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.tap }} has stopped"
          description: "`taplake status` gives the cause and the command that restarts it."

      - alert: TaplakeLagging
        expr: max by (stage, tap) (taplake_lag_seconds) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stage }} is {{ $value | humanizeDuration }} behind on {{ $labels.tap }}"
          description: Add workers of this stage, up to the tap's partitions for check and its shards for merge.

      - alert: TaplakeStalled
        expr: >-
          max by (stage, tap) (min_over_time(taplake_lag_records[10m])) > 0
          unless sum by (stage, tap) (rate(taplake_records_total[10m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Records of {{ $labels.tap }} wait, and {{ $labels.stage }} takes none"
          description: See that a worker of this stage runs, and read the last error in `taplake status`.

      - alert: TaplakeRetrying
        expr: sum by (stage, tap) (increase(taplake_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stage }} keeps failing on {{ $labels.tap }}"
          description: Nothing is lost while it retries. `taplake status` has the last error.

      - alert: TaplakeQuarantining
        expr: >-
          sum by (tap) (rate(taplake_quarantined_total[15m]))
          / sum by (tap) (rate(taplake_records_total{stage="check"}[15m])) > 0.01
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the records of {{ $labels.tap }} are refused"
          description: "`taplake quarantine list` shows them, with their reasons."

      - alert: TaplakeAccessGoingStale
        expr: max by (tap) (taplake_access_staleness_ratio) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "What {{ $labels.tap }} says about access is past half of its access.maxStaleness"
          description: At 1 it stops counting, and readers lose what it gave them. `taplake status` says why it is not read.

      - alert: TaplakeMirrorLagging
        expr: max by (mirror) (taplake_mirror_lag_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The mirror {{ $labels.mirror }} is {{ $value | humanizeDuration }} behind"
          description: Its readers get old rows. `taplake mirror list` says why.

      - alert: TaplakeSyncFailing
        expr: max by (tap) (taplake_tap_problem{cause="sync_failing"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The sync of {{ $labels.tap }} fails"
          description: "`taplake status --problems` has the error. Its tables get older meanwhile."

      - alert: TaplakeRebuildStuck
        expr: max by (tap) (taplake_tap_problem{cause=~"rebuild_failed|rebuild_halted"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A rebuild of {{ $labels.tap }} has failed or halted"
          description: "The old tables still serve. `taplake rebuild list` says why."

      - alert: TaplakeRebuildWaiting
        expr: max by (tap) (taplake_tap_problem{cause="rebuild_waiting"}) == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "A rebuild of {{ $labels.tap }} waits for approval or for a worker"
          description: "Its change takes no effect until it has run. `taplake status --problems` says what to do."

      - alert: TaplakeLoadUnfinished
        expr: max by (tap) (taplake_tap_problem{cause=~"load_held|load_short"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A load of {{ $labels.tap }} is held or short"
          description: "It has deleted nothing. `taplake status --problems` says what to do."

      - alert: TaplakeAllRefused
        expr: max by (tap) (taplake_tap_problem{cause="all_refused"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "All the latest records of {{ $labels.tap }} were refused"
          description: "`taplake quarantine list` shows them, with their reasons."

      - alert: TaplakeLandingNull
        expr: max by (tap) (taplake_tap_problem{cause="landing_null"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Values of {{ $labels.tap }} have started to land null"
          description: "Its source may have changed a field. The column _parable_validation says which."

      - alert: TaplakeQuiet
        expr: max by (tap) (taplake_tap_problem{cause="quiet"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No record has come to {{ $labels.tap }} for far longer than usual"
          description: "See to its producer, or disable the tap."

      - alert: TaplakeTapRemoved
        expr: max by (tap) (taplake_tap_problem{cause="removed"}) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Records wait for {{ $labels.tap }}, which has left its plugin"
          description: "Apply a plugin that has it, or stop its producer and drop it."

      - alert: TaplakeAccessClosed
        expr: max by (tap) (taplake_tap_problem{cause="access_closed"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Readers have lost rows of {{ $labels.tap }}"
          description: "`taplake status --problems` says why its access no longer counts."

      - alert: TaplakeKafkaDown
        expr: max by (tap) (taplake_tap_problem{cause="kafka_down"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Kafka does not answer about {{ $labels.tap }}"
          description: "Its lag is not known, so no other alert can tell."

      - alert: TaplakeSlowCommits
        expr: histogram_quantile(0.95, sum by (stage, le) (rate(taplake_commit_seconds_bucket[10m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One commit in twenty of {{ $labels.stage }} takes over ten seconds"
          description: Look at the latency of the bucket and of the database.

      - alert: TaplakeProcessDown
        expr: up{job="taplake"} == 0 or absent(up{job="taplake"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A taplake process does not answer
          description: The other workers of its stage take over its work. With none, that stage's lag grows.
