{{- if (.Values.prometheusRule).enabled }}
{{- $namespace := .Values.serviceMonitorNamespace | default .Release.Namespace }}
{{- $scraped := printf "namespace=%q, job=%q" .Release.Namespace (include "pvc-tagger.fullname" .) }}
{{- $selector := .Values.prometheusRule.selector | default $scraped -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "pvc-tagger.metadata" (dict "root" . "namespace" $namespace "labels" .Values.prometheusRule.labels) }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace `job=~".*pvc-tagger.*"` $selector | fromYaml | toYaml | nindent 2 }}
{{- end }}
