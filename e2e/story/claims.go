package story

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	groupv1beta2 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumegroupsnapshot/v1beta2"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/e2e/csidriver"
)

// Option edits a claim, a snapshot or a group snapshot before it is created.
type Option func(client.Object)

// Class sets a claim's StorageClass, a snapshot's VolumeSnapshotClass or a group's VolumeGroupSnapshotClass.
func Class(name string) Option {
	return func(object client.Object) {
		switch typed := object.(type) {
		case *corev1.PersistentVolumeClaim:
			typed.Spec.StorageClassName = &name
		case *snapshotv1.VolumeSnapshot:
			typed.Spec.VolumeSnapshotClassName = &name
		case *groupv1beta2.VolumeGroupSnapshot:
			typed.Spec.VolumeGroupSnapshotClassName = &name
		}
	}
}

// Labels sets an object's labels.
func Labels(labels map[string]string) Option {
	return func(object client.Object) { object.SetLabels(labels) }
}

// Annotations sets an object's annotations.
func Annotations(annotations map[string]string) Option {
	return func(object client.Object) { object.SetAnnotations(annotations) }
}

// Spec edits a claim's spec.
func Spec(edit func(*corev1.PersistentVolumeClaimSpec)) Option {
	return func(object client.Object) {
		if claim, is := object.(*corev1.PersistentVolumeClaim); is {
			edit(&claim.Spec)
		}
	}
}

// Claim is a claim's name.
type Claim struct {
	space *Space
	Name  string
}

// Claim refers to a claim without making it.
func (s *Space) Claim(name string) *Claim { return &Claim{space: s, Name: name} }

// ClaimSpec asks for 1 GiB of class lab.
func ClaimSpec() corev1.PersistentVolumeClaimSpec {
	return corev1.PersistentVolumeClaimSpec{
		StorageClassName: ptr.To("lab"), AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}
}

// NewClaim makes a claim.
func (s *Space) NewClaim(name string, options ...Option) *Claim {
	s.T.Helper()
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: s.Meta(name), Spec: ClaimSpec()}
	for _, option := range options {
		option(claim)
	}
	s.Create(claim)
	return s.Claim(name)
}

// Clone makes a claim from a snapshot.
func (s *Space) Clone(snapshot string, options ...Option) *Claim {
	s.T.Helper()
	return s.NewClaim(Unique("clone"), append(options, Spec(func(spec *corev1.PersistentVolumeClaimSpec) {
		spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: ptr.To(snapshotv1.GroupName), Kind: "VolumeSnapshot", Name: snapshot}
	}))...)
}

// Object returns the claim, or nil if it does not exist.
func (c *Claim) Object() *corev1.PersistentVolumeClaim {
	c.space.T.Helper()
	return Find[corev1.PersistentVolumeClaim](c.space.Cluster, c.space.Name, c.Name)
}

// Volume waits until the claim is bound, and returns its volume.
func (c *Claim) Volume() *corev1.PersistentVolume {
	c.space.T.Helper()
	bound := Await(c.space.Cluster, c.space.Name, c.Name, func(claim *corev1.PersistentVolumeClaim) bool { return claim.Status.Phase == corev1.ClaimBound })
	return Get[corev1.PersistentVolume](c.space.Cluster, "", bound.Spec.VolumeName)
}

// File returns where storage keeps the claim's data.
func (c *Claim) File() string {
	c.space.T.Helper()
	return filepath.Join(c.space.Lab.Storage.Volume(c.Volume().Spec.CSI.VolumeHandle), "data")
}

// Write replaces the claim's data.
func (c *Claim) Write(data string) *Claim {
	c.space.T.Helper()
	require.NoError(c.space.T, os.WriteFile(c.File(), []byte(data), 0o644))
	return c
}

// Read returns the claim's data, which is "" for a blank volume.
func (c *Claim) Read() string {
	c.space.T.Helper()
	file := c.File()
	require.DirExists(c.space.T, filepath.Dir(file))
	data, err := os.ReadFile(file)
	if !errors.Is(err, fs.ErrNotExist) {
		require.NoError(c.space.T, err)
	}
	return string(data)
}

// Schedule does for a late-binding claim what the scheduler does for its first pod.
func (c *Claim) Schedule() *Claim {
	c.space.T.Helper()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: Unique("node")}}
	c.space.Create(node)
	c.space.Patch(c.Object(), `{"metadata":{"annotations":{"volume.kubernetes.io/selected-node":"`+node.Name+`"}}}`)
	return c
}

// StorageClass makes a class of the lab's driver, and returns its name.
func (c *Cluster) StorageClass(binding storagev1.VolumeBindingMode) string {
	c.T.Helper()
	// The name comes after "lab", which so stays the class of a claim that Holdfast must choose one for.
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: Unique("own-class")}, Provisioner: csidriver.Name, VolumeBindingMode: &binding}
	c.Create(class)
	return class.Name
}
