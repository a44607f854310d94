# A deployment for each stage. None sets replicas, so that applying this again undoes no scaling.
apiVersion: apps/v1
kind: Deployment
metadata: {name: taplake-plan}
spec:
  selector: {matchLabels: {app.kubernetes.io/component: taplake-plan}}
  template:
    metadata: {labels: {app.kubernetes.io/component: taplake-plan}}
    spec:
      containers:
        - name: taplake
          args: [worker, plan, --listen, ":9090"]
          resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 512Mi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: taplake-check}
spec:
  selector: {matchLabels: {app.kubernetes.io/component: taplake-check}}
  template:
    metadata: {labels: {app.kubernetes.io/component: taplake-check}}
    spec:
      containers:
        - name: taplake
          args: [worker, check, --listen, ":9090"]
          resources: {requests: {cpu: "1", memory: 256Mi}, limits: {memory: 1Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: taplake-merge}
spec:
  selector: {matchLabels: {app.kubernetes.io/component: taplake-merge}}
  template:
    metadata: {labels: {app.kubernetes.io/component: taplake-merge}}
    spec:
      containers:
        - name: taplake
          args: [worker, merge, --listen, ":9090"]
          resources: {requests: {cpu: "1", memory: 1Gi}, limits: {memory: 2Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: taplake-derive}
spec:
  selector: {matchLabels: {app.kubernetes.io/component: taplake-derive}}
  template:
    metadata: {labels: {app.kubernetes.io/component: taplake-derive}}
    spec:
      containers:
        - name: taplake
          args: [worker, derive, --listen, ":9090"]
          resources: {requests: {cpu: 500m, memory: 512Mi}, limits: {memory: 2Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: taplake-publish}
spec:
  selector: {matchLabels: {app.kubernetes.io/component: taplake-publish}}
  template:
    metadata: {labels: {app.kubernetes.io/component: taplake-publish}}
    spec:
      containers:
        - name: taplake
          args: [worker, publish, --listen, ":9090"]
          resources: {requests: {cpu: 500m, memory: 512Mi}, limits: {memory: 2Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: taplake-rebuild}
spec:
  selector: {matchLabels: {app.kubernetes.io/component: taplake-rebuild}}
  template:
    metadata: {labels: {app.kubernetes.io/component: taplake-rebuild}}
    spec:
      containers:
        - name: taplake
          args: [worker, rebuild, --listen, ":9090"]
          resources: {requests: {cpu: 250m, memory: 1Gi}, limits: {memory: 2Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: taplake-sync}
spec:
  selector: {matchLabels: {app.kubernetes.io/component: taplake-sync}}
  template:
    metadata: {labels: {app.kubernetes.io/component: taplake-sync}}
    spec:
      containers:
        - name: taplake
          args: [worker, sync, --listen, ":9090", --allow-path, /run/secrets/sources]
          resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 1Gi}}
          # Only sync sees the sources' secrets.
          volumeMounts:
            - {name: sources, mountPath: /run/secrets/sources, readOnly: true}
      volumes:
        - {name: sources, secret: {secretName: taplake-sources, optional: true}}
