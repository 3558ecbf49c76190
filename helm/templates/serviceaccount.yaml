{{- if .Values.serviceAccount.create }}
{{- $identity := dict }}
{{- with (.Values.gcp).serviceAccount }}{{ $_ := set $identity "iam.gke.io/gcp-service-account" . }}{{ end }}
{{- with (.Values.azure).clientId }}{{ $_ := set $identity "azure.workload.identity/client-id" . }}{{ end }}
{{- with (.Values.azure).tenantId }}{{ $_ := set $identity "azure.workload.identity/tenant-id" . }}{{ end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "pvc-tagger.serviceAccount" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pvc-tagger.labels" . | nindent 4 }}
  {{- with merge $identity (.Values.serviceAccount.annotations | default dict) }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
