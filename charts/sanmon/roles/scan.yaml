account: sanmon
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
