# A sharded cluster. Create the Secret first: see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [sharded]
