# A values file as k8s-pvc-tagger's users keep them: every key present, most of them empty.
affinity: {}
annotationPrefix: ""
debug: false
defaultTags:
  cluster: "{{ .Values.clusterName }}"
  claim: "{{`{{ .Name }}`}}"
clusterName: blue
dnsConfig: {}
dnsPolicy: ""
extraArgs:
  copy-labels: team
  allow-all-tags: ""
extraEnvs:
  LOG_FORMAT: text
extraObjects: []
fullnameOverride: ""
hostNetwork: false
image: {pullPolicy: IfNotPresent, tag: ""}
imagePullSecrets: []
nameOverride: ""
nodeSelector:
podAnnotations: {}
podLabels: {}
podSecurityContext: {fsGroup: 2000}
priorityClassName: ""
rbac: {create: true}
region: us-east-1
replicaCount: 2
resources:
  limits: {cpu: 10m, memory: 48Mi}
securityContext: {}
serviceAccount:
  create: true
  name: ""
  annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/tagger"}
serviceMonitor: false
serviceMonitorLabels: {}
serviceMonitorNamespace: ""
tolerations: []
topologySpreadConstraints: []
