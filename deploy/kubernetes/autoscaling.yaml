# Scaling on lag, with KEDA: one worker for each half million records that wait. Lag comes from the API, so it is
# known while a stage has no worker. A stopped tap is left out, since more workers would not help it.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: taplake-check}
spec:
  scaleTargetRef: {name: taplake-check}
  minReplicaCount: 1
  maxReplicaCount: 8 # no use above the partitions of all taps
  advanced:
    horizontalPodAutoscalerConfig:
      behavior: {scaleDown: {stabilizationWindowSeconds: 300}}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        query: sum(max by (tap) (taplake_lag_records{stage="check"}) unless on (tap) taplake_tap_stopped == 1)
        threshold: "500000"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: taplake-merge}
spec:
  scaleTargetRef: {name: taplake-merge}
  minReplicaCount: 1
  maxReplicaCount: 8 # no use above the shards of all taps
  advanced:
    horizontalPodAutoscalerConfig:
      behavior: {scaleDown: {stabilizationWindowSeconds: 900}}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        query: sum(max by (tap) (taplake_lag_records{stage="merge"}) unless on (tap) taplake_tap_stopped == 1)
        threshold: "500000"
