# For the Prometheus Operator. It gives the same labels as ../prometheus/kubernetes.yml.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: csi-lens
spec:
  namespaceSelector:
    any: true
  selector:
    matchLabels:
      csi-lens: wrap
  podMetricsEndpoints:
    - port: csi-lens
      interval: 15s
      relabelings:
        - targetLabel: job
          replacement: csi-lens
        - targetLabel: workload
          sourceLabels: [__meta_kubernetes_pod_name]
        - targetLabel: node
          sourceLabels: [__meta_kubernetes_pod_node_name]
