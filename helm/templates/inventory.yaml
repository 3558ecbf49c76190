{{- /* `inventory --listen`, with an identity of its own that can only read. */}}
{{- if (.Values.inventory).enabled }}
{{- $inventory := .Values.inventory }}
{{- $name := print (include "pvc-tagger.fullname" . | trunc 53 | trimSuffix "-") "-inventory" }}
{{- /* The controller's selector must not match these pods. */}}
{{- $selector := dict "app.kubernetes.io/name" (print (include "pvc-tagger.name" . | trunc 53 | trimSuffix "-") "-inventory") "app.kubernetes.io/instance" .Release.Name }}
{{- $labels := merge (dict) $selector (include "pvc-tagger.labels" . | fromYaml) }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "labels" $labels }}
{{- $flags := merge (include "pvc-tagger.extraFlags" . | fromJson) (include "pvc-tagger.valueFlags" . | fromJson) }}
{{- $flags = pick $flags "cloud" "region" "watch-namespace" "gcp-project" "gcp-region" "azure-cloud" "tag-efs-file-systems" }}
{{- $_ := set $flags "every" $inventory.every }}
{{- with .Values.region }}{{ $flags = merge $flags (dict "region" .) }}{{ end }}
{{- with $inventory.groupBy }}{{ $_ := set $flags "group-by" (join "," .) }}{{ end }}
{{- with $inventory.clusterName }}{{ $_ := set $flags "cluster-name" . }}{{ end }}
{{- if not $inventory.backups }}{{ $_ := set $flags "backups" "false" }}{{ end }}
{{- if $inventory.prices }}{{ $_ := set $flags "prices" "/etc/pvc-tagger/prices.json" }}{{ end }}
{{- $podLabels := merge (dict) $selector ($inventory.podLabels | default dict) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- merge (dict "annotations" ($inventory.serviceAccountAnnotations | default dict)) $metadata | toYaml | nindent 2 }}
{{- if .Values.rbac.create }}
{{- $role := dict "name" (print $name "-" .Release.Namespace) "labels" $labels }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- toYaml $role | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims, namespaces], verbs: [list]}
  - {apiGroups: [pvc-tagger.io], resources: [tagpolicies], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- toYaml $role | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $role.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $name }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
{{- with $inventory.prices }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- toYaml $metadata | nindent 2 }}
data:
  prices.json: {{ toJson . | quote }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  replicas: 1
  # Two pods at once would count every volume twice.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- toYaml $podLabels | nindent 8 }}
      annotations:
        checksum/prices: {{ toJson $inventory.prices | sha256sum | quote }}
    spec:
      serviceAccountName: {{ quote $name }}
      containers:
        - name: inventory
          image: {{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - inventory
            - --listen=:8002
            - --from-deployment=none
            - --sources=namespaces,policies
            {{- range $flag, $value := $flags }}
            - {{ print "--" $flag (empty $value | ternary "" "=") $value | replace "$(" "$$(" | quote }}
            {{- end }}
          {{- with $inventory.extraEnvs }}
          env:
            {{- range $variable, $value := . }}
            - {name: {{ quote $variable }}, value: {{ include "pvc-tagger.text" $value | quote }}}
            {{- end }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 8002, protocol: TCP}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            {{- $inventory.resources | default dict | toYaml | nindent 12 }}
          {{- with .Values.securityContext }}
          securityContext:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- if $inventory.prices }}
          volumeMounts:
            - {name: prices, mountPath: /etc/pvc-tagger, readOnly: true}
      volumes:
        - {name: prices, configMap: {name: {{ quote $name }}}}
          {{- end }}
      {{- with .Values.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    {{- toYaml $selector | nindent 4 }}
  ports:
    - {name: metrics, port: 8002, targetPort: metrics}
{{- if (.Values.networkPolicy).enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - {port: metrics, protocol: TCP}
      {{- with .Values.networkPolicy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  egress:
    {{- toYaml .Values.networkPolicy.egress | nindent 4 }}
{{- end }}
{{- $monitoring := .Values.serviceMonitorNamespace | default .Release.Namespace }}
{{- if .Values.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- dict "name" $name "namespace" $monitoring "labels" (merge (dict) (.Values.serviceMonitorLabels | default dict) $labels) | toYaml | nindent 2 }}
spec:
  namespaceSelector:
    matchNames: [{{ quote .Release.Namespace }}]
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  endpoints:
    - port: metrics
      # The label "namespace" is the claim's, and the pod's own would otherwise displace it.
      honorLabels: true
{{- end }}
{{- if (.Values.prometheusRule).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- dict "name" $name "namespace" $monitoring "labels" (merge (dict) (.Values.prometheusRule.labels | default dict) $labels) | toYaml | nindent 2 }}
spec:
  {{- .Files.Get "files/inventory-alerts.yaml" | replace `job=~".*inventory.*"` (printf "job=%q" $name) | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- end }}
