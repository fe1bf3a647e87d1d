# The names and scope of KubeVirt's kinds, without their schemas, and the one rule of its admission that a restore meets.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: virtualmachines.kubevirt.io}
spec:
  group: kubevirt.io
  scope: Namespaced
  names: {kind: VirtualMachine, plural: virtualmachines}
  versions: [{name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: virtualmachineinstances.kubevirt.io}
spec:
  group: kubevirt.io
  scope: Namespaced
  names: {kind: VirtualMachineInstance, plural: virtualmachineinstances}
  versions: [{name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: virtualmachinesnapshots.snapshot.kubevirt.io}
spec:
  group: snapshot.kubevirt.io
  scope: Namespaced
  names: {kind: VirtualMachineSnapshot, plural: virtualmachinesnapshots}
  versions: [{name: v1beta1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: virtualmachinesnapshotcontents.snapshot.kubevirt.io}
spec:
  group: snapshot.kubevirt.io
  scope: Namespaced
  names: {kind: VirtualMachineSnapshotContent, plural: virtualmachinesnapshotcontents}
  versions: [{name: v1beta1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: virtualmachinerestores.snapshot.kubevirt.io}
spec:
  group: snapshot.kubevirt.io
  scope: Namespaced
  names: {kind: VirtualMachineRestore, plural: virtualmachinerestores}
  versions: [{name: v1beta1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: kubevirt-model, labels: {velero.io/exclude-from-backup: "true"}}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [kubevirt.io], apiVersions: [v1], operations: [CREATE], resources: [virtualmachineinstances]}]
  validations:
    - expression: "!has(object.metadata.labels) || !('kubevirt.io/nodeName' in object.metadata.labels)"
      message: only KubeVirt may say where an instance runs
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: kubevirt-model, labels: {velero.io/exclude-from-backup: "true"}}
spec: {policyName: kubevirt-model, validationActions: [Deny]}
