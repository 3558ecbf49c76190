# AKS with Workload Identity.
cloud: azure
azure:
  clientId: 00000000-0000-0000-0000-000000000000
defaultTags:
  environment: production
  claim: "{{ .Namespace }}/{{ .Name }}"
