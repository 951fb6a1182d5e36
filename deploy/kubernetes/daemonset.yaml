# One rocemon on each node labelled rocemon/collector=true. Set the image and the interface first.
# On a node with RDMA NICs of its own, leave the interface out to watch their counters and QPs.
# Checked statically only: it has not been run in a cluster.
apiVersion: v1
kind: Namespace
metadata:
  name: rocemon
  labels:
    # The host's network and the probe's capabilities are outside the stricter levels.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata: { name: rocemon, namespace: rocemon }
data:
  rocemon.toml: |
    interface = ["eth1"]
    metrics = "0.0.0.0:9791"
    workers = "workers.hosts"
  # Reread when it changes, with no restart.
  workers.hosts: |
    10.0.0.1 gpu-1
    10.0.0.2 gpu-2
---
apiVersion: apps/v1
kind: DaemonSet
metadata: { name: rocemon, namespace: rocemon }
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: rocemon }
  template:
    metadata:
      labels: { app.kubernetes.io/name: rocemon }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9791" }
    spec:
      nodeSelector: { rocemon/collector: "true" }
      hostNetwork: true
      # The kernel names a QP's process only to those who can see it. A node that only takes a mirror can do without.
      hostPID: true
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      containers:
        - name: rocemon
          # Built from the Dockerfile beside this file, and pushed to a registry of yours.
          image: rocemon:0.1.0
          args: [live, --config, /etc/rocemon/rocemon.toml, --wait, --quiet, --events, "-"]
          env:
            - { name: STATE_DIRECTORY, value: /var/lib/rocemon }
          ports:
            - { name: metrics, containerPort: 9791 }
          readinessProbe:
            httpGet: { path: /metrics, port: metrics }
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            # The probe's maps count too. Raise it with max-flows.
            limits: { memory: 512Mi }
          securityContext:
            # Kubernetes grants capabilities to user 0 only.
            runAsUser: 0
            capabilities:
              drop: [ALL]
              # The last two are for the rank in the environment of a process that owns a QP.
              add: [BPF, NET_ADMIN, NET_RAW, PERFMON, DAC_READ_SEARCH, SYS_PTRACE]
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: settings, mountPath: /etc/rocemon, readOnly: true }
            # For `kubectl exec -it POD -- rocemon attach`.
            - { name: socket, mountPath: /run/rocemon }
            # The history, which outlasts the pod.
            - { name: state, mountPath: /var/lib/rocemon }
      volumes:
        - { name: settings, configMap: { name: rocemon } }
        - { name: socket, emptyDir: { medium: Memory, sizeLimit: 1Mi } }
        - { name: state, hostPath: { path: /var/lib/rocemon-pod, type: DirectoryOrCreate } }
