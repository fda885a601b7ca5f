# Nothing comes in but what is listed. Egress is open, since providers have no fixed addresses.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny-ingress}
spec:
  podSelector: {}
  policyTypes: [Ingress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: proxy}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: scoregate, app.kubernetes.io/component: proxy}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {scoregate-client: "true"}
      ports: [{port: 8080}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: console}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: scoregate, app.kubernetes.io/component: console}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {scoregate-console: "true"}
      ports: [{port: 8081}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: redis}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: scoregate, app.kubernetes.io/component: redis}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: scoregate}
      ports: [{port: 6379}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: postgres}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: scoregate, app.kubernetes.io/component: postgres}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: scoregate, app.kubernetes.io/component: console}
      ports: [{port: 5432}]
