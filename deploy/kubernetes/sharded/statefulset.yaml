apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: flotilla
  labels: {app.kubernetes.io/name: flotilla}
spec:
  replicas: 3
  serviceName: flotilla-nodes
  # No pod is ready without a majority, so none may wait for another to be.
  podManagementPolicy: Parallel
  minReadySeconds: 3
  selector:
    matchLabels: {app.kubernetes.io/name: flotilla}
  template:
    metadata:
      labels: {app.kubernetes.io/name: flotilla}
    spec:
      serviceAccountName: flotilla
      # A Service named flotilla would set FLOTILLA_PORT.
      enableServiceLinks: false
      # The time that a pod has to drain when it is scaled away. One that restarts needs a few seconds.
      terminationGracePeriodSeconds: 900
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          # Or a node that takes no pods, such as the control plane's, would count as an empty one.
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels: {app.kubernetes.io/name: flotilla}
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          # Nodes need not have zones.
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: flotilla}
      containers:
        - name: flotilla
          image: flotilla:local
          envFrom:
            - configMapRef: {name: flotilla-settings}
          env:
            - name: FLOTILLA_KUBERNETES_POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: FLOTILLA_CLUSTER_ANNOUNCE_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: FLOTILLA_ZONE
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}}
          ports:
            - {name: redis, containerPort: 6379}
            - {name: gateway, containerPort: 6380}
            - {name: http, containerPort: 8080}
            - {name: peer, containerPort: 16379}
          # Passes from the start, and however long loading takes.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # Passes once the pod's copies vote and have caught up, which is what a rolling update waits for.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 5
          lifecycle:
            # The Service needs a moment to stop sending new connections.
            preStop: {sleep: {seconds: 2}}
          # A node limits its data to what is safe in its container.
          resources:
            requests: {cpu: 250m, memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: flotilla, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: flotilla
spec:
  # Any two pods may be a shard's majority.
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: flotilla}
