# No more rights than k8s-pvc-tagger has, in two namespaces: read claims and volumes, and hold the Lease.
watchNamespace: payments,search
recordOwnership: false
events: false
sources:
  namespaces: false
  storageClasses: false
  statefulSets: false
  policies: false
