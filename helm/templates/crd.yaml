{{- /*
A template, because Helm installs crds/ neither on an upgrade from k8s-pvc-tagger nor on a later one.
files/tagpolicy-crd.yaml is the output of `pvc-tagger crd`.
*/}}
{{- $settings := include "pvc-tagger.settings" . | fromJson }}
{{- if and .Values.installCRD .Values.rbac.create (has "policies" $settings.sources) }}
{{- $crd := .Files.Get "files/tagpolicy-crd.yaml" | fromYaml }}
{{- $present := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $owner := dig "metadata" "annotations" dict $present }}
{{- $ours := and
  (eq (get $owner "meta.helm.sh/release-name") .Release.Name)
  (eq (get $owner "meta.helm.sh/release-namespace") .Release.Namespace) }}
{{- if or (not $present) $ours }}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- $metadata := dict "annotations" $keep "labels" (include "pvc-tagger.labels" . | fromYaml) }}
{{- merge $crd (dict "metadata" $metadata) | toYaml }}
{{- end }}
{{- end }}
