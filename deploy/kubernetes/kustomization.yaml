# Needs four Secrets and an image of your own: see docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: scoregate
resources:
  [namespace.yaml, proxy.yaml, worker.yaml, console.yaml, postgres.yaml, redis.yaml, network.yaml]
images:
  - {name: scoregate, newName: registry.example/scoregate, newTag: 0.1.0}
configMapGenerator:
  - name: policy
    files: [policy.yaml]
    # With a fixed name, a change is reloaded in the running pods, and restarts none.
    options: {disableNameSuffixHash: true}
