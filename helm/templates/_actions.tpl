{{/*
Helm and the controller share the same braces. These helpers tell whose each {{ action }} is: Helm knows the release,
and only the controller knows the claim.
*/}}

{{- define "pvc-tagger.literalPattern" -}}
"(?:[^"\\]|\\.)*"|`[^`]*`
{{- end }}

{{- define "pvc-tagger.actionPattern" -}}
{{ print `(?s)\{\{(?:\\.|` (include "pvc-tagger.literalPattern" .) "|[^\"`\\\\])*?" `\}\}` }}
{{- end }}

{{/* The words of the controller's templates, as in docs/reference/templates.md. "shared" are those that Helm knows too. */}}
{{- define "pvc-tagger.vocabulary" -}}
helmObjects: [Values, Release, Chart, Capabilities, Files, Template, Subcharts]
goFields: [Name, Namespace, PVCName, PVCNamespace, PVName, StorageClass, Labels, Annotations, NamespaceLabels,
  NamespaceAnnotations, Owner, VolumeSnapshotName, VolumeSnapshotNamespace, VolumeSnapshotContentName]
controllerOnly: [name, namespace, pvcName, pvcNamespace, pvName, storageClass, labels, annotations, namespaceLabels,
  namespaceAnnotations, owner, volumeSnapshotName, volumeSnapshotNamespace, volumeSnapshotContentName, this,
  field, lastIndex, substring, table, toLower, toUpper, gte, lte]
shared: [if, else, end, with, range, break, continue, define, block, nil, "true", "false", "null",
  and, or, not, eq, ne, lt, le, gt, ge, len, index, slice, call, lookup, print, printf, println, html, js, urlquery,
  contains, default, lower, upper, replace, trimPrefix, trimSuffix, trunc]
{{- end }}

{{/*
What one action is made of, as JSON. Takes source, vocabulary, and dot: the side that has rebound the dot, if any.
"helm" and "claim" list the words that only that side can resolve, and "unknown" the fields that neither has.
"needsIndex" is a label or annotation whose key Go cannot read after a dot.
*/}}
{{- define "pvc-tagger.readAction" -}}
{{- $body := .source | trimPrefix "{{" | trimSuffix "}}" | trimAll "-~ \t\r\n" }}
{{- /* Inside a JSON string, the action's own quotes are escaped. */}}
{{- $code := regexMatch "^[^\"`]*\\\\\"" $body | ternary (replace `\"` `"` $body) $body }}
{{- $code = regexReplaceAll (print (include "pvc-tagger.literalPattern" .) `|'[^']*'|\[[^\]]*\]`) $code `""` }}
{{- $code = regexReplaceAll `(?s)^(/\*|!).*` $code "${1}" }}
{{- $helm := list }}
{{- $claim := list }}
{{- $unknown := list }}
{{- $handlebars := regexFind `^([#^!{&]|/\w)|@\w+|\.\.?/` $code }}
{{- with $handlebars }}{{ $claim = append $claim . }}{{ end }}
{{- range regexFindAll `(^|[\s(|=])\$?\.([A-Za-z_]\w*)?` $code -1 }}
  {{- $reference := trimAll " \t\r\n(|=" . }}
  {{- $field := trimAll "$." $reference }}
  {{- $dot := hasPrefix "$" $reference | ternary "" $.dot }}
  {{- if or (has $field $.vocabulary.helmObjects) (eq $dot "helm") }}
    {{- $helm = append $helm $reference }}
  {{- else if or (has $field $.vocabulary.goFields) (eq $dot "claim") }}
    {{- $claim = append $claim $reference }}
  {{- else if and $field (not $dot) }}
    {{- $unknown = append $unknown $reference }}
  {{- end }}
{{- end }}
{{- /* Inside a Handlebars block any word may be a key or a parameter. */}}
{{- if not (or (eq .dot "handlebars") (regexMatch `^#(each|with)\b` $code)) }}
  {{- range regexFindAll `(^|[\s(|={&])[A-Za-z_]\w*` $code -1 }}
    {{- $word := regexFind `\w+` . }}
    {{- if has $word $.vocabulary.controllerOnly }}
      {{- $claim = append $claim $word }}
    {{- else if not (has $word $.vocabulary.shared) }}
      {{- $helm = append $helm $word }}
    {{- end }}
  {{- end }}
{{- end }}
{{- /* Handlebars looks things up in a map, and Helm in an API version. */}}
{{- if regexMatch `\blookup\s+""` $code }}{{ $helm = append $helm "lookup" }}{{ end }}
{{- toJson (dict
  "source" .source "helm" $helm "claim" $claim "unknown" $unknown
  "needsIndex" (regexFind `(^|[\s(|=$])\.(Namespace)?(Labels|Annotations)\.\w+[-./][\w./-]+` $code | trimAll " \t\r\n(|=$")
  "keyword" (regexFind `^(else\s+with\b|[#/^]?\w+)` $code | nospace)
  "variables" (regexFindAll `\$\w+` $code -1)
  "escapesBraces" (regexMatch `\{\{|\}\}|^.[{}].$` $body)) }}
{{- end }}

