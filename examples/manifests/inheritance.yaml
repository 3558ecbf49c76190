# Tags for claims that nobody edits: on their StorageClass, Namespace and StatefulSet.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: gp3
  annotations:
    k8s-pvc-tagger/tags: tier=standard
provisioner: ebs.csi.aws.com
---
apiVersion: v1
kind: Namespace
metadata:
  name: payments
  labels:
    billing: internal
    cost-center: "4200"
  annotations:
    k8s-pvc-tagger/tags: owner=payments
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: queue
  namespace: payments
  annotations:
    k8s-pvc-tagger/tags: app=queue,replica={{ .Name | trimPrefix "data-queue-" }}
spec:
  serviceName: queue
  selector:
    matchLabels: {app: queue}
  template:
    metadata:
      labels: {app: queue}
    spec:
      containers:
        - name: queue
          image: example.invalid/queue
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        storageClassName: gp3
        resources:
          requests:
            storage: 20Gi
