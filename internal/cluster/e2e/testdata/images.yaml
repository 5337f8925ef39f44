apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: classic-images}
spec:
  rules:
    - name: signed
      match: {any: [{resources: {kinds: [Pod], selector: {matchLabels: {checked: images}}}}]}
      verifyImages:
        - failureAction: Enforce
          imageReferences: ["REGISTRY/private/classic*"]
          attestors: [{entries: [{keys: {publicKeys: KEY, rekor: {ignoreTlog: true}}}]}]
---
apiVersion: policies.kyverno.io/v1
kind: ImageValidatingPolicy
metadata: {name: cel-images}
spec:
  matchConstraints:
    objectSelector: {matchLabels: {checked: images}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]
  matchImageReferences: [{glob: "REGISTRY/private/cel*"}]
  credentials: {secrets: [shared]}
  attestors: [{name: release, cosign: {key: {data: KEY}, ctlog: {insecureIgnoreTlog: true}}}]
  validations: [{expression: "images.containers.all(image, verifyImageSignatures(image, [attestors.release]) > 0)", message: not signed}]
---
apiVersion: policies.kyverno.io/v1
kind: NamespacedImageValidatingPolicy
metadata: {name: tenant-images, namespace: other}
spec:
  matchConstraints:
    objectSelector: {matchLabels: {checked: images}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  credentials: {secrets: [sanmon/shared]}
  validations: [{expression: "images.containers.all(image, getImageData(image).config.config.User == '1000')"}]
