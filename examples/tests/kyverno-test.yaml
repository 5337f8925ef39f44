apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: pinned-images
policies:
  - ../policies/kyverno.yaml
resources:
  - ../manifests/shop.yaml
  - ../manifests/mailer.yaml
results:
  - policy: pinned-images
    rule: autogen-no-latest
    kind: Deployment
    resources: [shop/web]
    result: pass
  - policy: pinned-images
    rule: autogen-no-latest
    kind: Deployment
    resources: [shop/mailer]
    result: fail
