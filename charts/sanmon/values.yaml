# No image is published. Build the Dockerfile and put the result where your nodes can pull it.
image: sanmon:local
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Leave out the Deployment and its Service, for a process that runs elsewhere.
external: false
# Run beside Kyverno or Gatekeeper: log every decision, deny and mutate nothing.
shadow: false
# Make only the leader ready. A change of leader is then a gap in service.
leaderOnly: false

replicas: 2
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 1Gi}
priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}

webhookTimeout: 10s
cacheResyncPeriod: 15m
# Requests in these namespaces are never sent to Sanmon. Its own is always added.
excludeNamespaces: [kube-system]
# The namespaces whose PolicyExceptions count, with wildcards; [] for none. An exception can exempt objects of any namespace.
exceptionNamespaces: ["*"]
# NAMESPACE/NAME of the ConfigMap with Kyverno's exclusions. Whoever can write it can switch off Kyverno's policies,
# so by default it is kyverno/kyverno only if that exists already, and otherwise "kyverno" in Sanmon's namespace.
kyvernoConfig: ""
# Hosts, or host:port, that policies may call. Wildcards are allowed.
allowHosts: []
# More flags for sanmon serve, and the files that they name.
extraArgs: []
extraVolumes: []
extraVolumeMounts: []

tls:
  # A Secret that someone else keeps, such as cert-manager. By default Sanmon makes and rotates its own.
  secret: ""
  # A ConfigMap whose ca.crt signed kube-apiserver's client certificate. If set, that certificate is required.
  clientCAConfigMap: ""
  # The common names that it may have. By default, any.
  clientNames: []

# What the leader does in the background. One that is off has no account and no rights.
# Each starts with the rules in roles/. extraRules adds to them, as does a ClusterRole with one of its labels.
controllers:
  scan: {enabled: true, extraRules: []}
  generate: {enabled: true, extraRules: []}
  mutate-existing: {enabled: true, extraRules: []}
  cleanup: {enabled: true, extraRules: []}
  # It acts only for policies that ask for a native one.
  vap: {enabled: true, extraRules: []}

# The Secrets that image policies may read. Each of the first two is a name in this namespace, or namespace/name.
images:
  # Registry credentials for all policies.
  pullSecrets: []
  # Credentials and public keys that policies name.
  policySecrets: []
  # Names of Pods' own imagePullSecrets, in any namespace.
  podSecrets: []

crds:
  # Define the Kyverno and Gatekeeper kinds that the cluster lacks.
  install: true

rbac:
  # Let policies read what the built-in role "view" can, which leaves out Secrets.
  view: true
  # ClusterRoles with one of these labels set to "true" add to what policies can read.
  aggregateLabels:
    - rbac.sanmon.dev/aggregate-to-sanmon
    - rbac.kyverno.io/aggregate-to-admission-controller
    - rbac.kyverno.io/aggregate-to-reports-controller
  # More rules for Sanmon's service account.
  extraRules: []
  # Your own parameter kinds, as {apiGroups, resources}, for the role sanmon:parameter-editor.
  parameterResources: []

monitoring:
  # These two need the Prometheus operator.
  podMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  labels: {}
