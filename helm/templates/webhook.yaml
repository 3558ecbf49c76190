{{- if (.Values.webhook).enabled }}
{{- $name := include "pvc-tagger.fullname" . }}
{{- $settings := include "pvc-tagger.settings" . | fromJson }}
{{- $webhook := .Values.webhook }}
{{- if and $webhook.secretName (not $webhook.caBundle) (not $webhook.annotations) }}
  {{- fail "webhook.secretName needs webhook.caBundle, the PEM of the certificate's authority, or webhook.annotations that have it injected." }}
{{- end }}
{{- $annotations := deepCopy ($webhook.annotations | default dict) }}
{{- /* AKS would otherwise rewrite the namespaceSelector, and the next server-side apply would conflict with that. */}}
{{- $annotations = merge $annotations (dict "admissions.enforcer/disabled" "true") }}
{{- if not $webhook.secretName }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (print .Release.Namespace "/" $name "-webhook") }}
{{- if not $webhook.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "pvc-tagger.metadata" (dict "root" . "suffix" "-webhook" "namespace" .Release.Namespace) }}
spec:
  selfSigned: {}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "pvc-tagger.metadata" (dict "root" . "suffix" "-webhook" "namespace" .Release.Namespace) }}
spec:
  secretName: {{ include "pvc-tagger.webhookSecret" . | quote }}
  dnsNames:
    - {{ print $name "." .Release.Namespace ".svc" | quote }}
  issuerRef:
    {{- $webhook.issuerRef | default (dict "kind" "Issuer" "name" (print $name "-webhook")) | toYaml | nindent 4 }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "pvc-tagger.metadata" (dict "root" . "annotations" $annotations) }}
webhooks:
  - name: tags.pvc-tagger.io
    admissionReviewVersions: [v1]
    sideEffects: None
    # Storage must never depend on its tags.
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service:
        namespace: {{ .Release.Namespace | quote }}
        name: {{ $name | quote }}
        path: /validate
        port: 443
      {{- with $webhook.caBundle }}
      caBundle: {{ contains "-----BEGIN" . | ternary (b64enc .) (nospace .) | quote }}
      {{- end }}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ list .Release.Namespace "kube-system" | uniq | toJson }}
        {{- with include "pvc-tagger.namespaces" . }}
        - key: kubernetes.io/metadata.name
          operator: In
          values: {{ splitList "," . | toJson }}
        {{- end }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumeclaims], operations: [CREATE, UPDATE]}
      - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets], operations: [CREATE, UPDATE]}
      {{- if has "namespaces" $settings.sources }}
      - {apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [CREATE, UPDATE]}
      {{- end }}
      {{- if has "storageclasses" $settings.sources }}
      - {apiGroups: [storage.k8s.io], apiVersions: [v1], resources: [storageclasses], operations: [CREATE, UPDATE]}
      {{- end }}
      {{- if has "policies" $settings.sources }}
      - {apiGroups: [pvc-tagger.io], apiVersions: [v1alpha1], resources: [tagpolicies], operations: [CREATE, UPDATE]}
      {{- end }}
{{- end }}
