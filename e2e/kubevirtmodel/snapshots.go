// Package kubevirtmodel is a model of the parts of KubeVirt, and of its Velero plugin, that a backup and a restore meet. It is neither of them.
package kubevirtmodel

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// KubeVirt's API versions and kinds.
const (
	Core      = "kubevirt.io/v1"
	Snapshots = "snapshot.kubevirt.io/v1beta1"

	Machine  = "VirtualMachine"
	Instance = "VirtualMachineInstance"
	Snapshot = "VirtualMachineSnapshot"
	Content  = "VirtualMachineSnapshotContent"
	Restore  = "VirtualMachineRestore"
)

// object has the fields that the model reads, of all its kinds.
type object struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              spec    `json:"spec"`
	Status            *status `json:"status,omitempty"`
}

type spec struct {
	// Disks stands in for a VM's template. It names claims.
	Disks           []string         `json:"disks,omitempty"`
	Source          named            `json:"source,omitzero"`
	FailureDeadline *metav1.Duration `json:"failureDeadline,omitempty"`
	SnapshotName    string           `json:"virtualMachineSnapshotName,omitempty"`
	VolumeBackups   []volumeBackup   `json:"volumeBackups,omitempty"`
}

type named struct {
	Name string `json:"name"`
}

type volumeBackup struct {
	Volume   string `json:"volumeName"`
	Snapshot string `json:"volumeSnapshotName"`
}

type status struct {
	Phase        string    `json:"phase,omitempty"`
	SourceUID    types.UID `json:"sourceUID,omitempty"`
	ContentName  string    `json:"virtualMachineSnapshotContentName,omitempty"`
	CreationTime string    `json:"creationTime,omitempty"`
	ReadyToUse   bool      `json:"readyToUse"`
	Complete     bool      `json:"complete,omitempty"`
}

// Controller does in one namespace what KubeVirt's snapshot and restore controllers do. A rollback ends with new claims, and leaves the VM as it is.
type Controller struct {
	Client    client.Client
	Namespace string
}

// Reconcile looks at each object once, and reports whether that changed anything.
func (c Controller) Reconcile(ctx context.Context) (changed bool, err error) {
	for kind, reconcile := range map[string]func(context.Context, object, *status) error{Snapshot: c.snapshot, Content: c.content, Restore: c.restore} {
		list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": Snapshots, "kind": kind + "List"}}
		if err := c.Client.List(ctx, list, client.InNamespace(c.Namespace)); err != nil {
			return false, err
		}
		for _, item := range list.Items {
			wrote, itemErr := c.reconcileOne(ctx, &item, reconcile)
			changed, err = changed || wrote, errors.Join(err, itemErr)
		}
	}
	return changed, err
}

func (c Controller) reconcileOne(ctx context.Context, item *unstructured.Unstructured, reconcile func(context.Context, object, *status) error) (bool, error) {
	var seen object
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &seen); err != nil {
		return false, err
	}
	next := ptr.Deref(seen.Status, status{})
	if err := reconcile(ctx, seen, &next); err != nil || seen.Status != nil && next == *seen.Status {
		return false, err
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]string{"resourceVersion": seen.ResourceVersion}, "status": next})
	if err != nil {
		return false, err
	}
	return true, c.Client.Status().Patch(ctx, item, client.RawPatch(types.MergePatchType, patch))
}

// snapshot knows its content by its status, or else by its own UID. Without one it takes the VM as it is now.
func (c Controller) snapshot(ctx context.Context, snapshot object, next *status) error {
	contentName := cmp.Or(next.ContentName, "vmsnapshot-content-"+string(snapshot.UID))
	machine, machineErr := c.find(ctx, Core, Machine, snapshot.Spec.Source.Name)
	content, contentErr := c.find(ctx, Snapshots, Content, contentName)
	if err := errors.Join(machineErr, contentErr); err != nil {
		return err
	}
	if machine != nil {
		next.SourceUID = machine.UID
	}
	if content != nil && content.Status != nil {
		next.ContentName, next.CreationTime, next.ReadyToUse = content.Name, content.Status.CreationTime, content.Status.ReadyToUse
	}
	switch {
	case hasFailed(snapshot):
		next.Phase = "Failed"
		if content != nil {
			return c.Client.Delete(ctx, c.reference(Snapshots, Content, contentName))
		}
	case next.Phase == "Succeeded" || next.CreationTime != "":
		next.Phase = "Succeeded"
	default:
		next.Phase = "InProgress"
		if machine != nil && content == nil {
			return c.createContent(ctx, contentName, snapshot, machine.Spec.Disks)
		}
	}
	return nil
}

