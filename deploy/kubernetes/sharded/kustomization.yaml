apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [statefulset.yaml, services.yaml, access.yaml, backup.yaml]

# Each setting is a FLOTILLA_* variable. Changing one restarts the pods, one at a time.
configMapGenerator:
  - name: flotilla-settings
    literals:
      - FLOTILLA_CLUSTER_ENABLED=yes
      # The founders. The list stays the same however far the StatefulSet is scaled.
      - FLOTILLA_JOIN=flotilla-0.flotilla-nodes:6379,flotilla-1.flotilla-nodes:6379,flotilla-2.flotilla-nodes:6379
      - FLOTILLA_GATEWAY_PORT=6380
      - FLOTILLA_HTTP_PORT=8080
      - FLOTILLA_REQUIREPASS_FILE=/secrets/password
      - FLOTILLA_CLUSTER_SECRET_FILE=/secrets/cluster-secret
