# Three NATS nodes with JetStream, for simload alone. They need the secret that the README makes.
apiVersion: v1
kind: ConfigMap
metadata:
  name: simload-nats
data:
  nats.conf: |
    server_name: $POD_NAME
    port: 4222
    http_port: 8222
    authorization { user: simload, password: $NATS_PASSWORD }
    jetstream {
      store_dir: /data
      max_file_store: 8GB
      sync_interval: always
    }
    cluster {
      name: simload
      port: 6222
      no_advertise: true
      routes: [
        nats://simload-nats-0.simload-nats:6222
        nats://simload-nats-1.simload-nats:6222
        nats://simload-nats-2.simload-nats:6222
      ]
    }
---
apiVersion: v1
kind: Service
metadata:
  name: simload-nats
spec:
  clusterIP: None
  # The nodes must find each other before any of them is ready.
  publishNotReadyAddresses: true
  selector: { app: simload-nats }
  ports:
    - { name: client, port: 4222 }
    - { name: cluster, port: 6222 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: simload-nats
spec:
  serviceName: simload-nats
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: simload-nats }
  template:
    metadata:
      labels: { app: simload-nats }
    spec:
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000 }
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: { app: simload-nats }
      containers:
        - name: nats
          image: nats:2.12
          args: [--config, /etc/simload-nats/nats.conf]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            - name: NATS_PASSWORD
              valueFrom:
                secretKeyRef: { name: simload-nats, key: password }
          readinessProbe:
            httpGet: { path: /healthz, port: 8222 }
          resources:
            requests: { cpu: "1", memory: 1Gi }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true }
          volumeMounts:
            - { name: config, mountPath: /etc/simload-nats }
            - { name: data, mountPath: /data }
      volumes:
        - name: config
          configMap: { name: simload-nats }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
---
# With two nodes down there is no quorum, and all load stops.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: simload-nats
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: simload-nats }
---
# Routes have no password, so only the nodes may reach that port.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: simload-nats
spec:
  podSelector:
    matchLabels: { app: simload-nats }
  ingress:
    - ports: [{ port: 4222 }]
    - ports: [{ port: 6222 }]
      from:
        - podSelector:
            matchLabels: { app: simload-nats }
