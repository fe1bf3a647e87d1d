package story

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/holdfast-dev/holdfast/e2e/kubevirtmodel"
)

// NewMachine makes a VirtualMachine that is stopped, and whose disks are claims.
func (s *Space) NewMachine(name string, disks ...string) *unstructured.Unstructured {
	s.T.Helper()
	s.Apply(`{apiVersion: kubevirt.io/v1, kind: VirtualMachine, metadata: {namespace: %s, name: %s}, spec: {disks: [%s]}}`, s.Name, name, strings.Join(disks, ", "))
	return s.Custom(kubevirtmodel.Core, kubevirtmodel.Machine, name)
}

// NewInstance makes a VirtualMachineInstance that has been given a node.
func (s *Space) NewInstance(name string, owners ...metav1.OwnerReference) *unstructured.Unstructured {
	s.T.Helper()
	instance := &unstructured.Unstructured{Object: map[string]any{"apiVersion": kubevirtmodel.Core, "kind": kubevirtmodel.Instance}}
	instance.SetNamespace(s.Name)
	instance.SetName(name)
	instance.SetOwnerReferences(owners)
	s.Create(instance)
	s.Patch(instance, `{"metadata":{"labels":{"kubevirt.io/nodeName":"node"}}}`)
	return instance
}

// RunMachine makes a VM as KubeVirt runs it, with the disk NAME-root and the hotplugged disk NAME-data. Both have "frozen" as data
// between its backup hooks, and "thawed" at other times. freezerFlags are added to the pre hook.
func (s *Space) RunMachine(name string, freezerFlags ...string) {
	s.T.Helper()
	root, data := name+"-root", name+"-data"
	files := []string{s.NewClaim(root).Write("thawed").File(), s.NewClaim(data).Write("thawed").File()}
	machine := s.NewMachine(name, root, data)
	instance := s.NewInstance(name, *metav1.NewControllerRef(machine, machine.GroupVersionKind()))

	launcher := s.Pod("virt-launcher-"+name, root)
	launcher.Labels = map[string]string{"kubevirt.io": "virt-launcher"}
	launcher.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(instance, instance.GroupVersionKind())}
	freeze, err := json.Marshal(append([]string{"/usr/bin/virt-freezer", "--freeze"}, freezerFlags...))
	require.NoError(s.T, err)
	launcher.Annotations = map[string]string{"pre.hook.backup.velero.io/command": string(freeze), "post.hook.backup.velero.io/command": `["/usr/bin/virt-freezer", "--unfreeze"]`}
	launcher.Spec.NodeName = s.NodeThatExecutes(func(command []string) error {
		state := []byte("thawed")
		if slices.Contains(command, "--freeze") {
			state = []byte("frozen")
		}
		return errors.Join(os.WriteFile(files[0], state, 0o644), os.WriteFile(files[1], state, 0o644))
	})
	s.Create(launcher)

	attachment := s.Pod("hp-volume-"+name, data)
	attachment.Labels = map[string]string{"kubevirt.io": "hotplug-disk"}
	attachment.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(launcher, corev1.SchemeGroupVersion.WithKind("Pod"))}
	s.Create(attachment)
}

// StartKubeVirt runs the model of KubeVirt's snapshot controllers in the namespace. settle waits until they have nothing left to do.
func (s *Space) StartKubeVirt() (settle func()) {
	controller := kubevirtmodel.Controller{Client: s.Client, Namespace: s.Name}
	go wait.UntilWithContext(s.T.Context(), func(ctx context.Context) {
		_, _ = controller.Reconcile(ctx) // The next round makes up for a conflict, and settle shows an error that stays.
	}, 300*time.Millisecond)
	return func() {
		s.T.Helper()
		Eventually(s.T, func(t require.TestingT) {
			changed, err := controller.Reconcile(s.T.Context())
			require.NoError(t, err)
			require.False(t, changed)
		})
	}
}
