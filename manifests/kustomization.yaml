# pvc-tagger without Helm. Copy this directory and edit this file: docs/guides/install.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: pvc-tagger
resources:
  - namespace.yaml
  - pvc-tagger.yaml
images:
  - name: localhost/pvc-tagger
    # Where you pushed the image.
    newName: localhost/pvc-tagger
# The admission policy names the service account inside an expression, which `namespace` does not reach. Without this,
# the right to patch volumes would be unconfined in any other namespace.
replacements:
  - source: {kind: ServiceAccount, name: k8s-pvc-tagger, fieldPath: metadata.namespace}
    targets:
      - select: {kind: ValidatingAdmissionPolicy}
        fieldPaths: ["spec.matchConditions.[name=from-the-tagger].expression"]
        options: {delimiter: ":", index: 2}
