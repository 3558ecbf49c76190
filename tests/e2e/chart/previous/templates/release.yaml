{{- $name := print .Release.Name "-k8s-pvc-tagger" }}
{{- $selector := dict "app.kubernetes.io/name" "k8s-pvc-tagger" "app.kubernetes.io/instance" .Release.Name | toJson }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}, annotations: {{ toJson .Values.serviceAccount.annotations }}}
---
apiVersion: v1
kind: Service
metadata: {name: {{ $name }}}
spec:
  selector: {{ $selector }}
  ports: [{name: http, port: 8000, targetPort: http}, {name: metrics, port: 8001, targetPort: metrics}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}}
spec:
  replicas: 2
  selector: {matchLabels: {{ $selector }}}
  template:
    metadata: {labels: {{ $selector }}}
    spec:
      serviceAccountName: {{ $name }}
      containers:
        - name: k8s-pvc-tagger
          image: localhost/k8s-pvc-tagger:v1.3.2
          ports: [{name: http, containerPort: 8000}, {name: metrics, containerPort: 8001}]
          readinessProbe: {httpGet: {path: /healthz, port: http}}
{{- $read := list "get" "list" "watch" }}
{{- range list
  (list "ClusterRole" $name "" "persistentvolumes" $read)
  (list "Role" (print $name "-pvc") "" "persistentvolumeclaims" $read)
  (list "Role" $name "coordination.k8s.io" "leases" (list "create" "get" "update")) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 0 }}
metadata: {name: {{ index . 1 }}}
rules: [{apiGroups: [{{ index . 2 | quote }}], resources: [{{ index . 3 }}], verbs: {{ index . 4 | toJson }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 0 }}Binding
metadata: {name: {{ index . 1 }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 0 }}, name: {{ index . 1 }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace }}}]
{{- end }}
