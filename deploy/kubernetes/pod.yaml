# What the API and every worker have in common. The secret taplake holds TAPLAKE_DATABASE and other credentials.
apiVersion: apps/v1
kind: Deployment
metadata: {name: every}
spec:
  template:
    metadata:
      labels: {app.kubernetes.io/name: taplake}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      serviceAccountName: taplake
      terminationGracePeriodSeconds: 60
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: taplake
          image: taplake
          envFrom:
            - configMapRef: {name: taplake}
            - secretRef: {name: taplake}
          ports:
            - {name: metrics, containerPort: 9090}
          startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 2, failureThreshold: 90}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 5}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      # Local state is only a cache of what the bucket holds.
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
