apiVersion: v1
kind: ServiceAccount
metadata: {name: inventory, namespace: other}
---
apiVersion: syncset.gatekeeper.sh/v1alpha1
kind: SyncSet
metadata: {name: accounts}
spec:
  gvks: [{group: "", version: v1, kind: ServiceAccount}]
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: notanaccount}
spec:
  crd: {spec: {names: {kind: NotAnAccount}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package notanaccount
        violation[{"msg": "inventory says no"}] {
          data.inventory.namespace[_].v1.ServiceAccount[input.review.object.metadata.labels.breaks]
        }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: NotAnAccount
metadata: {name: inventory}
spec:
  match: {kinds: [{apiGroups: [""], kinds: [ConfigMap]}]}
