# Stands for the node plugin that you already run: the demo plugin, not yet wrapped.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: csi-demo-node
spec:
  selector:
    matchLabels:
      app: csi-demo-node
  template:
    metadata:
      labels:
        app: csi-demo-node
    spec:
      automountServiceAccountToken: false
      hostNetwork: true
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: registrar
          image: registry.k8s.io/sig-storage/csi-node-driver-registrar:v2.17.0
          args:
            - --csi-address=/csi/csi.sock
            - --kubelet-registration-path=/var/lib/kubelet/plugins/demo.csi-lens/csi.sock
          volumeMounts:
            - name: socket
              mountPath: /csi
            - name: registration
              mountPath: /registration
        - name: plugin
          image: csi-lens
          args: [demo-plugin, --endpoint=unix:///csi/csi.sock, --node-id=$(NODE_NAME)]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            - name: socket
              mountPath: /csi
            - name: pods
              mountPath: /var/lib/kubelet/pods
              mountPropagation: Bidirectional
      volumes:
        - name: socket
          hostPath:
            path: /var/lib/kubelet/plugins/demo.csi-lens
            type: DirectoryOrCreate
        - name: registration
          hostPath:
            path: /var/lib/kubelet/plugins_registry
            type: Directory
        - name: pods
          hostPath:
            path: /var/lib/kubelet/pods
            type: Directory
