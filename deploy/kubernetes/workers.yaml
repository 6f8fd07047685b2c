apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: turnfold
spec:
  # No replica count: the scaler sets it, and an apply must not undo that.
  serviceName: turnfold-workers
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels: &worker {app.kubernetes.io/name: turnfold}
  template:
    metadata:
      labels: *worker
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "6066"
    spec:
      # Otherwise the Service below sets TURNFOLD_PORT to a URL.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: *worker}
      containers:
        - name: worker
          image: turnfold
          args: [worker]
          ports:
            - {name: http, containerPort: 6066}
          envFrom:
            - configMapRef: {name: turnfold}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - {name: TURNFOLD_ADVERTISE, value: "http://$(POD_NAME).turnfold-workers:6066"}
            - {name: TURNFOLD_TOKENS_FILE, value: /etc/turnfold/tokens.toml}
            - {name: TURNFOLD_MEMORY_MB, value: "900"}
            - {name: TURNFOLD_KAFKA_SASL_USERNAME, value: turnfold-worker}
            - name: TURNFOLD_KAFKA_SASL_PASSWORD
              valueFrom:
                secretKeyRef: {name: turnfold-worker, key: password}
          resources:
            requests: {cpu: "1", memory: 1280Mi}
            limits: {memory: 1280Mi}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/turnfold}
            - {name: tmp, mountPath: /tmp}
            - {name: tokens, mountPath: /etc/turnfold, readOnly: true}
            - {name: kafka-ca, mountPath: /etc/kafka, readOnly: true}
      volumes:
        - name: tmp
          emptyDir: {}
        - name: tokens
          secret: {secretName: turnfold-tokens}
        - name: kafka-ca
          secret: {secretName: kafka-cluster-ca-cert}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
---
# Workers reach each other here. One that restores some partitions still answers for its others.
apiVersion: v1
kind: Service
metadata:
  name: turnfold-workers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: turnfold}
  ports:
    - {name: http, port: 6066, targetPort: http}
---
# Clients come here: any worker answers for any conversation.
apiVersion: v1
kind: Service
metadata:
  name: turnfold
spec:
  selector: {app.kubernetes.io/name: turnfold}
  ports:
    - {name: http, port: 6066, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: turnfold
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: turnfold}
