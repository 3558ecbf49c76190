# Made from the chart by scripts/manifests. Make your changes in kustomization.yaml.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "k8s-pvc-tagger"
  namespace: "pvc-tagger"
  labels:
    app.kubernetes.io/instance: k8s-pvc-tagger
    app.kubernetes.io/name: k8s-pvc-tagger
    app.kubernetes.io/version: 0.1.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: "k8s-pvc-tagger"
      app.kubernetes.io/instance: "k8s-pvc-tagger"

---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "k8s-pvc-tagger"
  namespace: "pvc-tagger"
  labels:
    app.kubernetes.io/name: "k8s-pvc-tagger"
    app.kubernetes.io/instance: "k8s-pvc-tagger"
    app.kubernetes.io/version: "0.1.0"

---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
  labels:
    app.kubernetes.io/instance: k8s-pvc-tagger
    app.kubernetes.io/name: k8s-pvc-tagger
    app.kubernetes.io/version: 0.1.0
  name: tagpolicies.pvc-tagger.io
spec:
  group: pvc-tagger.io
  names:
    kind: TagPolicy
    plural: tagpolicies
    singular: tagpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Held")].status
      name: Held
      type: string
    - jsonPath: .status.matchedClaims
      name: Matched
      type: integer
    - jsonPath: .status.compliantClaims
      name: Compliant
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Gives default tags, enforces tags and requires tags on the cloud
          volumes behind claims.
        properties:
          spec:
            description: Tags for the volumes of the selected claims. Values may be
              templates.
            properties:
              admission:
                description: What the webhook does with a claim that newly breaks
                  a rule or lacks a required key. Absent means Warn.
                enum:
                - Warn
                - Deny
                - null
                nullable: true
                type: string
              claimSelector:
                description: Selects claims by their own labels, which their owners
                  can change. Absent means all.
                nullable: true
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          nullable: true
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist
                          take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 64
                    nullable: true
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all be present, with these values.
                    nullable: true
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              defaults:
                additionalProperties:
                  type: string
                description: Tags that a StorageClass, Namespace, StatefulSet or claim
                  may override.
                maxProperties: 64
                nullable: true
                type: object
              enforced:
                additionalProperties:
                  type: string
                description: Tags that nothing overrides, not even the ignore annotation.
                maxProperties: 64
                nullable: true
                type: object
              fallbacks:
                additionalProperties:
                  type: string
                description: Tags for where no source, and no other tool, gives the
                  key a value.
                maxProperties: 64
                nullable: true
                type: object
              namespaceSelector:
                description: Selects claims by the labels of their Namespace. Absent
                  means all.
                nullable: true
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          nullable: true
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist
                          take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 64
                    nullable: true
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all be present, with these values.
                    nullable: true
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              omitEmpty:
                description: A template, or a copied label or annotation, that comes
                  out empty counts as not naming its key.
                nullable: true
                type: boolean
              priority:
                default: 0
                description: Between policies that name the same key the higher priority
                  wins, then the name that sorts first.
                format: int32
                type: integer
              remove:
                description: Keys to delete, whoever set them. Deleting the policy
                  does not bring another tool's key back.
                items:
                  maxLength: 512
                  minLength: 1
                  type: string
                maxItems: 64
                nullable: true
                type: array
              rename:
                additionalProperties:
                  type: string
                description: Moves each key to a new name, whoever set it. Deleting
                  the policy does not move another tool's key back.
                maxProperties: 64
                nullable: true
                type: object
              required:
                description: Keys that must have a value. A missing one is reported,
                  and stops no other tag.
                items:
                  maxLength: 512
                  minLength: 1
                  type: string
                maxItems: 64
                nullable: true
                type: array
              rules:
                additionalProperties:
                  properties:
                    pattern:
                      description: A regular expression. A value that it matches whole
                        is allowed too.
                      nullable: true
                      type: string
                    values:
                      description: Values that are allowed.
                      items:
                        type: string
                      nullable: true
                      type: array
                  type: object
                description: The values that each key may have. Any other is reported,
                  and is not written.
                maxProperties: 64
                nullable: true
                type: object
              storageClassNames:
                description: Selects claims by storage class. Absent or empty means
                  all.
                items:
                  type: string
                maxItems: 64
                nullable: true
                type: array
              tables:
                additionalProperties:
                  additionalProperties:
                    type: string
                  type: object
                description: Lookup tables by name, which this policy's templates
                  read with `table NAME KEY`.
                maxProperties: 64
                nullable: true
                type: object
            type: object
          status:
            default:
              observedGeneration: -1
            nullable: true
            properties:
              compliantClaims:
                description: Matched claims whose volume has every enforced and required
                  tag, and that break no rule.
                format: int64
                nullable: true
                type: integer
              conditions:
                description: |-
                  Ready is False, and Stalled True, while the policy has a bad key, template, rule or rename. Held is True while
                  one of its changes waits for approval, and Paused while the controller writes nothing.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              matchedClaims:
                description: Bound claims with a supported volume that the policy
                  selects.
                format: int64
                nullable: true
                type: integer
              nonCompliantClaims:
                description: A few of the matched claims that do not comply, as namespace/name.
                items:
                  type: string
                nullable: true
                type: array
              observedGeneration:
                description: The generation that the controller has judged, or -1
                  until it has judged any.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: TagPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}

