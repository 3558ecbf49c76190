{{- with .Values.dashboard }}
{{- if .enabled }}
{{- $namespace := .namespace | default $.Release.Namespace -}}
apiVersion: v1
kind: ConfigMap
{{ include "pvc-tagger.metadata" (dict "root" $ "suffix" "-dashboard" "namespace" $namespace "labels" .labels "annotations" .annotations) }}
data:
  pvc-tagger.json: |
    {{- $.Files.Get "files/pvc-tagger.json" | trim | nindent 4 }}
  {{- if ($.Values.inventory).enabled }}
  pvc-tagger-inventory.json: |
    {{- $.Files.Get "files/inventory.json" | trim | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