{{/*
The actions of a text, as a JSON list of what readAction gives. Each gains a "side": helm, claim, or empty if either
could render it. An action also belongs to the side of a variable that it uses, and of a block that it continues.
"nesting" is 1 for an action that opens a block and -1 for one that closes it.
*/}}
{{- define "pvc-tagger.actions" -}}
{{- $vocabulary := include "pvc-tagger.vocabulary" . | fromYaml }}
{{- $actions := list }}
{{- $blocks := list (dict "side" "" "dot" "") }}
{{- $variables := dict }}
{{- range regexFindAll (include "pvc-tagger.actionPattern" .) . -1 }}
  {{- $block := last $blocks }}
  {{- $isElse := regexMatch `^\{\{[-~\s]*else\b` . }}
  {{- if and $isElse (hasKey $block "outerDot") }}{{ $_ := set $block "dot" $block.outerDot }}{{ end }}
  {{- $action := include "pvc-tagger.readAction" (dict "source" . "vocabulary" $vocabulary "dot" $block.dot) | fromJson }}
  {{- $opens := regexMatch `^((if|with|range|define|block)$|[#^])` $action.keyword }}
  {{- $closes := or (eq $action.keyword "end") (hasPrefix "/" $action.keyword) }}

  {{- range $variable := $action.variables }}
    {{- with get $variables $variable }}{{ $_ := set $action . (append (get $action .) $variable) }}{{ end }}
  {{- end }}
  {{- if and (or $isElse $closes) $block.side }}
    {{- $_ := set $action $block.side (append (get $action $block.side) "the block around it") }}
  {{- end }}
  {{- $side := "" }}
  {{- if $action.claim }}{{ $side = "claim" }}{{ else if or $action.helm $action.escapesBraces }}{{ $side = "helm" }}{{ end }}
  {{- range $action.variables }}{{ $_ := set $variables . $side }}{{ end }}

  {{- $dot := $side | default "either" }}
  {{- if has $action.keyword (list "with" "range" "define" "block") }}
    {{- $blocks = append $blocks (dict "side" $side "dot" $dot "outerDot" $block.dot) }}
  {{- else if has $action.keyword (list "#with" "#each") }}
    {{- $blocks = append $blocks (dict "side" $side "dot" "handlebars" "outerDot" $block.dot) }}
  {{- else if $opens }}
    {{- $blocks = append $blocks (dict "side" $side "dot" $block.dot) }}
  {{- else if eq $action.keyword "elsewith" }}
    {{- $_ := set $block "dot" $dot }}
  {{- else if and $closes (rest $blocks) }}
    {{- $blocks = initial $blocks }}
  {{- end }}
  {{- $_ := set $action "nesting" (ternary 1 (ternary -1 0 $closes) $opens) }}
  {{- $actions = append $actions (set $action "side" $side) }}
{{- end }}
{{- toJson $actions }}
{{- end }}
