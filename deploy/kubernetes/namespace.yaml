apiVersion: v1
kind: Namespace
metadata:
  name: scoregate
  labels: {pod-security.kubernetes.io/enforce: restricted}
