# A whole configuration for a Prometheus in the cluster, which must be allowed to list and watch pods.
# To add the lens to yours, copy the rule file and the scrape job.
global:
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: csi-lens
    scrape_interval: 15s
    kubernetes_sd_configs:
      - role: pod
        selectors:
          - role: pod
            label: csi-lens=wrap
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_container_port_name]
        regex: csi-lens
        action: keep
      - source_labels: [__meta_kubernetes_namespace]
        target_label: namespace
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: workload
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: node
