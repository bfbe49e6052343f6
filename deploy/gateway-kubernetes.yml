# The gateway on Kubernetes. docs/deploy.md says how to make the image and the Secret.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tailgate-gateway
data:
  gateway.yaml: |
    listen: ":8080"
    keys_env: TAILGATE_KEYS
    read_key_env: TAILGATE_READ_KEY
    upstreams:
      primary: {url: "http://model-a:8000/v1", api_key_env: UPSTREAM_KEY}
      fallback: {url: "http://model-b:8000/v1", api_key_env: UPSTREAM_KEY}
    routes:
      "*":
        targets: [primary, fallback]
        deadline: {whole: 1m, streamed: 5s}
    limits: {drain_timeout: 60s}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tailgate-gateway
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: tailgate-gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tailgate-gateway}
    spec:
      # The pause before the stop, drain_timeout, and 15 s for spans, alerts and the log.
      terminationGracePeriodSeconds: 80
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: tailgate:0.1.0
          args: [serve, --config, /etc/tailgate/gateway.yaml]
          envFrom:
            - secretRef: {name: tailgate-keys}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          lifecycle:
            # SIGTERM closes the port at once, so it waits until the Service has stopped sending callers here.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            # No limit on CPU: throttling would add to the callers' tail.
            requests: {cpu: 250m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/tailgate, readOnly: true}
      volumes:
        - name: config
          configMap: {name: tailgate-gateway}
---
apiVersion: v1
kind: Service
metadata:
  name: tailgate-gateway
spec:
  selector: {app.kubernetes.io/name: tailgate-gateway}
  ports:
    - {name: http, port: 8080, targetPort: http}
