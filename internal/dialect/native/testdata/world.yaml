apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema: &schema
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                size: {type: integer}
                tags: {type: array, items: {type: string}}
                parts:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items: {type: object, required: [name], properties: {name: {type: string}, count: {type: integer, default: 1}}}
    - {name: v2, served: true, storage: false, schema: *schema}
---
{apiVersion: example.com/v1, kind: Widget, metadata: {name: first, namespace: default}}
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {zone: indoor}
  ownerReferences: [{apiVersion: v1, kind: Namespace, name: default, uid: "1"}]
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: owners, namespace: shop}, data: {suffix: "@example.com"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: blank, namespace: shop}, data: {other: key}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: needs-a, namespace: shop, labels: {role: need}}, data: {key: a}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: needs-b, namespace: shop, labels: {role: need}}, data: {key: b}}
