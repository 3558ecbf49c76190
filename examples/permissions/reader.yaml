# All that inventory, audit, plan, explain, status and doctor need in a cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pvc-tagger-reader
rules:
  - apiGroups: [""]
    resources: [persistentvolumes, persistentvolumeclaims, namespaces]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [list]
  - apiGroups: [pvc-tagger.io]
    resources: [tagpolicies]
    verbs: [list]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents]
    verbs: [list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list]
  # To find the controller's settings. Without this, pass them as flags.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list]
