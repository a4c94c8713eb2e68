# Not run in a cluster by Lenscast's tests: see README.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ service }}
spec:
  replicas: {{ replicas | length }}
  strategy:
{% if needs_gpu %}
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}  # a further pod would wait for a free GPU
{% else %}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
{% endif %}
  selector:
    matchLabels: {app: {{ service }}}
  template:
    metadata:
      labels: {app: {{ service }}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ proxy_timeout + 5 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: {{ service }}}
      containers:
        - name: lenscast
          image: {{ service }}:1  # as you have pushed it
          ports:
            - {name: http, containerPort: {{ container_port }}}
          env:
            - name: LENSCAST_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ service }}, key: token}
          resources:
            requests: {cpu: "1", memory: 1Gi}
{% if needs_gpu %}
            limits: {nvidia.com/gpu: 1}
{% endif %}
          startupProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            timeoutSeconds: 5
          lifecycle:
            preStop:  # the service goes on sending for a moment after a pod is told to end
              exec: {command: [sleep, "5"]}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ service }}
spec:
  selector: {app: {{ service }}}
  ports:
    - {name: http, port: {{ port }}, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ service }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: {{ service }}}
