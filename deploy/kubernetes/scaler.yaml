apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: turnfold
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: turnfold}
  # Never zero: workers also serve the HTTP API.
  minReplicaCount: 2
  # The shard count. KEDA itself stops at the partition count of `events`, however that grows.
  maxReplicaCount: 24
  advanced:
    horizontalPodAutoscalerConfig:
      # A new worker first restores its shards, and lag rises meanwhile. Slow steps keep that from feeding itself.
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 120
          policies:
            - {type: Pods, value: 1, periodSeconds: 300}
        scaleDown:
          stabilizationWindowSeconds: 1800
          policies:
            - {type: Pods, value: 1, periodSeconds: 900}
  triggers:
    - type: kafka
      authenticationRef: {name: turnfold-scaler}
      metadata:
        bootstrapServers: kafka-kafka-bootstrap.kafka.svc:9093
        consumerGroup: turnfold
        topic: turnfold.events
        lagThreshold: "200000"
        offsetResetPolicy: earliest
        sasl: scram_sha512
        tls: enable
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: turnfold-scaler
spec:
  secretTargetRef:
    - {parameter: username, name: turnfold-scaler-name, key: username}
    - {parameter: password, name: turnfold-scaler, key: password}
    - {parameter: ca, name: kafka-cluster-ca-cert, key: ca.crt}
---
# KEDA reads the user's name from a Secret, and Strimzi's holds only the password.
apiVersion: v1
kind: Secret
metadata:
  name: turnfold-scaler-name
stringData:
  username: turnfold-scaler
