# Prefect's Kubernetes workers for the pools `cpu` and `gpu`, with the permissions that they need in one namespace.
# Set the image and PREFECT_API_URL; see docs/containers.md.
apiVersion: v1
kind: ServiceAccount
metadata: {name: t2f-worker, namespace: t2f}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: t2f-worker, namespace: t2f}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, delete, get, list, watch]}
  - {apiGroups: [""], resources: [pods, pods/log, events], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: t2f-worker, namespace: t2f}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: t2f-worker}
subjects:
  - {kind: ServiceAccount, name: t2f-worker, namespace: t2f}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: t2f-worker, namespace: t2f}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: t2f-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: t2f-worker}
    spec:
      serviceAccountName: t2f-worker
      securityContext: {runAsNonRoot: true}
      containers:
        - &worker
          name: cpu
          args: [prefect, worker, start, --pool, cpu, --type, kubernetes, --install-policy, never]
          image: registry.example.com/t2f:cpu
          env:
            - {name: PREFECT_API_URL, value: "http://prefect.example.com:4200/api"}
            - {name: PREFECT_INTEGRATIONS_KUBERNETES_OBSERVER_NAMESPACES, value: t2f}
            - name: PREFECT_API_AUTH_STRING
              valueFrom:
                secretKeyRef: {name: t2f, key: PREFECT_API_AUTH_STRING, optional: true}
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 1Gi}
        - <<: *worker
          name: gpu
          args: [prefect, worker, start, --pool, gpu, --type, kubernetes, --install-policy, never]
