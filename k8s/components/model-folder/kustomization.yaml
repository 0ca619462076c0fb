# For a closed network. The Descriptor takes its models from your volume claim `models`, which
# holds the folders dinov2 and siglip, and loses its way out to the hub.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: descriptor.yaml
  - patch: |
      $patch: delete
      apiVersion: networking.k8s.io/v1
      kind: NetworkPolicy
      metadata:
        name: to-the-hub
