apiVersion: v1
kind: List
items:
  # Records the layout and the authority list on `control`. Workers cannot start before it has run once.
  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: turnfold-layout
    spec:
      ttlSecondsAfterFinished: 60 # A Job cannot be changed, so it must be gone before the next apply.
      template:
        spec: &pod
          restartPolicy: OnFailure
          enableServiceLinks: false
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          volumes:
            - name: kafka-ca
              secret: {secretName: kafka-cluster-ca-cert}
          containers:
            - &container
              name: turnfold
              image: turnfold
              args: [topics, create]
              envFrom:
                - configMapRef: {name: turnfold}
              env:
                - {name: TURNFOLD_KAFKA_SASL_USERNAME, value: turnfold-operator}
                - name: TURNFOLD_KAFKA_SASL_PASSWORD
                  valueFrom:
                    secretKeyRef: {name: turnfold-operator, key: password}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: kafka-ca, mountPath: /etc/kafka, readOnly: true}

  # Kafka never compacts an idle partition, so without this an erased conversation's bytes could stay.
  - apiVersion: batch/v1
    kind: CronJob
    metadata:
      name: turnfold-sweep
    spec:
      schedule: "17 3 * * *"
      concurrencyPolicy: Forbid
      jobTemplate:
        spec:
          template:
            spec:
              <<: *pod
              containers:
                - <<: *container
                  args: [erase, --sweep]
