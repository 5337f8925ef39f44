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
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              default: {}
              properties:
                size: {type: integer, default: 3}
                ratio: {type: number}
                colour: {type: string}
                note: {type: string, nullable: true, default: none}
                port: {x-kubernetes-int-or-string: true}
                parts:
                  type: array
                  items: {type: object, default: {name: spare}, properties: {name: {type: string}, count: {type: integer, default: 1}}}
                byName:
                  type: object
                  additionalProperties: {type: object, properties: {weight: {type: integer, default: 5}}}
                free:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties: {strict: {type: object, properties: {kept: {type: string}}}}
                template: {type: object, x-kubernetes-embedded-resource: true, properties: {spec: {type: object}}}
