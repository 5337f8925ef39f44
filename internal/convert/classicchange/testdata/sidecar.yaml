apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: sidecar
spec:
  rules:
    - name: tracer
      match: {any: [{resources: {kinds: [Pod]}}]}
      mutate:
        patchStrategicMerge:
          spec:
            initContainers:
              - name: tracer
                image: tracer:3
                args: [--once]
            volumes:
              - name: traces
                hostPath: {path: /var/traces}
