apiVersion: v1
kind: ServiceAccount
metadata:
  name: flotilla
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: flotilla
rules:
  # The replica count tells a terminating pod whether it will be back.
  - apiGroups: [apps]
    resources: [statefulsets]
    resourceNames: [flotilla]
    verbs: [get]
  # The pods' addresses, sooner than DNS has them, and the end of a grace period.
  - apiGroups: [""]
    resources: [pods]
    verbs: [watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: flotilla
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: flotilla}
subjects:
  - {kind: ServiceAccount, name: flotilla}
