apiVersion: apps/v1
kind: Deployment
metadata: {name: proxy}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: scoregate, app.kubernetes.io/component: proxy}
  template:
    metadata:
      labels: {app.kubernetes.io/name: scoregate, app.kubernetes.io/component: proxy}
    spec:
      automountServiceAccountToken: false
      # A Service named scoregate would set SCOREGATE_PORT, and others like it.
      enableServiceLinks: false
      # Longer than --drain-delay and --grace together, so that the bus is flushed.
      terminationGracePeriodSeconds: 50
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: proxy}
      initContainers:
        # The gateway writes into its CA folder, so the Secret is copied there and not mounted there.
        - name: ca
          image: scoregate
          command:
            - sh
            - -ec
            - |
              umask 077
              mkdir -p /data/scoregate/ca
              cat /ca/tls.key /ca/tls.crt > /data/scoregate/ca/mitmproxy-ca.pem
              cat /ca/tls.crt > /data/scoregate/ca/mitmproxy-ca-cert.pem
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: ca, mountPath: /ca, readOnly: true}
            - {name: data, mountPath: /data}
      containers:
        - name: proxy
          image: scoregate
          args: [run, --roles, proxy, --drain-delay, "5", --grace, "25"]
          envFrom:
            - secretRef: {name: scoregate}
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: redis, key: password}
            - {name: REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379/0"}
            # A folder of its own, since the volume's root belongs to root and cannot be made private.
            - {name: SCOREGATE_DATA_DIR, value: /data/scoregate}
          ports:
            - {name: proxy, containerPort: 8080}
            - {name: console, containerPort: 8081}
          readinessProbe:
            httpGet: {path: /healthz, port: console}
            periodSeconds: 5
          # Not /healthz, which is 503 while a model downloads and during a drain.
          startupProbe:
            httpGet: {path: /livez, port: console}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /livez, port: console}
            timeoutSeconds: 5
            periodSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 1536Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # No subPath, which would never be updated.
            - {name: policy, mountPath: /etc/scoregate, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: policy, configMap: {name: policy}}
        - {name: tmp, emptyDir: {sizeLimit: 1Gi}}
        - {name: ca, secret: {secretName: ca, defaultMode: 288}}  # 0440
        # The spool, while Redis is away. It outlives the container, but not the pod.
        - {name: data, emptyDir: {sizeLimit: 4Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: proxy}
spec:
  selector: {app.kubernetes.io/name: scoregate, app.kubernetes.io/component: proxy}
  ports:
    - {name: proxy, port: 8080, targetPort: proxy}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: proxy}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: scoregate, app.kubernetes.io/component: proxy}
