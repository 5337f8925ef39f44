apiVersion: kyverno.io/v2
kind: CleanupPolicy
metadata: {name: idle, namespace: shop}
spec:
  schedule: "0 3 * * *"
  deletionPropagationPolicy: Foreground
  match: {any: [{resources: {kinds: [Deployment], selector: {matchLabels: {temporary: "true"}}}}]}
  conditions:
    all: [{key: "{{ target.spec.replicas }}", operator: LessThan, value: 1}]
