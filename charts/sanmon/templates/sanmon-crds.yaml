{{- if include "sanmon.mayDefine" (list . "probes.sanmon.dev" "") }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: probes.sanmon.dev
  {{- include "sanmon.kept" . | nindent 2 }}
spec:
  group: sanmon.dev
  scope: Cluster
  names: {kind: Probe, plural: probes}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: Never stored. Sanmon creates one as a dry run to learn which of its webhook registrations kube-apiserver uses.
          type: object
{{- end }}
{{- if include "sanmon.mayDefine" (list . "bypasses.sanmon.dev" "") }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bypasses.sanmon.dev
  {{- include "sanmon.kept" . | nindent 2 }}
spec:
  group: sanmon.dev
  scope: Cluster
  names: {kind: Bypass, plural: bypasses, categories: [sanmon]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Expires, type: string, jsonPath: .status.expires}
        - {name: Opened-By, type: string, jsonPath: .spec.openedBy}
        - {name: Violations, type: integer, jsonPath: .status.scan.violations}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Admits, for a while, what some policies would deny. A scan of what it let in follows.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [reason, duration]
              x-kubernetes-validations:
                - rule: self == oldSelf
                  message: a bypass cannot be changed; delete it and open another
                - rule: has(self.namespaces) && size(self.namespaces) > 0 || has(self.policies) && size(self.policies) > 0
                  message: name the namespaces or the policies to bypass
              properties:
                reason:
                  description: Why it is needed.
                  type: string
                  minLength: 1
                  maxLength: 1024
                duration:
                  description: How long after its creation it expires, such as 30m.
                  type: string
                  maxLength: 32
                  x-kubernetes-validations:
                    - rule: duration(self) > duration('0s') && duration(self) <= duration('24h')
                      message: must be more than 0s and at most 24h
                namespaces:
                  description: Exact names. Without any, the policies are bypassed in every namespace.
                  type: array
                  maxItems: 100
                  items: {type: string, minLength: 1, maxLength: 63}
                policies:
                  description: Exact names. Without any, every policy is bypassed in the namespaces.
                  type: array
                  maxItems: 100
                  items: {type: string, minLength: 1, maxLength: 317}
                openedBy:
                  description: The user who created it. Sanmon's webhook sets this.
                  type: string
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
{{- end }}