func hasFailed(snapshot object) bool {
	phase := ptr.Deref(snapshot.Status, status{}).Phase
	deadline := ptr.Deref(snapshot.Spec.FailureDeadline, metav1.Duration{Duration: 5 * time.Minute}).Duration
	return phase == "Failed" || phase != "Succeeded" && deadline != 0 && time.Since(snapshot.CreationTimestamp.Time) > deadline
}

func (c Controller) createContent(ctx context.Context, name string, snapshot object, disks []string) error {
	wanted := spec{SnapshotName: snapshot.Name}
	for _, disk := range disks {
		wanted.VolumeBackups = append(wanted.VolumeBackups, volumeBackup{disk, fmt.Sprintf("vmsnapshot-%s-volume-%s", snapshot.UID, disk)})
	}
	content := c.reference(Snapshots, Content, name)
	var err error
	if content.Object["spec"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&wanted); err != nil {
		return err
	}
	return c.Client.Create(ctx, content)
}

// content takes each VolumeSnapshot that is missing, unless its status says that it has done so before.
func (c Controller) content(ctx context.Context, content object, next *status) error {
	snapshot, err := c.find(ctx, Snapshots, Snapshot, content.Spec.SnapshotName)
	if err != nil || snapshot != nil && hasFailed(*snapshot) {
		return err
	}
	next.ReadyToUse = true
	for _, volume := range content.Spec.VolumeBackups {
		taken := &snapshotv1.VolumeSnapshot{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: volume.Snapshot}}
		err := c.Client.Get(ctx, client.ObjectKeyFromObject(taken), taken)
		if apierrors.IsNotFound(err) && next.CreationTime == "" && snapshot != nil {
			taken.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(&content, content.GroupVersionKind())}
			taken.Spec = snapshotv1.VolumeSnapshotSpec{Source: snapshotv1.VolumeSnapshotSource{PersistentVolumeClaimName: &volume.Volume}, VolumeSnapshotClassName: new("lab")}
			err = c.Client.Create(ctx, taken)
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		next.ReadyToUse = next.ReadyToUse && taken.Status != nil && ptr.Deref(taken.Status.ReadyToUse, false)
	}
	if next.ReadyToUse && next.CreationTime == "" {
		next.CreationTime = time.Now().UTC().Format(time.RFC3339Nano)
	}
	return nil
}

// restore makes the claim RestoredDisk of each disk, unless its status says that it is complete.
func (c Controller) restore(ctx context.Context, restore object, next *status) error {
	snapshot, err := c.find(ctx, Snapshots, Snapshot, restore.Spec.SnapshotName)
	if next.Complete || snapshot == nil || snapshot.Status == nil || !snapshot.Status.ReadyToUse {
		return err
	}
	machine, machineErr := c.find(ctx, Core, Machine, snapshot.Spec.Source.Name)
	content, contentErr := c.find(ctx, Snapshots, Content, snapshot.Status.ContentName)
	if machine == nil || content == nil || machine.UID != snapshot.Status.SourceUID {
		return errors.Join(machineErr, contentErr)
	}
	for _, volume := range content.Spec.VolumeBackups {
		claim := &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: RestoredDisk(&restore, volume.Volume)},
			Spec: corev1.PersistentVolumeClaimSpec{
				StorageClassName: new("lab"), AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources:  corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
				DataSource: &corev1.TypedLocalObjectReference{APIGroup: new(snapshotv1.GroupName), Kind: "VolumeSnapshot", Name: volume.Snapshot},
			},
		}
		if err := client.IgnoreAlreadyExists(c.Client.Create(ctx, claim)); err != nil {
			return err
		}
	}
	next.Complete = true
	return nil
}

// RestoredDisk names the claim that a VirtualMachineRestore makes for a disk.
func RestoredDisk(restore metav1.Object, disk string) string {
	return fmt.Sprintf("restore-%s-%s", restore.GetUID(), disk)
}

func (c Controller) reference(apiVersion, kind, name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"namespace": c.Namespace, "name": name}}}
}

// find returns nil for an object that does not exist.
func (c Controller) find(ctx context.Context, apiVersion, kind, name string) (*object, error) {
	item := c.reference(apiVersion, kind, name)
	if err := c.Client.Get(ctx, client.ObjectKeyFromObject(item), item); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	found := &object{}
	return found, runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, found)
}
