# Stands for the controller that you already run: the demo plugin, not yet wrapped.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: csi-demo-controller
spec:
  selector:
    matchLabels:
      app: csi-demo-controller
  template:
    metadata:
      labels:
        app: csi-demo-controller
    spec:
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        # Like the provisioner and the attacher, it dials the same socket with or without the lens.
        - name: liveness-probe
          image: registry.k8s.io/sig-storage/livenessprobe:v2.19.0
          args: [--csi-address=/csi/csi.sock]
          volumeMounts:
            - name: socket
              mountPath: /csi
        - name: plugin
          image: csi-lens
          args: [demo-plugin, --endpoint=unix:///csi/csi.sock]
          securityContext:
            readOnlyRootFilesystem: true
          volumeMounts:
            - name: socket
              mountPath: /csi
      volumes:
        - name: socket
          emptyDir: {}
