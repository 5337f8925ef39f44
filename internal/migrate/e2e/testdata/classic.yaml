apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: NAME}
spec:
  rules:
    - name: owner
      match:
        any:
          - resources: {kinds: [apps/v1/Deployment], namespaces: [NAME], operations: [CREATE, UPDATE]}
      validate:
        failureAction: Enforce
        allowExistingViolations: false
        message: "foreign-owner: the owner must end with @example.com"
        pattern:
          metadata:
            annotations: {owner: "*@example.com"}
