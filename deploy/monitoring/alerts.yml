# Prometheus alert rules for Spate. Test them with `promtool test rules alerts_test.yml`.
groups:
  - name: spate
    rules:
      - alert: SpateDown
        expr: up{job="spate"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "spated at {{ $labels.instance }} does not answer"
          description: "Look at `systemctl status spated` there, and at its --http."

      - alert: SpateUnhealthy
        expr: spate_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "spated at {{ $labels.instance }} can do no work"
          description: "Its catalog has failed, or it is cut off from its cluster. `spate status` says which."

      - alert: SpateRestarting
        expr: changes(process_start_time_seconds{job="spate"}[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "spated at {{ $labels.instance }} keeps restarting"
          description: "Look at `journalctl -u spated` there."

      - alert: SpatePeerDown
        expr: min by (site, peer) (spate_peer_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }} has no link to {{ $labels.peer }}"
          description: "`spate status` says why, and `spate doctor` tries the path."

      - alert: SpateLinkLossy
        expr: |
          sum by (site, peer) (rate(spate_peer_lost_packets_total[5m]))
            / (sum by (site, peer) (rate(spate_peer_sent_packets_total[5m])) > 100) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }} loses {{ $value | humanizePercentage }} of its packets to {{ $labels.peer }}"
          description: "Nothing is lost for good, but it is slower. Run `spate doctor` at both ends."

      - alert: SpateTargetLagging
        expr: |
          max by (site, task, target) (spate_target_lag_seconds) > 15 * 60
            unless on (site, task, target) spate_target_state{state=~"paused|dormant"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Task {{ $labels.task }} from {{ $labels.site }} to {{ $labels.target }} lags by {{ $value | humanizeDuration }}"
          description: "Changes that old would be lost with the source. `spate top` shows what limits it."

      - alert: SpateTargetStuck
        expr: |
          max by (site, task, target) (spate_target_state{state=~"unreachable|blocked"}) == 1
            or (max by (site, task, target) (spate_target_state{state="parked"}) == 1
              and sum by (site, task, target) (spate_target_parked_keys - spate_target_held_deletes) >= 100)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Task {{ $labels.task }} from {{ $labels.site }} to {{ $labels.target }} is unreachable or blocked"
          description: "`spate status {{ $labels.task }}` says why."

      - alert: SpateTargetPaused
        expr: max by (site, task, target) (spate_target_state{state="paused"}) == 1
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "Task {{ $labels.task }} from {{ $labels.site }} to {{ $labels.target }} has been paused for six hours"
          description: "If it was forgotten, run `spate task resume {{ $labels.task }}`."

      - alert: SpateKeysParked
        expr: sum by (site, task, target) (spate_target_parked_keys - spate_target_held_deletes) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Task {{ $labels.task }} from {{ $labels.site }} to {{ $labels.target }} cannot copy {{ $value }} keys"
          description: "`spate status {{ $labels.task }}` names them, and the cause. They are tried again."

      - alert: SpateDeletesHeld
        expr: sum by (site, task, target) (spate_target_held_deletes) > 0
        labels: {severity: critical}
        annotations:
          summary: "Task {{ $labels.task }} from {{ $labels.site }} to {{ $labels.target }} holds {{ $value }} deletes"
          description: "Look at the source. If they are meant, run `spate task resume {{ $labels.task }} --confirm-deletes`."

      - alert: SpateTargetConflicts
        expr: sum by (site, task, target) (spate_target_conflicts) > 0
        labels: {severity: warning}
        annotations:
          summary: "Task {{ $labels.task }} from {{ $labels.site }} to {{ $labels.target }} has {{ $value }} conflicts"
          description: "Run `spate conflicts STORE` at the target's site, and with --clear when they are settled."

      - alert: SpateStoreConflicts
        expr: sum by (site, store) (spate_store_conflicts) > 0
        labels: {severity: warning}
        annotations:
          summary: "Store {{ $labels.store }} at {{ $labels.site }} has kept {{ $value }} things aside"
          description: "Run `spate conflicts {{ $labels.store }}`, and with --clear when they are settled."

      - alert: SpateStoreUnavailable
        expr: max by (site, store) (spate_store_state{state=~"missing|blocked"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Store {{ $labels.store }} at {{ $labels.site }} is missing or blocked"
          description: "`spate status` says why."

      - alert: SpateStoreFilling
        expr: |
          predict_linear(spate_store_free_bytes[1h], 6 * 3600) < 0
            and on (instance, site, store) spate_store_info{role!="source"}
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Store {{ $labels.store }} at {{ $labels.site }} will be full within six hours"
          description: "Make room, or shorten its --keep."

      - alert: SpateStoreNearlyFull
        expr: |
          spate_store_free_bytes < 2^30
            and max_over_time(spate_store_free_bytes[1w]) > 0
            and on (instance, site, store) spate_store_info{role!="source"}
            and on (instance, site, store) spate_store_state{state=~"ready|scanning"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Store {{ $labels.store }} at {{ $labels.site }} has {{ $value | humanize1024 }}B left"
          description: "Keys that do not fit are parked at its sources. Make room."

      - alert: SpateFeedDeaf
        expr: |
          max by (site, store) (spate_feed_live) == 0
            unless on (site, store) spate_store_info{feed="webhook"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The feed of store {{ $labels.store }} at {{ $labels.site }} is not heard"
          description: "Changes are late meanwhile. `spate status` says why."

      - alert: SpateVolumeWritesWait
        expr: spate_volume_writes_wait == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Writes to volume {{ $labels.store }} at {{ $labels.site }} wait for more copies"
          description: "Its clients hang. Bring a replica back, or lower the task's --min-copies."

      - alert: SpateVolumeCopyInconsistent
        expr: |
          spate_target_consistent == 0
            unless ignoring (state) spate_target_state{state="dormant"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Task {{ $labels.task }} from {{ $labels.site }} to {{ $labels.target }} has had no usable copy for an hour"
          description: "It cannot be promoted until its first copy or its recovery ends."

      - alert: SpateMemberInTrouble
        expr: spate_member_working == 0 or spate_member_warning == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Member {{ $labels.member }} of {{ $labels.site }} is paused or has a warning"
          description: "`spate status` says why."
