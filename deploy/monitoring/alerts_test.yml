# Each alert is quiet before its time, and then fires for the one series that deserves it.
rule_files: [alerts.yml]
tests:
  - name: SpateDown, but not for one missed scrape, or another job
    interval: 1m
    input_series:
      - series: up{job="spate", instance="a"}
        values: 0x9
      - series: up{job="spate", instance="b"}
        values: 1 0 1x7
      - series: up{job="other", instance="c"}
        values: 0x9
    promql_expr_test:
      - expr: ALERTS{alertname="SpateDown", alertstate="firing"}
        eval_time: 1m
        exp_samples: []
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="SpateDown", alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - labels: '{severity="critical", job="spate", instance="a"}'
            value: 1

  - name: SpateUnhealthy, but not for a member that is joining
    interval: 1m
    input_series:
      - series: spate_healthy{instance="a"}
        values: 0x9
      - series: spate_healthy{instance="b"}
        values: 0 1x8
    promql_expr_test:
      - expr: ALERTS{alertname="SpateUnhealthy", alertstate="firing"}
        eval_time: 1m
        exp_samples: []
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="SpateUnhealthy", alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - labels: '{severity="critical", instance="a"}'
            value: 1

  - name: SpateRestarting, but not for one restart
    interval: 1m
    input_series:
      - series: process_start_time_seconds{job="spate", instance="a"}
        values: 0+60x9
      - series: process_start_time_seconds{job="spate", instance="b"}
        values: 0 60x8
    promql_expr_test:
      - expr: ALERTS{alertname="SpateRestarting", alertstate="firing"}
        eval_time: 2m
        exp_samples: []
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="SpateRestarting", alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - labels: '{severity="warning", job="spate", instance="a"}'
            value: 1

  - name: SpatePeerDown, but not for a short outage
    interval: 1m
    input_series:
      - series: spate_peer_up{site="berlin", peer="tokyo"}
        values: 0x9
      - series: spate_peer_up{site="berlin", peer="lima"}
        values: 0 0 0 1x6
    promql_expr_test:
      - expr: ALERTS{alertname="SpatePeerDown", alertstate="firing"}
        eval_time: 4m
        exp_samples: []
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="SpatePeerDown", alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - labels: '{severity="warning", site="berlin", peer="tokyo"}'
            value: 1

  - name: SpateLinkLossy, but not for a loss of 1%, or an idle link
    interval: 1m
    input_series:
      - series: spate_peer_sent_packets_total{site="berlin", peer="tokyo"}
        values: 0+60000x20
      - series: spate_peer_lost_packets_total{site="berlin", peer="tokyo"}
        values: 0+6000x20
      - series: spate_peer_sent_packets_total{site="berlin", peer="lima"}
        values: 0+60000x20
      - series: spate_peer_lost_packets_total{site="berlin", peer="lima"}
        values: 0+600x20
      - series: spate_peer_sent_packets_total{site="berlin", peer="oslo"}
        values: 0+60x20
      - series: spate_peer_lost_packets_total{site="berlin", peer="oslo"}
        values: 0+30x20
    promql_expr_test:
      - expr: ALERTS{alertname="SpateLinkLossy", alertstate="firing"}
        eval_time: 10m
        exp_samples: []
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="SpateLinkLossy", alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - labels: '{severity="warning", site="berlin", peer="tokyo"}'
            value: 1

  - name: SpateTargetLagging, but not for a short lag, or a paused task
    interval: 1m
    input_series:
      - series: spate_target_lag_seconds{site="berlin", task="dr", target="tokyo:media", instance="a"}
        values: 1000+60x9
      - series: spate_target_lag_seconds{site="berlin", task="dr", target="tokyo:media", instance="b"}
        values: 0x9
      - series: spate_target_state{site="berlin", task="dr", target="tokyo:media", state="paused"}
        values: 0x9
      - series: spate_target_lag_seconds{site="berlin", task="brisk", target="tokyo:media"}
        values: 800x9
      - series: spate_target_lag_seconds{site="berlin", task="idle", target="tokyo:media"}
        values: 1000+60x9
      - series: spate_target_state{site="berlin", task="idle", target="tokyo:media", state="paused"}
        values: 1x9
    promql_expr_test:
      - expr: ALERTS{alertname="SpateTargetLagging", alertstate="firing"}
        eval_time: 4m
        exp_samples: []
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="SpateTargetLagging", alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - labels: '{severity="warning", site="berlin", task="dr", target="tokyo:media"}'
            value: 1

  - name: SpateTargetStuck, but not for a target that is syncing, or has a few parked keys
    interval: 1m
    input_series:
      - series: spate_target_state{site="berlin", task="dr", target="tokyo:media", state="unreachable"}
        values: 1x5 0x6
      - series: spate_target_state{site="berlin", task="dr", target="tokyo:media", state="blocked"}
        values: 0x5 1x6
      - series: spate_target_state{site="berlin", task="busy", target="tokyo:media", state="syncing"}
        values: 1x12
      - series: spate_target_state{site="berlin", task="busy", target="tokyo:media", state="blocked"}
        values: 0x12
      - series: spate_target_state{site="berlin", task="few", target="tokyo:media", state="parked"}
        values: 1x12
      - series: spate_target_parked_keys{site="berlin", task="few", target="tokyo:media"}
        values: 99x12
      - series: spate_target_held_deletes{site="berlin", task="few", target="tokyo:media"}
        values: 0x12
      - series: spate_target_state{site="berlin", task="many", target="tokyo:media", state="parked"}
        values: 1x12
      - series: spate_target_parked_keys{site="berlin", task="many", target="tokyo:media"}
        values: 100x12
      - series: spate_target_held_deletes{site="berlin", task="many", target="tokyo:media"}
        values: 0x12
    promql_expr_test:
      - expr: ALERTS{alertname="SpateTargetStuck", alertstate="firing"}
        eval_time: 9m
        exp_samples: []
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="SpateTargetStuck", alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - labels: '{severity="critical", site="berlin", task="dr", target="tokyo:media"}'
            value: 1
          - labels: '{severity="critical", site="berlin", task="many", target="tokyo:media"}'
            value: 1

  - name: SpateTargetPaused, but not for a dormant task
    interval: 1m
    input_series:
      - series: spate_target_state{site="berlin", task="dr", target="tokyo:media", state="paused"}
        values: 1x370
      - series: spate_target_state{site="berlin", task="back", target="tokyo:media", state="paused"}
        values: 0x370
      - series: spate_target_state{site="berlin", task="back", target="tokyo:media", state="dormant"}
        values: 1x370
    promql_expr_test:
      - expr: ALERTS{alertname="SpateTargetPaused", alertstate="firing"}
        eval_time: 5h
        exp_samples: []
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="SpateTargetPaused", alertstate="firing"})
        eval_time: 6h5m
        exp_samples:
          - labels: '{severity="warning", site="berlin", task="dr", target="tokyo:media"}'
            value: 1

  - name: SpateKeysParked, but not for a file that was being written, or held deletes
    interval: 1m
    input_series:
      - series: spate_target_parked_keys{site="berlin", task="dr", target="tokyo:media"}
        values: 2x35
      - series: spate_target_held_deletes{site="berlin", task="dr", target="tokyo:media"}
        values: 0x35
      - series: spate_target_parked_keys{site="berlin", task="brief", target="tokyo:media"}
        values: 1x5 0x29
      - series: spate_target_held_deletes{site="berlin", task="brief", target="tokyo:media"}
        values: 0x35
      - series: spate_target_parked_keys{site="berlin", task="held", target="tokyo:media"}
        values: 2000x35
      - series: spate_target_held_deletes{site="berlin", task="held", target="tokyo:media"}
        values: 2000x35
    promql_expr_test:
      - expr: ALERTS{alertname="SpateKeysParked", alertstate="firing"}
        eval_time: 29m
        exp_samples: []
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="SpateKeysParked", alertstate="firing"})
        eval_time: 31m
        exp_samples:
          - labels: '{severity="warning", site="berlin", task="dr", target="tokyo:media"}'
            value: 1

  - name: SpateDeletesHeld, but not for a task that holds none
    interval: 1m
    input_series:
      - series: spate_target_held_deletes{site="berlin", task="dr", target="tokyo:media"}
        values: 0 0 2000x3
      - series: spate_target_held_deletes{site="berlin", task="calm", target="tokyo:media"}
        values: 0x5
    promql_expr_test:
      - expr: ALERTS{alertname="SpateDeletesHeld", alertstate="firing"}
        eval_time: 1m
        exp_samples: []
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="SpateDeletesHeld", alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - labels: '{severity="critical", site="berlin", task="dr", target="tokyo:media"}'
            value: 1

  - name: SpateTargetConflicts, but not for conflicts that were cleared
    interval: 1m
    input_series:
      - series: spate_target_conflicts{site="berlin", task="dr", target="tokyo:media"}
        values: 0 0 1x3
      - series: spate_target_conflicts{site="berlin", task="cleared", target="tokyo:media"}
        values: 0 0 3 0x2
    promql_expr_test:
      - expr: ALERTS{alertname="SpateTargetConflicts", alertstate="firing"}
        eval_time: 1m
        exp_samples: []
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="SpateTargetConflicts", alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - labels: '{severity="warning", site="berlin", task="dr", target="tokyo:media"}'
            value: 1

  - name: SpateStoreConflicts, but not for conflicts that were cleared
    interval: 1m
    input_series:
      - series: spate_store_conflicts{site="tokyo", store="media"}
        values: 0 0 1x3
      - series: spate_store_conflicts{site="tokyo", store="cleared"}
        values: 0 0 3 0x2
    promql_expr_test:
      - expr: ALERTS{alertname="SpateStoreConflicts", alertstate="firing"}
        eval_time: 1m
        exp_samples: []
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="SpateStoreConflicts", alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - labels: '{severity="warning", site="tokyo", store="media"}'
            value: 1

  - name: SpateStoreUnavailable, but not for a scan
    interval: 1m
    input_series:
      - series: spate_store_state{site="tokyo", store="media", state="missing"}
        values: 1x9
      - series: spate_store_state{site="tokyo", store="busy", state="missing"}
        values: 0x9
      - series: spate_store_state{site="tokyo", store="busy", state="scanning"}
        values: 1x9
    promql_expr_test:
      - expr: ALERTS{alertname="SpateStoreUnavailable", alertstate="firing"}
        eval_time: 4m
        exp_samples: []
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="SpateStoreUnavailable", alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - labels: '{severity="critical", site="tokyo", store="media"}'
            value: 1

  - name: SpateStoreFilling, but not for slow growth, or a source
    interval: 1m
    input_series:
      - series: spate_store_free_bytes{site="tokyo", store="media"}
        values: 100e9-1e9x40
      - series: spate_store_info{site="tokyo", store="media", role="replica"}
        values: 1x40
      - series: spate_store_free_bytes{site="tokyo", store="slow"}
        values: 100e9-1e6x40
      - series: spate_store_info{site="tokyo", store="slow", role="replica"}
        values: 1x40
      - series: spate_store_free_bytes{site="tokyo", store="origin"}
        values: 100e9-1e9x40
      - series: spate_store_info{site="tokyo", store="origin", role="source"}
        values: 1x40
    promql_expr_test:
      - expr: ALERTS{alertname="SpateStoreFilling", alertstate="firing"}
        eval_time: 29m
        exp_samples: []
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="SpateStoreFilling", alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - labels: '{severity="warning", site="tokyo", store="media"}'
            value: 1

  - name: SpateStoreNearlyFull, but not for room, a file system that tells no size, or a missing root
    interval: 1m
    input_series:
      - series: spate_store_free_bytes{site="tokyo", store="media"}
        values: 1e6 0x8
      - series: spate_store_info{site="tokyo", store="media", role="replica"}
        values: 1x9
      - series: spate_store_state{site="tokyo", store="media", state="ready"}
        values: 1x9
      - series: spate_store_free_bytes{site="tokyo", store="roomy"}
        values: 2e9x9
      - series: spate_store_info{site="tokyo", store="roomy", role="replica"}
        values: 1x9
      - series: spate_store_state{site="tokyo", store="roomy", state="ready"}
        values: 1x9
      - series: spate_store_free_bytes{site="tokyo", store="fuse"}
        values: 0x9
      - series: spate_store_info{site="tokyo", store="fuse", role="replica"}
        values: 1x9
      - series: spate_store_state{site="tokyo", store="fuse", state="ready"}
        values: 1x9
      - series: spate_store_free_bytes{site="tokyo", store="gone"}
        values: 2e9 0x8
      - series: spate_store_info{site="tokyo", store="gone", role="replica"}
        values: 1x9
      - series: spate_store_state{site="tokyo", store="gone", state="ready"}
        values: 1 0x8
    promql_expr_test:
      - expr: ALERTS{alertname="SpateStoreNearlyFull", alertstate="firing"}
        eval_time: 4m
        exp_samples: []
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="SpateStoreNearlyFull", alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - labels: '{severity="critical", site="tokyo", store="media"}'
            value: 1

  - name: SpateFeedDeaf, but not for a webhook that has had no event
    interval: 1m
    input_series:
      - series: spate_feed_live{site="tokyo", store="media"}
        values: 0x12
      - series: spate_store_info{site="tokyo", store="media", feed="nats"}
        values: 1x12
      - series: spate_feed_live{site="tokyo", store="heard"}
        values: 1x12
      - series: spate_store_info{site="tokyo", store="heard", feed="minio"}
        values: 1x12
      - series: spate_feed_live{site="tokyo", store="calm"}
        values: 0x12
      - series: spate_store_info{site="tokyo", store="calm", feed="webhook"}
        values: 1x12
    promql_expr_test:
      - expr: ALERTS{alertname="SpateFeedDeaf", alertstate="firing"}
        eval_time: 9m
        exp_samples: []
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="SpateFeedDeaf", alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - labels: '{severity="warning", site="tokyo", store="media"}'
            value: 1

  - name: SpateVolumeWritesWait, but not for a moment's wait
    interval: 1m
    input_series:
      - series: spate_volume_writes_wait{site="tokyo", store="media"}
        values: 1x5
      - series: spate_volume_writes_wait{site="tokyo", store="brief"}
        values: 0 1 0x3
    promql_expr_test:
      - expr: ALERTS{alertname="SpateVolumeWritesWait", alertstate="firing"}
        eval_time: 0m
        exp_samples: []
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="SpateVolumeWritesWait", alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - labels: '{severity="critical", site="tokyo", store="media"}'
            value: 1

  - name: SpateVolumeCopyInconsistent, but not for a recovery that ends, or a dormant task
    interval: 1m
    input_series:
      - series: spate_target_consistent{site="berlin", task="dr", target="tokyo:media"}
        values: 0x70
      - series: spate_target_consistent{site="berlin", task="mended", target="tokyo:media"}
        values: 0x30 1x39
      - series: spate_target_consistent{site="berlin", task="back", target="tokyo:media"}
        values: 0x70
      - series: spate_target_state{site="berlin", task="back", target="tokyo:media", state="dormant"}
        values: 1x70
    promql_expr_test:
      - expr: ALERTS{alertname="SpateVolumeCopyInconsistent", alertstate="firing"}
        eval_time: 59m
        exp_samples: []
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="SpateVolumeCopyInconsistent", alertstate="firing"})
        eval_time: 61m
        exp_samples:
          - labels: '{severity="warning", site="berlin", task="dr", target="tokyo:media"}'
            value: 1

  - name: SpateMemberInTrouble, but not for a member at work
    interval: 1m
    input_series:
      - series: spate_member_working{member="a"}
        values: 0 0 0 1x6
      - series: spate_member_warning{member="a"}
        values: 0 0 0 1x6
      - series: spate_member_working{member="b"}
        values: 1x9
      - series: spate_member_warning{member="b"}
        values: 0x9
    promql_expr_test:
      - expr: ALERTS{alertname="SpateMemberInTrouble", alertstate="firing"}
        eval_time: 4m
        exp_samples: []
      - expr: sum without (alertname, alertstate) (ALERTS{alertname="SpateMemberInTrouble", alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - labels: '{severity="warning", member="a"}'
            value: 1
