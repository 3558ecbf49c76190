# With kube-prometheus-stack, which by default selects only objects that carry its own release label.
serviceMonitor: true
serviceMonitorLabels:
  release: kube-prometheus-stack
prometheusRule:
  enabled: true
  labels:
    release: kube-prometheus-stack
dashboard:
  enabled: true
networkPolicy:
  enabled: true
  metricsFrom:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
