# One load test, sent by four pods. docs/shards.md says how to start it and how to read its result.
# START_AT is filled in once, when the Job is made, so that every pod has the same.
apiVersion: batch/v1
kind: Job
metadata:
  name: tailgate-bench
spec:
  completionMode: Indexed
  # These two and the N of --shard auto/N are one number.
  completions: 4
  parallelism: 4
  # A second attempt would be late and would send its prompts again. The other pods go on when one fails.
  backoffLimitPerIndex: 0
  activeDeadlineSeconds: 1800
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tailgate-bench
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tailgate-bench
      containers:
        - name: bench
          image: tailgate:0.1.0
          args:
            - bench
            - --url=http://llm:8000
            - --rate=200
            - --duration=5m
            - --slo=ttft.p99<=1s
            - --shard=auto/4
            - --start-at=START_AT
            - --out=/data/run-START_AT
          # No CPU limit: a throttled client sends late.
          resources:
            requests:
              cpu: "1"
              memory: 256Mi
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
          volumeMounts:
            - name: runs
              mountPath: /data
      volumes:
        - name: runs
          persistentVolumeClaim:
            claimName: tailgate-runs # ReadWriteMany
