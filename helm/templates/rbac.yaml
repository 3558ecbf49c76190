{{- if .Values.rbac.create }}
{{- $settings := include "pvc-tagger.settings" . | fromJson }}
{{- $_ := set $settings "namespaces" (include "pvc-tagger.namespaces" . | splitList "," | compact) }}

{{- include "pvc-tagger.grant" (dict "root" . "rules" (include "pvc-tagger.clusterRules" $settings)) }}

{{- if not $settings.dryRun }}
{{- $rules := include "pvc-tagger.leaseRules" $settings }}
{{- include "pvc-tagger.grant" (dict "root" . "rules" $rules "namespace" $settings.leaseNamespace) }}
{{- end }}

{{- range $settings.namespaces }}
{{- $rules := include "pvc-tagger.claimRules" $settings }}
{{- include "pvc-tagger.grant" (dict "root" $ "rules" $rules "suffix" "-pvc" "namespace" .) }}
{{- end }}

{{- /* Events about cluster-scoped objects live in the default namespace. */}}
{{- if and $settings.namespaces $settings.events (or $settings.snapshots (without $settings.sources "none" "statefulsets")) }}
{{- $rules := include "pvc-tagger.eventRules" $settings }}
{{- include "pvc-tagger.grant" (dict "root" . "rules" $rules "suffix" "-events" "namespace" "default") }}
{{- end }}
{{- end }}
