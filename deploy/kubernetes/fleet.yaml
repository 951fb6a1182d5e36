# One `rocemon fleet` over the store that the collectors write to. Apply daemonset.yaml first, for the namespace; set the
# image and the store; and make the Secret, with the keys CLICKHOUSE_USER and CLICKHOUSE_PASSWORD.
# Checked statically only: it has not been run in a cluster.
apiVersion: v1
kind: ConfigMap
metadata: { name: rocemon-fleet, namespace: rocemon }
data:
  fleet.toml: |
    store = "https://clickhouse.example:8443/rocemon"
    metrics = "0.0.0.0:9792"
    workers = "workers.hosts"
  # Reread when it changes, with no restart.
  workers.hosts: |
    10.0.0.1 gpu-1
    10.0.0.2 gpu-2
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: rocemon-fleet, namespace: rocemon }
spec:
  # Two would each page.
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/name: rocemon-fleet }
  template:
    metadata:
      labels: { app.kubernetes.io/name: rocemon-fleet }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9792" }
    spec:
      automountServiceAccountToken: false
      containers:
        - name: rocemon
          image: rocemon:0.1.0
          args: [fleet, --config, /etc/rocemon/fleet.toml, --quiet]
          envFrom:
            - secretRef: { name: rocemon-fleet }
          ports:
            - { name: metrics, containerPort: 9792 }
          readinessProbe:
            httpGet: { path: /metrics, port: metrics }
            timeoutSeconds: 10
          resources:
            requests: { cpu: 500m, memory: 256Mi }
            limits: { memory: 2Gi }
          securityContext:
            runAsUser: 65534
            runAsNonRoot: true
            capabilities:
              drop: [ALL]
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: settings, mountPath: /etc/rocemon, readOnly: true }
            # For `kubectl exec -it POD -- rocemon attach`.
            - { name: socket, mountPath: /run/rocemon }
      volumes:
        - { name: settings, configMap: { name: rocemon-fleet } }
        - { name: socket, emptyDir: { medium: Memory, sizeLimit: 1Mi } }
