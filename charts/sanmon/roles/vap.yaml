account: sanmon-vap
rules:
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingadmissionpolicies, validatingadmissionpolicybindings], verbs: [list, watch, create, update, delete]}
  # A dry run of one shows that kube-apiserver has loaded them.
  - {apiGroups: [sanmon.dev], resources: [probes], verbs: [create]}
  # kube-apiserver takes a policy with parameters only from someone who may read those.
  - {apiGroups: [constraints.gatekeeper.sh], resources: ["*"], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get]}
