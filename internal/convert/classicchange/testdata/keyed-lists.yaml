apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: keyed-lists
  annotations: {pod-policies.kyverno.io/autogen-controllers: none}
spec:
  rules:
    - name: lists
      match: {any: [{resources: {kinds: [Pod]}}]}
      mutate:
        patchStrategicMerge:
          metadata:
            finalizers: [shop.example/drain]
          spec:
            hostAliases:
              - {ip: 10.0.0.9, hostnames: [ledger]}
            volumes:
              - {name: scratch, $patch: delete}
            containers:
              - (name): "*"
                env: [{name: REGION, value: north}]
                ports: [{containerPort: 9100, protocol: TCP, name: stats}]
