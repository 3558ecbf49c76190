{{- if and (.Values.podDisruptionBudget).enabled (not (contains "PodDisruptionBudget" (toJson .Values.extraObjects))) -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "pvc-tagger.metadata" (dict "root" . "namespace" .Release.Namespace) }}
spec:
  maxUnavailable: 1
  {{- if semverCompare ">=1.27-0" .Capabilities.KubeVersion.Version }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  {{- end }}
  selector:
    matchLabels:
      {{- include "pvc-tagger.selector" . | nindent 6 }}
{{- end }}
