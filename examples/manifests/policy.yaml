# Every volume of an internal team is billed to its Namespace's cost center, whatever its claim says.
apiVersion: pvc-tagger.io/v1alpha1
kind: TagPolicy
metadata:
  name: billing
spec:
  namespaceSelector:
    matchLabels:
      billing: internal
  defaults:
    backup: daily
  enforced:
    cost-center: '{{ index .NamespaceLabels "cost-center" }}'
  required: [owner]
