apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - ingress.yaml
# The gateway answers only to names that it knows.
replacements:
  - source: {kind: Ingress, name: intarsia, fieldPath: spec.rules.0.host}
    targets:
      - select: {kind: Deployment, name: gateway}
        fieldPaths:
          - spec.template.spec.containers.[name=intarsia].env.[name=INTARSIA_ALLOWED_HOST].value
        options: {delimiter: " ", index: 0}
