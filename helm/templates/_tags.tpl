{{/* defaultTags, in which Helm and the controller share the same braces. */}}

{{/* A scalar as the text it was written as. toString alone would print 1000000 as 1e+06. */}}
{{- define "pvc-tagger.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else if not (kindIs "invalid" .) }}{{ toRawJson . }}{{ end }}
{{- end }}

{{/*
Renders the actions in .text that are meant for Helm and leaves the rest for the controller. An action is Helm's if it
uses one of Helm's objects or functions, escapes braces, or depends on a block or variable that is Helm's.
*/}}
{{- define "pvc-tagger.renderHelmActions" -}}
{{- $literal := "\"(?:[^\"\\\\]|\\\\.)*\"|`[^`]*`" }}
{{- $action := print `(?s)\{\{(?:\\.|` $literal "|[^\"`\\\\])*?" `\}\}` }}
{{- $helmWord := `(^|[\s($|])\.(Values|Release|Chart|Capabilities|Files|Template)\b|(^|[\s(|])(include|tpl|template|lookup)\s` }}
{{- $between := regexSplit $action .text -1 }}
{{- $template := first $between }}
{{- $blocks := list }}
{{- $anyHelm := false }}
{{- $helmVariables := list }}
{{- range $index, $source := regexFindAll $action .text -1 }}
  {{- $body := $source | trimPrefix "{{" | trimSuffix "}}" | trimAll "- \t\r\n" }}
  {{- $code := regexReplaceAll $literal $body "" }}
  {{- $keyword := regexFind `^\w+` $code }}
  {{- $variables := regexFindAll `\$\w+` $code -1 }}
  {{- $helm := or (regexMatch $helmWord $code) (regexMatch `\{\{|\}\}|^.[{}].$` $body) (has "helm-scope" $blocks) }}
  {{- range $variables }}{{ $helm = or $helm (has . $helmVariables) }}{{ end }}
  {{- if has $keyword (list "if" "with" "range") }}
    {{- $blocks = append $blocks (ternary (eq $keyword "if" | ternary "helm" "helm-scope") "claim" $helm) }}
  {{- else if and $blocks (has $keyword (list "else" "end")) }}
    {{- $helm = ne (last $blocks) "claim" }}
    {{- if eq $keyword "end" }}{{ $blocks = initial $blocks }}{{ end }}
  {{- end }}
  {{- if $helm }}
    {{- $anyHelm = true }}
    {{- $helmVariables = concat $helmVariables $variables }}
  {{- end }}
  {{- $template = print $template (ternary $source (printf "{{ %q }}" $source) $helm) (index $between (add1 $index)) }}
{{- end }}
{{- if $anyHelm }}{{ tpl $template .root }}{{ else }}{{ .text }}{{ end }}
{{- end }}

{{/*
The value of --default-tags, from .tags in .format. A map that plain CSV cannot hold goes as JSON, which the controller
reads under either format.
*/}}
{{- define "pvc-tagger.defaultTags" -}}
{{- if kindIs "map" .tags }}
  {{- $tags := dict }}
  {{- $pairs := list }}
  {{- $csv := eq .format "csv" }}
  {{- range $key, $value := .tags }}
    {{- $key = include "pvc-tagger.renderHelmActions" (dict "root" $.root "text" $key) }}
    {{- $value = include "pvc-tagger.renderHelmActions" (dict "root" $.root "text" (include "pvc-tagger.text" $value)) }}
    {{- $_ := set $tags $key $value }}
    {{- $pairs = append $pairs (print $key "=" $value) }}
    {{- if or (regexMatch `[,="'\n{\[]|^\s|\s$` $key) (regexMatch `[,"'\n]|^\s|\s$|^$` $value) }}{{ $csv = false }}{{ end }}
  {{- end }}
  {{- ternary (join "," $pairs) (toRawJson $tags) $csv }}
{{- else }}
  {{- include "pvc-tagger.renderHelmActions" (dict "root" .root "text" (include "pvc-tagger.text" .tags)) }}
{{- end }}
{{- end }}
