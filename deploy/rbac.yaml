# The namespace that overlays run in, and the rights of whoever starts them. Pods themselves get no rights.
apiVersion: v1
kind: Namespace
metadata:
  name: gilt
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gilt
  namespace: gilt
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gilt
  namespace: gilt
rules:
  # Each overlay's token and record. This covers every Secret in the namespace, so keep others out of it.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, create, update, delete]
  # `patch` brings a deadline forward once the pod is ready.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, create, patch, delete]
  # Commands, files and the screen. A WebSocket counts as `get`, and from Kubernetes 1.35 on as `create` too.
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Why a pod is held up.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Whether cache.yaml is in use.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    resourceNames: [gilt-cache]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gilt
  namespace: gilt
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: gilt }
subjects:
  - { kind: ServiceAccount, name: gilt, namespace: gilt }
---
# Only to find out whether nodes offer KVM. With --kvm-resource or --no-kvm, leave these two out.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gilt-find-kvm
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gilt-find-kvm
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gilt-find-kvm }
subjects:
  - { kind: ServiceAccount, name: gilt, namespace: gilt }
