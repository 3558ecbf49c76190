{{/* From values to flags, and from flags to what the controller will do. Each result is JSON. */}}

{{/* The flags that the chart's own values set. Defaults are left out, so that PVC_TAGGER_* variables still count. */}}
{{- define "pvc-tagger.valueFlags" -}}
{{- if not (kindIs "map" .Values.sources) }}
  {{- fail "This chart's default values are missing. Upgrade with --reset-then-reuse-values or -f FILE, not --reuse-values." }}
{{- end }}
{{- $flags := dict }}
{{- if ne .Values.cloud "aws" }}{{ $_ := set $flags "cloud" .Values.cloud }}{{ end }}
{{- with .Values.annotationPrefix }}{{ $_ := set $flags "annotation-prefix" . }}{{ end }}
{{- with include "pvc-tagger.namespaces" . }}{{ $_ := set $flags "watch-namespace" . }}{{ end }}
{{- with .Values.gcp.project }}{{ $_ := set $flags "gcp-project" . }}{{ end }}
{{- with .Values.gcp.region }}{{ $_ := set $flags "gcp-region" . }}{{ end }}
{{- if ne .Values.azure.cloud "public" }}{{ $_ := set $flags "azure-cloud" .Values.azure.cloud }}{{ end }}
{{- with .Values.ownerKinds }}{{ $_ := set $flags "owner-kinds" (join "," .) }}{{ end }}
{{- if .Values.tagSnapshots }}{{ $_ := set $flags "tag-snapshots" "true" }}{{ end }}
{{- if .Values.lifecycleTags }}{{ $_ := set $flags "lifecycle-tags" "true" }}{{ end }}
{{- with .Values.unusedAfter }}{{ $_ := set $flags "unused-after" . }}{{ end }}
{{- if .Values.tagReleasedVolumes }}{{ $_ := set $flags "tag-released-volumes" "true" }}{{ end }}
{{- with .Values.tagOtherSnapshots }}{{ $_ := set $flags "tag-other-snapshots" (join "," .) }}{{ end }}
{{- $hold := ternary 20 .Values.holdChanges (kindIs "invalid" .Values.holdChanges) | int64 }}
{{- if ne $hold 20 }}{{ $_ := set $flags "hold-changes" (toString $hold) }}{{ end }}
{{- if .Values.annotateClaims }}{{ $_ := set $flags "annotate-claims" "true" }}{{ end }}
{{- if (.Values.webhook).enabled }}
  {{- $_ := set $flags "webhook-port" (.Values.webhook.port | default 9443 | int64 | toString) }}
  {{- $_ := set $flags "webhook-cert-dir" (include "pvc-tagger.webhookDirectory" .) }}
{{- end }}
{{- if not .Values.events }}{{ $_ := set $flags "events" "false" }}{{ end }}
{{- $confinable := semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version }}
{{- if or (not .Values.recordOwnership) (and .Values.rbac.create .Values.admissionPolicy (not $confinable)) }}
  {{- $_ := set $flags "record-ownership" "false" }}
{{- end }}
{{- $sources := list }}
{{- range $source, $enabled := .Values.sources }}
  {{- if $enabled }}{{ $sources = append $sources (lower $source) }}{{ end }}
{{- end }}
{{- if lt (len $sources) 4 }}{{ $_ := set $flags "sources" (join "," $sources | default "none") }}{{ end }}
{{- toJson $flags }}
{{- end }}

{{/* watchNamespace as a comma list without spaces, blanks or repeats. */}}
{{- define "pvc-tagger.namespaces" -}}
{{- $given := .Values.watchNamespace | default "" }}
{{- if kindIs "slice" $given }}{{ $given = join "," $given }}{{ end }}
{{- include "pvc-tagger.text" $given | nospace | splitList "," | compact | uniq | join "," }}
{{- end }}

{{/* extraArgs as text. An empty string stands for a bare flag. */}}
{{- define "pvc-tagger.extraFlags" -}}
{{- $flags := dict }}
{{- range $flag, $value := .Values.extraArgs | default dict }}
  {{- if eq $flag "default-tags" }}
    {{- $value = include "pvc-tagger.defaultTags" (dict "root" $ "tags" $value "format" "json") }}
  {{- else }}
    {{- if kindIs "slice" $value }}{{ $value = join "," $value }}{{ end }}
    {{- $value = include "pvc-tagger.tpl" (dict "root" $ "text" (include "pvc-tagger.text" $value)) }}
  {{- end }}
  {{- $_ := set $flags $flag $value }}
{{- end }}
{{- toJson $flags }}
{{- end }}