---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "k8s-pvc-tagger"
  labels:
    app.kubernetes.io/instance: k8s-pvc-tagger
    app.kubernetes.io/name: k8s-pvc-tagger
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups:
    - ""
    resources:
    - persistentvolumes
    verbs:
    - get
    - list
    - watch
    - patch
  - apiGroups:
    - ""
    resources:
    - namespaces
    verbs:
    - list
    - watch
  - apiGroups:
    - storage.k8s.io
    resources:
    - storageclasses
    verbs:
    - list
    - watch
  - apiGroups:
    - pvc-tagger.io
    resources:
    - tagpolicies
    verbs:
    - list
    - watch
  - apiGroups:
    - pvc-tagger.io
    resources:
    - tagpolicies/status
    verbs:
    - patch
  - apiGroups:
    - ""
    resources:
    - persistentvolumeclaims
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - statefulsets
    verbs:
    - list
    - watch
  - apiGroups:
    - events.k8s.io
    resources:
    - events
    verbs:
    - create
    - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "k8s-pvc-tagger"
  labels:
    app.kubernetes.io/instance: k8s-pvc-tagger
    app.kubernetes.io/name: k8s-pvc-tagger
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "k8s-pvc-tagger"
subjects:
  - kind: ServiceAccount
    name: "k8s-pvc-tagger"
    namespace: "pvc-tagger"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "k8s-pvc-tagger"
  namespace: "pvc-tagger"
  labels:
    app.kubernetes.io/instance: k8s-pvc-tagger
    app.kubernetes.io/name: k8s-pvc-tagger
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - create
  - apiGroups:
    - coordination.k8s.io
    resourceNames:
    - k8s-pvc-tagger
    resources:
    - leases
    verbs:
    - get
    - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "k8s-pvc-tagger"
  namespace: "pvc-tagger"
  labels:
    app.kubernetes.io/instance: k8s-pvc-tagger
    app.kubernetes.io/name: k8s-pvc-tagger
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "k8s-pvc-tagger"
subjects:
  - kind: ServiceAccount
    name: "k8s-pvc-tagger"
    namespace: "pvc-tagger"

---
apiVersion: v1
kind: Service
metadata:
  name: "k8s-pvc-tagger"
  namespace: "pvc-tagger"
  labels:
    app.kubernetes.io/instance: k8s-pvc-tagger
    app.kubernetes.io/name: k8s-pvc-tagger
    app.kubernetes.io/version: 0.1.0
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: "k8s-pvc-tagger"
    app.kubernetes.io/instance: "k8s-pvc-tagger"
  ports:
    - {name: http, port: 8000, targetPort: http}
    - {name: metrics, port: 8001, targetPort: metrics}

---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "k8s-pvc-tagger"
  namespace: "pvc-tagger"
  labels:
    app.kubernetes.io/instance: k8s-pvc-tagger
    app.kubernetes.io/name: k8s-pvc-tagger
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/instance: k8s-pvc-tagger
      app.kubernetes.io/name: k8s-pvc-tagger
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: k8s-pvc-tagger
        app.kubernetes.io/name: k8s-pvc-tagger
    spec:
      serviceAccountName: "k8s-pvc-tagger"
      containers:
        - name: k8s-pvc-tagger
          image: "localhost/pvc-tagger:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - "--lease-id=$(POD_NAME)"
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: http
              containerPort: 8000
              protocol: TCP
            - name: metrics
              containerPort: 8001
              protocol: TCP
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 20m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/instance: k8s-pvc-tagger
              app.kubernetes.io/name: k8s-pvc-tagger
          # Pods that a rollout is about to remove must not count.
          matchLabelKeys: [pod-template-hash]

---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "k8s-pvc-tagger"
  labels:
    app.kubernetes.io/instance: k8s-pvc-tagger
    app.kubernetes.io/name: k8s-pvc-tagger
    app.kubernetes.io/version: 0.1.0
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        resources: [persistentvolumes]
        operations: [UPDATE]
  matchConditions:
    - name: from-the-tagger
      expression: request.userInfo.username == 'system:serviceaccount:pvc-tagger:k8s-pvc-tagger'
  variables:
    - name: own
      expression: "request.resource.resource == 'persistentvolumeclaims' ? 'k8s-pvc-tagger/applied' : 'k8s-pvc-tagger/owned'"
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
  validations:
    - expression: >-
        object.spec == oldObject.spec
        && object.metadata.?labels == oldObject.metadata.?labels
        && object.metadata.?finalizers == oldObject.metadata.?finalizers
        && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
        && object.metadata.?generateName == oldObject.metadata.?generateName
        && variables.before.all(key, key == variables.own || key in variables.after)
        && variables.after.all(key, key == variables.own
        || (key in variables.before && variables.before[key] == variables.after[key]))
      messageExpression: "'pvc-tagger may change only the annotation ' + variables.own"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "k8s-pvc-tagger"
  labels:
    app.kubernetes.io/instance: k8s-pvc-tagger
    app.kubernetes.io/name: k8s-pvc-tagger
    app.kubernetes.io/version: 0.1.0
spec:
  policyName: "k8s-pvc-tagger"
  validationActions: [Deny]
