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