{{/* The settings in force, wherever they were given. RBAC, ports and the admission policy follow these. */}}
{{- define "pvc-tagger.settings" -}}
{{- $flags := dict
  "annotation-prefix" "k8s-pvc-tagger" "cloud" "aws" "dry-run" "false" "events" "true" "lease-lock-name" "k8s-pvc-tagger"
  "lease-lock-namespace" .Release.Namespace "metrics-port" "8001" "record-ownership" "true" "status-port" "8000"
  "sources" "namespaces,storageclasses,statefulsets,policies" "tag-format" "json" "tag-snapshots" "false"
  "annotate-claims" "false" }}
{{- $environment := .Values.extraEnvs | default dict }}
{{- with get $environment "NAMESPACE" }}{{ $_ := set $flags "lease-lock-namespace" (toString .) }}{{ end }}
{{- range $name, $value := $environment }}
  {{- $value = include "pvc-tagger.text" $value }}
  {{- if and $value (hasPrefix "PVC_TAGGER_" $name) }}
    {{- $_ := set $flags (trimPrefix "PVC_TAGGER_" $name | lower | replace "_" "-") $value }}
  {{- end }}
{{- end }}
{{- range list "pvc-tagger.valueFlags" "pvc-tagger.extraFlags" }}
  {{- range $flag, $value := include . $ | fromJson }}{{ $_ := set $flags $flag $value }}{{ end }}
{{- end }}
{{- $on := list "" "1" "t" "T" "true" "TRUE" "True" }}
{{- $dryRun := has (get $flags "dry-run") $on }}
{{- $leaseNamespace := get $flags "lease-lock-namespace" }}
{{- toJson (dict
  "cloud" (get $flags "cloud")
  "prefix" (get $flags "annotation-prefix")
  "tagFormat" (get $flags "tag-format")
  "statusPort" (get $flags "status-port")
  "metricsPort" (get $flags "metrics-port")
  "webhookPort" (get $flags "webhook-port")
  "leaseName" (get $flags "lease-lock-name")
  "leaseNamespace" (contains "$(" $leaseNamespace | ternary .Release.Namespace $leaseNamespace)
  "sources" (get $flags "sources" | nospace | splitList ",")
  "ownerKinds" (get $flags "owner-kinds" | nospace | splitList "," | compact | uniq)
  "dryRun" $dryRun
  "record" (and (not $dryRun) (has (get $flags "record-ownership") $on))
  "annotate" (and (not $dryRun) (has (get $flags "annotate-claims") $on))
  "events" (and (not $dryRun) (has (get $flags "events") $on))
  "snapshots" (has (get $flags "tag-snapshots") $on)) }}
{{- end }}

{{/* The container's arguments. extraArgs come last, and the last repeat wins. */}}
{{- define "pvc-tagger.args" -}}
{{- $args := list "--lease-id=$(POD_NAME)" }}
{{- range $flag, $value := include "pvc-tagger.valueFlags" . | fromJson }}
  {{- $args = append $args (print "--" $flag "=" $value) }}
{{- end }}
{{- $format := (include "pvc-tagger.settings" . | fromJson).tagFormat }}
{{- with .Values.defaultTags }}
  {{- $tags := include "pvc-tagger.defaultTags" (dict "root" $ "tags" . "format" $format) }}
  {{- include "pvc-tagger.checkTagList" (dict "text" $tags "format" $format) }}
  {{- $args = append $args (print "--default-tags=" $tags) }}
{{- end }}
{{- range $flag, $value := include "pvc-tagger.extraFlags" . | fromJson }}
  {{- if eq $flag "default-tags" }}{{ include "pvc-tagger.checkTagList" (dict "text" $value "format" $format) }}{{ end }}
  {{- $bare := empty (include "pvc-tagger.text" (get $.Values.extraArgs $flag)) }}
  {{- $args = append $args (ternary (print "--" $flag) (print "--" $flag "=" $value) $bare) }}
{{- end }}
{{- toJson $args }}
{{- end }}
