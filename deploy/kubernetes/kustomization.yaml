# taplake alone: Kafka, PostgreSQL, the bucket and Trino are yours. docs/deploy.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: taplake
resources: [api.yaml, workers.yaml, autoscaling.yaml]
patches:
  - {path: pod.yaml, target: {kind: Deployment}}
images:
  - {name: taplake, newName: registry.example.com/taplake, newTag: dev}
configMapGenerator:
  - name: taplake
    literals:
      - TAPLAKE_KAFKA=kafka.example.com:9092
      - TAPLAKE_WAREHOUSE=s3://example-bucket/lake
      - AWS_REGION=us-east-1
