# Agents keep no state, so `kubectl scale deployment simload-agent` is safe during a run.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: simload-agent
spec:
  replicas: 3
  selector:
    matchLabels: { app: simload-agent }
  template:
    metadata:
      labels: { app: simload-agent }
    spec:
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true }
      containers:
        - name: agent
          image: simload:dev # built from ../Dockerfile
          args: [agent]
          env:
            - name: NATS_PASSWORD
              valueFrom:
                secretKeyRef: { name: simload-nats, key: password }
            - name: SIMLOAD_BACKEND
              value: "nats://simload:$(NATS_PASSWORD)@simload-nats-0.simload-nats:4222,\
                nats://simload:$(NATS_PASSWORD)@simload-nats-1.simload-nats:4222,\
                nats://simload:$(NATS_PASSWORD)@simload-nats-2.simload-nats:4222"
            # Only a configuration that holds a secret needs the key.
            - name: SIMLOAD_KEY
              valueFrom:
                secretKeyRef: { name: simload-key, key: key, optional: true }
            - { name: SIMLOAD_WORKSPACE, value: staging }
            # The kubelet cannot reach the default, which is on loopback.
            - { name: SIMLOAD_LISTEN, value: ":8080" }
          livenessProbe:
            httpGet: { path: /healthz, port: 8080 }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: 8080 }
            timeoutSeconds: 5
          # No CPU limit: throttling makes arrivals late.
          resources:
            requests: { cpu: "2", memory: 1Gi }
            limits: { memory: 2Gi }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true }
          # For providers' sockets, and binaries if download is allowed.
          volumeMounts:
            - { name: scratch, mountPath: /tmp }
      volumes:
        - name: scratch
          emptyDir: {}
