# Any number can run, since they share PostgreSQL: see docs/consoles.md.
apiVersion: apps/v1
kind: Deployment
metadata: {name: console}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: scoregate, app.kubernetes.io/component: console}
  template:
    metadata:
      labels: {app.kubernetes.io/name: scoregate, app.kubernetes.io/component: console}
    spec:
      automountServiceAccountToken: false
      # A Service named scoregate would set SCOREGATE_PORT, and others like it.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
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
            matchLabels: {app.kubernetes.io/component: console}
      containers:
        - name: console
          image: scoregate
          args: [run, --roles, console]
          envFrom:
            - secretRef: {name: scoregate}
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: redis, key: password}
            - {name: REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379/0"}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: postgres, key: password}
            # A folder of its own, since the volume's root belongs to root and cannot be made private.
            - {name: SCOREGATE_DATA_DIR, value: /data/scoregate}
          ports:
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
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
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
        - {name: data, emptyDir: {sizeLimit: 1Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: console}
spec:
  selector: {app.kubernetes.io/name: scoregate, app.kubernetes.io/component: console}
  ports:
    - {name: console, port: 8081, targetPort: console}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: console}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: scoregate, app.kubernetes.io/component: console}
