# Tags written on the claim itself. JSON and CSV work too.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ledger
  namespace: payments
  labels:
    app.kubernetes.io/name: postgres
  annotations:
    k8s-pvc-tagger/tags: |
      owner: ledger-team
      app: {{ index .Labels "app.kubernetes.io/name" }}
      backup: hourly
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: gp3
  resources:
    requests:
      storage: 100Gi
