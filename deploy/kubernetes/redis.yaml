apiVersion: apps/v1
kind: StatefulSet
metadata: {name: redis}
spec:
  replicas: 1
  serviceName: redis
  selector:
    matchLabels: {app.kubernetes.io/name: scoregate, app.kubernetes.io/component: redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: scoregate, app.kubernetes.io/component: redis}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7.4-alpine
          # The password goes in on standard input, so it is in no process's arguments.
          command:
            - sh
            - -c
            - |
              exec redis-server - --appendonly yes --save "" --maxmemory 1gb --maxmemory-policy noeviction <<END
              requirepass "$REDISCLI_AUTH"
              END
          workingDir: /data
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: redis, key: password}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            exec: {command: [sh, -c, "redis-cli ping | grep -q PONG"]}
            periodSeconds: 5
          livenessProbe:
            tcpSocket: {port: redis}
            failureThreshold: 6
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            # Twice maxmemory, for the fork that rewrites the append-only file.
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 8Gi}
---
apiVersion: v1
kind: Service
metadata: {name: redis}
spec:
  selector: {app.kubernetes.io/name: scoregate, app.kubernetes.io/component: redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
