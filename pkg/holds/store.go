package holds

import (
	"context"
	"fmt"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/destroy"
	"github.com/holdfast-dev/holdfast/internal/kube"
)

// store is the cluster as the Ledger sees it. Reads are live, and give nil for what does not exist.
type store struct {
	client.Client
	// watch, if set, is told of each content that is read by name or written.
	watch *contentWatch
}

func (s store) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	return s.noting(object, s.Client.Get(ctx, key, object, options...))
}

func (s store) Create(ctx context.Context, object client.Object, options ...client.CreateOption) error {
	return s.noting(object, s.Client.Create(ctx, object, options...))
}

func (s store) Patch(ctx context.Context, object client.Object, patch client.Patch, options ...client.PatchOption) error {
	return s.noting(object, s.Client.Patch(ctx, object, patch, options...))
}

func (s store) noting(object client.Object, err error) error {
	if err == nil {
		s.watch.expect(object)
	}
	return err
}

func (s store) contents(ctx context.Context) ([]*Content, error) { return listContents(ctx, s) }

func listContents(ctx context.Context, c client.Reader) (contents []*Content, _ error) {
	_, err := eachContent(ctx, c, func(content *Content) { contents = append(contents, content) })
	if err != nil {
		return nil, err
	}
	return contents, nil
}

// eachContent returns the list's resourceVersion. A cluster without the CRD has no contents, and no version.
func eachContent(ctx context.Context, c client.Reader, visit func(*Content), options ...client.ListOption) (string, error) {
	version, err := kube.ListEach(ctx, c, func(list *snapshotv1.VolumeSnapshotContentList) []Content { return list.Items }, visit, options...)
	if err != nil && !kube.NotServed(err) {
		return "", fmt.Errorf("listing VolumeSnapshotContents: %w", err)
	}
	return version, nil
}

func (s store) content(ctx context.Context, name string) (*Content, error) {
	return kube.Find[Content](ctx, s, "", name)
}

// driverKnowsGroup reports whether a content's status names a group, which a pre-provisioned one learns only from
// the driver's ListSnapshots. The typed content is older than that field.
func (s store) driverKnowsGroup(ctx context.Context, name string) (bool, error) {
	content := &unstructured.Unstructured{}
	content.SetGroupVersionKind(snapshotv1.SchemeGroupVersion.WithKind("VolumeSnapshotContent"))
	err := s.Get(ctx, client.ObjectKey{Name: name}, content)
	group, _, _ := unstructured.NestedString(content.Object, "status", "volumeGroupSnapshotHandle")
	return group != "", client.IgnoreNotFound(err)
}

func (s store) createContent(ctx context.Context, content *Content) error {
	return s.Create(ctx, content)
}

// patchContent conflicts if the content has changed since it was read.
func (s store) patchContent(ctx context.Context, read, edited *Content) error {
	return s.Patch(ctx, edited, client.MergeFromWithOptions(read, client.MergeFromWithOptimisticLock{}))
}

// eachSnapshot passes every error on: an empty list would make each content look dangling.
func (s store) eachSnapshot(ctx context.Context, visit func(*Snapshot), options ...client.ListOption) error {
	_, err := kube.ListEach(ctx, s, func(list *snapshotv1.VolumeSnapshotList) []Snapshot { return list.Items }, visit, options...)
	return err
}

// snapshotsNamed lists all VolumeSnapshots, and keeps those that are wanted.
func (s store) snapshotsNamed(ctx context.Context, wanted []types.NamespacedName) (map[types.NamespacedName]*Snapshot, error) {
	snapshots := make(map[types.NamespacedName]*Snapshot, len(wanted))
	for _, name := range wanted {
		snapshots[name] = nil
	}
	err := s.eachSnapshot(ctx, func(snapshot *Snapshot) {
		if _, isWanted := snapshots[client.ObjectKeyFromObject(snapshot)]; isWanted {
			snapshots[client.ObjectKeyFromObject(snapshot)] = snapshot
		}
	})
	return snapshots, err
}

// snapshotNamed lists by name, since the controller has the right to list VolumeSnapshots and not to get them.
func (s store) snapshotNamed(ctx context.Context, name types.NamespacedName) (*Snapshot, error) {
	if len(validation.IsDNS1123Label(name.Namespace)) > 0 {
		// A content can name anything.
		return nil, nil
	}
	var list snapshotv1.VolumeSnapshotList
	selector := fields.OneTermEqualSelector("metadata.name", name.Name).String()
	if err := s.List(ctx, &list, &client.ListOptions{Namespace: name.Namespace, Raw: &metav1.ListOptions{FieldSelector: selector}}); err != nil {
		return nil, err
	}
	for i := range list.Items {
		if list.Items[i].Name == name.Name {
			return &list.Items[i], nil
		}
	}
	return nil, nil
}

func (s store) snapshot(ctx context.Context, name types.NamespacedName, uid types.UID) (*Snapshot, error) {
	snapshot, err := s.snapshotNamed(ctx, name)
	if snapshot == nil || snapshot.UID != uid {
		return nil, err
	}
	return snapshot, nil
}

// ListSnapshots returns the VolumeSnapshots of a namespace, or of all with "".
func ListSnapshots(ctx context.Context, c client.Reader, namespace string) ([]Snapshot, error) {
	return kube.ListAll(ctx, c, func(list *snapshotv1.VolumeSnapshotList) []Snapshot { return list.Items }, client.InNamespace(namespace))
}

func (s store) createSnapshot(ctx context.Context, snapshot *Snapshot) error {
	return s.Create(ctx, snapshot)
}

func (s store) deleteSnapshot(ctx context.Context, snapshot *Snapshot, reason string) error {
	return client.IgnoreNotFound(destroy.Snapshot(ctx, s, snapshot, reason))
}

func (s store) claim(ctx context.Context, namespace, name string) (*corev1.PersistentVolumeClaim, error) {
	return kube.Find[corev1.PersistentVolumeClaim](ctx, s, namespace, name)
}

func (s store) finishVolume(ctx context.Context, working *Content, claim *corev1.PersistentVolumeClaim) error {
	return FinishVolume(ctx, s, working, claim)
}

func (s store) secretMissing(ctx context.Context, secret corev1.SecretReference) (bool, error) {
	return SecretMissing(ctx, s, secret)
}

// SecretMissing reports whether a Secret is known not to exist. It never reads its data,
// and a caller without access to Secrets leaves the question to the driver's sidecar.
func SecretMissing(ctx context.Context, c client.Reader, secret corev1.SecretReference) (bool, error) {
	metadata := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
	err := c.Get(ctx, client.ObjectKey{Namespace: secret.Namespace, Name: secret.Name}, metadata)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return apierrors.IsNotFound(err), nil
	}
	return false, err
}
