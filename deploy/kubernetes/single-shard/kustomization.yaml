# One shard with three copies, which clients use as a standalone Redis.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../sharded]
configMapGenerator:
  - name: flotilla-settings
    behavior: merge
    literals: [FLOTILLA_CLUSTER_ENABLED=no]
