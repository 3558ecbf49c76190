{{- if .Values.serviceMonitor }}
{{- $namespace := .Values.serviceMonitorNamespace | default .Release.Namespace -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "pvc-tagger.metadata" (dict "root" . "namespace" $namespace "labels" .Values.serviceMonitorLabels) }}
spec:
  namespaceSelector:
    matchNames: [{{ quote .Release.Namespace }}]
  selector:
    matchLabels:
      {{- include "pvc-tagger.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      # The operator's own "service" label would otherwise displace the controller's, which names the cloud service.
      honorLabels: true
{{- end }}
