# Where clients connect: cluster clients at 6379, and all others at the gateway.
apiVersion: v1
kind: Service
metadata:
  name: flotilla
  labels: {app.kubernetes.io/name: flotilla}
spec:
  selector: {app.kubernetes.io/name: flotilla}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
    - {name: gateway, port: 6380, targetPort: gateway}
---
# Names the pods. They must find each other before any of them can be ready.
apiVersion: v1
kind: Service
metadata:
  name: flotilla-nodes
  labels: {app.kubernetes.io/name: flotilla}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: flotilla}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
    - {name: http, port: 8080, targetPort: http}
    - {name: peer, port: 16379, targetPort: peer}
