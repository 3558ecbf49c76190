# GKE with Workload Identity.
cloud: gcp
gcp:
  project: my-project
  serviceAccount: pvc-tagger@my-project.iam.gserviceaccount.com
defaultTags:
  environment: production
  namespace: "{{ .Namespace }}"
