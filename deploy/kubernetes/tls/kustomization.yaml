# Only TLS on the client port and the gateway. The Secret also needs tls.crt, tls.key and ca.crt.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: flotilla-settings
    behavior: merge
    literals:
      - FLOTILLA_PORT=0
      - FLOTILLA_TLS_PORT=6379
      - FLOTILLA_GATEWAY_PORT=0
      - FLOTILLA_TLS_GATEWAY_PORT=6380
      - FLOTILLA_TLS_CERT_FILE=/secrets/tls.crt
      - FLOTILLA_TLS_KEY_FILE=/secrets/tls.key
      - FLOTILLA_TLS_AUTH_CLIENTS=no
patches:
  - target: {kind: CronJob, name: flotilla-backup}
    patch: |
      - {op: add, path: /spec/jobTemplate/spec/template/spec/containers/0/args/-, value: --cacert=/secrets/ca.crt}
      - {op: add, path: /spec/jobTemplate/spec/template/spec/containers/0/args/-, value: --sni=flotilla}
      - {op: add, path: /spec/jobTemplate/spec/template/spec/volumes/1/secret/items/-, value: {key: ca.crt, path: ca.crt}}
