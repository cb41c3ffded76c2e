# Wraps the plugin in each workload labelled `csi-lens: wrap`. List it after a component that adds
# that label and names the plugin's container, as each example's choose/ does.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: install.yaml
    target: &chosen
      kind: Deployment|DaemonSet|StatefulSet
      labelSelector: csi-lens=wrap
  - path: wrap.yaml
    target: *chosen
