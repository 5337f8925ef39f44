apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    verbs: [get, list, watch]
  - level: None
    resources: [{group: coordination.k8s.io}]
  - level: RequestResponse
    resources: [{group: apps}, {group: "", resources: [secrets, configmaps]}]
  - level: Metadata
