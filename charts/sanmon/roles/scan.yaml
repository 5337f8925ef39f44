# Scans read what policies read, so they act as the server itself.
account: sanmon
rules:
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingadmissionpolicies, validatingadmissionpolicybindings], verbs: [get, list, watch]}
  - {apiGroups: [wgpolicyk8s.io], resources: [policyreports, clusterpolicyreports], verbs: [get, list, create, update, delete]}
  - {apiGroups: [openreports.io], resources: [reports, clusterreports], verbs: [get, list, create, update, delete]}
ownNamespace:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [sanmon-scan], verbs: [get, patch]}
