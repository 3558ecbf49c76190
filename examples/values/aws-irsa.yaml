# EKS with IAM roles for service accounts. With Pod Identity, leave out the annotation.
region: eu-west-1
serviceAccount:
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/pvc-tagger
defaultTags:
  environment: production
  claim: "{{ .Namespace }}/{{ .Name }}"
extraArgs:
  copy-labels: team,app.kubernetes.io/name
  copy-namespace-labels: cost-center
