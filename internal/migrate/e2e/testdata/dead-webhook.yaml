# Nothing listens at ADDRESS.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: NAME}
webhooks:
  - name: edits.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {url: "https://ADDRESS"}
    rules:
      - {apiGroups: [constraints.gatekeeper.sh], apiVersions: ["*"], resources: [ownerNAME], operations: [UPDATE]}
  - name: requests.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {url: "https://ADDRESS"}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: NAME}
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE]}
