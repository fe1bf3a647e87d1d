# This folder is both a set of kustomizations and a Helm chart. The templates read the manifests beside them, so there is no second copy.
apiVersion: v2
name: holdfast
description: Holdfast's controller, namespace guard, nightly drill and monitoring. Install it in Velero's namespace.
type: application
# `make dist` packages the chart under the release's version.
version: 0.0.0
keywords: [velero, backup, disaster-recovery, volume-snapshots]
annotations:
  artifacthub.io/license: Apache-2.0
