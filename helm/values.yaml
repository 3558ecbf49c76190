# A k8s-pvc-tagger values file works unchanged. README.md has these values as a table.

## What to tag

# aws, gcp or azure.
cloud: aws
# Tags for every claim: a map, or a string of JSON, CSV or YAML. Claim templates such as {{ .Namespace }} reach the
# controller intact; Helm renders the actions that use its own objects or functions, such as {{ .Release.Name }}.
defaultTags: {}
# The part of the annotations before /tags, /ignore and /owned. Empty means k8s-pvc-tagger.
annotationPrefix: ""
# Comma-separated namespaces, which must exist. Empty means the whole cluster.
watchNamespace: ""
# Where tags may come from besides the claim. A source that is off is not watched and gets no RBAC rule.
sources:
  namespaces: true
  storageClasses: true
  statefulSets: true
  policies: true
# Kinds of object whose claims inherit from them, such as clusters.postgresql.cnpg.io. Each gets list and watch rights.
ownerKinds: []
# Give the snapshots behind VolumeSnapshotContents their source claim's tags.
tagSnapshots: false
# Tag unused and released volumes with the day since which they have been so.
lifecycleTags: false
# How long a bound volume must be unused before it is marked, such as 30d. Empty means 7d.
unusedAfter: ""
# Give a released volume the tags that it lacks from defaultTags, policies, its class and its Namespace.
tagReleasedVolumes: false
# Keys to copy from an EBS volume to the snapshots that other tools made of it: [team, env].
tagOtherSnapshots: []
# Hold a change that would remove or overwrite a key on more volumes than this, until it is approved. 0 holds nothing.
holdChanges: 20
# Record the owned keys on each PersistentVolume, so that removals survive a restart. Off drops the right to patch.
recordOwnership: true
# Show each claim its tags in an annotation, for those who cannot read volumes. Adds the right to patch claims.
annotateClaims: false
# Report changes and problems as Events.
events: true
# Log at debug level.
debug: false
# Further flags, which win over the values above: {copy-labels: "team,app", dry-run: true}. An empty value is a bare flag.
extraArgs: {}
# Further environment variables: {LOG_FORMAT: text}.
extraEnvs: {}

## Cloud identity

# The AWS region. Empty leaves it to AWS_REGION or instance metadata.
region: ""
gcp:
  # The project of disks whose handle names none.
  project: ""
  # The region in which to search for disks whose volume names no place. Empty means every region.
  region: ""
  # The Google service account to act as through Workload Identity.
  serviceAccount: ""
azure:
  # public, usgovernment or china.
  cloud: public
  # The client id of the identity to use through Workload Identity.
  clientId: ""
  # That identity's tenant, if it is not the cluster's.
  tenantId: ""
serviceAccount:
  create: true
  # Empty means the full name, or "default" when the account is not created.
  name: ""
  # For IRSA: {eks.amazonaws.com/role-arn: ROLE_ARN}.
  annotations: {}

## Cluster permissions

rbac:
  # Off creates nothing cluster-wide: no roles, no admission policy and no CRD.
  create: true
# Confine the right to patch volumes and snapshot contents to the ownership annotation. Before Kubernetes 1.30, which
# cannot do so, the right is withheld unless this is off.
admissionPolicy: true
# Install and upgrade the TagPolicy CRD, unless something else already has. Uninstalling keeps it.
installCRD: true

## The webhook

webhook:
  # Warn of mistakes at kubectl apply, and refuse what a TagPolicy denies. It fails open.
  enabled: false
  port: 9443
  # The cert-manager issuer of its certificate: {kind: ClusterIssuer, name: internal}. Empty makes a self-signed one.
  issuerRef: {}
  # A Secret with tls.crt and tls.key, to do without cert-manager.
  secretName: ""
  # The authority of that Secret's certificate, as PEM or base64 of PEM.
  caBundle: ""
  # For the ValidatingWebhookConfiguration, such as one that has the authority injected.
  annotations: {}

## The pods

image:
  # No image is published: build the Dockerfile, push it to your registry and name it here.
  repository: localhost/pvc-tagger
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
# One leader and one warm standby. 0 leaves the count to an autoscaler.
replicaCount: 2
# Replaces "k8s-pvc-tagger" in object names and in the selector.
nameOverride: ""
# Replaces the whole object name.
fullnameOverride: ""
# Replaces defaultResources as a whole, so that a low limit is never merged with a higher default request.
resources: {}
defaultResources:
  requests:
    cpu: 20m
    memory: 64Mi
podAnnotations: {}
podLabels: {}
# With securityContext, this meets the restricted Pod Security Standard.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
nodeSelector: {}
affinity: {}
tolerations: []
# Empty prefers one replica per node.
topologySpreadConstraints: []
priorityClassName: ""
hostNetwork: false
dnsPolicy: ""
dnsConfig: {}
volumes: []
volumeMounts: []
podDisruptionBudget:
  # Evict one replica at a time. Left out when extraObjects holds a budget, since two would block every eviction.
  enabled: true
networkPolicy:
  enabled: false
  # The peers that may scrape metrics. Empty means any.
  metricsFrom: []
  # The peers that may call the webhook, which should be the API server alone. Empty means any.
  webhookFrom: []
  # Egress rules. The default ports are DNS, HTTPS, the API server and the node-local credential agents.
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        - {port: 80, protocol: TCP}
        - {port: 443, protocol: TCP}
        - {port: 988, protocol: TCP}
        - {port: 6443, protocol: TCP}
# Further manifests, as maps or strings, each through tpl.
extraObjects: []

## Monitoring

# Create a ServiceMonitor for the Prometheus Operator.
serviceMonitor: false
serviceMonitorLabels: {}
# Empty means the release's namespace.
serviceMonitorNamespace: ""
prometheusRule:
  # Create a PrometheusRule with the alerts, beside the ServiceMonitor.
  enabled: false
  labels: {}
  # The label matchers that pick this release's series. Empty means those the ServiceMonitor gives them.
  selector: ""
dashboard:
  # Create a ConfigMap with the Grafana dashboard.
  enabled: false
  # Empty means the release's namespace.
  namespace: ""
  # The label that Grafana's sidecar looks for.
  labels:
    grafana_dashboard: "1"
  annotations: {}

## Costs and backups

inventory:
  # Run `inventory --listen` in a Deployment of its own, which can only read.
  enabled: false
  # The tags to total by. Each becomes a label, such as tag_cost_center.
  groupBy: []
  # The name in the cluster's tags, to find orphaned volumes by.
  clusterName: ""
  # How often everything is read again.
  every: 15m
  # Read AWS's backup plans.
  backups: true
  # The content of a price file. Empty means AWS's list prices.
  prices: {}
  # These three give it a cloud identity.
  serviceAccountAnnotations: {}
  podLabels: {}
  extraEnvs: {}
  resources:
    requests: {cpu: 10m, memory: 128Mi}
