apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - serviceaccount.yaml
  - controller.yaml
  - leader-election.yaml
  - backups.yaml
