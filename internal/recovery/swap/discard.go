package swap

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/destroy"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/volumes"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
	"github.com/holdfast-dev/holdfast/pkg/trash"
)

// IsCopy reports whether a claim is a temporary one that was provisioned from a snapshot by Provision.
func IsCopy(claim *corev1.PersistentVolumeClaim) bool {
	return IsTemporary(claim.Name) && claim.Annotations[keys.CopyOf] != "" && holds.SourceSnapshot(claim) != ""
}

// disposal is what may be done to a temporary claim and its volume.
type disposal struct {
	// refusal says why both must stay.
	refusal string
	// freeVolume says that the volume needs reclaim policy Delete in order to go with the claim.
	freeVolume bool
}

const onlyACopy = "it is a temporary copy of a snapshot, which no application has had"

// decideDisposal takes a claim, and the volume that it names or that was made for it, which may be nil.
func decideDisposal(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) disposal {
	if !IsCopy(claim) {
		return disposal{refusal: "Holdfast did not make it"}
	}
	return decideVolumeOfCopy(claim, volume)
}

// decideVolumeOfCopy takes a claim that is known to have been made only for a copy.
func decideVolumeOfCopy(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) disposal {
	switch {
	case !belongsTo(volume, claim):
		return disposal{}
	case !volumes.ProvisionedFor(volume, claim) && !volumes.Retained(volume):
		return disposal{refusal: "Kubernetes bound it to PersistentVolume " + volume.Name + ", which has other data and would go with it"}
	case !volumes.ProvisionedFor(volume, claim):
		return disposal{}
	}
	if _, noted := readNote(volume); noted {
		return disposal{refusal: "a swap has begun to move its volume"}
	}
	return disposal{freeVolume: volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete || trash.HasMarks(volume)}
}

// Discard removes temporary claims, with their volumes and the VolumeSnapshots that were made for them, and waits until they have gone.
// A claim need not exist.
func (w Swapper) Discard(ctx context.Context, names ...string) error {
	if len(names) == 0 {
		return nil
	}
	volumeOf := make([]string, len(names))
	errs := w.Ledger.Each(len(names), func(i int) error {
		late := w.letProvisioningEnd(ctx, names[i])
		return errors.Join(late, kube.Until(ctx, func() (string, error) {
			waitingFor, err := w.discard(ctx, names[i], &volumeOf[i])
			if mayPass(err) {
				return "the API server to accept a write: " + err.Error(), nil
			}
			return waitingFor, err
		}))
	})
	errs = append(errs, w.retireWorkingSnapshots(ctx, names))
	for _, name := range slices.DeleteFunc(volumeOf, func(name string) bool { return name == "" }) {
		_, err := kube.UntilObject(ctx, w.Client, "", name, func(volume *corev1.PersistentVolume) (string, error) {
			if volume == nil {
				return "", nil
			}
			return "storage to delete PersistentVolume " + name, nil
		})
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// provisioningPatience is how long storage gets to finish a copy that is no longer wanted.
const provisioningPatience = time.Minute

// letProvisioningEnd waits for a volume that storage is making in a class with reclaim policy Retain. If its claim went first,
// it would come afterwards, and stay. The error says that this may happen.
func (w Swapper) letProvisioningEnd(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, provisioningPatience)
	defer cancel()
	var coming string
	inspector := snapshots.Inspector{Client: w.Client}
	// Whatever keeps this from looking keeps the claim from being deleted too, and is reported there.
	_ = kube.Until(ctx, func() (string, error) {
		known, err := inspector.Claim(ctx, w.Namespace, name, snapshots.Origin{})
		if err != nil {
			return "", err
		}
		retains := known.Class != nil && ptr.Deref(known.Class.ReclaimPolicy, "") == corev1.PersistentVolumeReclaimRetain
		if !retains || !isUnderWay(snapshots.JudgeClaim(known, time.Now())) {
			coming = ""
			return "", nil
		}
		coming = "pvc-" + string(known.Claim.UID)
		return "storage to finish the volume of PVC " + name + ", so that it can be removed", nil
	})
	if coming != "" {
		return fmt.Errorf("storage is still making PersistentVolume %s, whose reclaim policy is Retain. When it is there, set that to Delete", coming)
	}
	return nil
}

// stillWorking has the codes with which a driver says, or the provisioner assumes, that a call goes on in storage.
var stillWorking = regexp.MustCompile(`code = (DeadlineExceeded|Aborted|Canceled)\b`)

func isUnderWay(verdict snapshots.Verdict) bool {
	return verdict.State == snapshots.StateWaiting || verdict.State == snapshots.StateErring && stillWorking.MatchString(verdict.Cause)
}

// discard takes one step. going gets the name of a volume that goes with the claim.
func (w Swapper) discard(ctx context.Context, name string, going *string) (waitingFor string, _ error) {
	claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, w.Client, w.Namespace, name)
	if claim == nil {
		return "", err
	}
	volume, err := w.MakeDisposable(ctx, claim)
	if err != nil {
		return "", err
	}
	if volume != nil {
		*going = volume.Name
	}
	if claim.DeletionTimestamp == nil {
		err = client.IgnoreNotFound(destroy.Claim(ctx, w.Client, claim, onlyACopy))
	}
	return goingOf(claim), err
}

// MakeDisposable makes a temporary claim's volume go with it, whatever its class and the trash say. It returns that volume, if there is one.
func (w Swapper) MakeDisposable(ctx context.Context, claim *corev1.PersistentVolumeClaim) (*corev1.PersistentVolume, error) {
	name := claim.Spec.VolumeName
	if name == "" {
		// The provisioner makes the volume a moment before the claim names it.
		name = "pvc-" + string(claim.UID)
	}
	volume, err := kube.Find[corev1.PersistentVolume](ctx, w.Client, "", name)
	if err != nil {
		return nil, err
	}
	verdict := decideDisposal(claim, volume)
	switch {
	case verdict.refusal != "":
		return nil, fmt.Errorf("PVC %s stays: %s", kube.Name(claim), verdict.refusal)
	case verdict.freeVolume:
		return volume, free(ctx, w.Client, volume)
	case !belongsTo(volume, claim) || volumes.Retained(volume):
		return nil, nil
	}
	return volume, nil
}

func free(ctx context.Context, c client.Writer, volume *corev1.PersistentVolume) error {
	unmark := func(edited *corev1.PersistentVolume) { trash.Clear(edited) }
	return destroy.SetVolumePolicy(ctx, c, volume, corev1.PersistentVolumeReclaimDelete, unmark, onlyACopy)
}

// FreeStaged makes the volume of a claim in a staging namespace go with it, unless a swap has begun to move it.
// It goes by the name that the provisioner gives, as a volume that Velero bound to the claim may be the original.
func FreeStaged(ctx context.Context, c client.Client, claim *corev1.PersistentVolumeClaim) error {
	volume, err := kube.Find[corev1.PersistentVolume](ctx, c, "", "pvc-"+string(claim.UID))
	if err != nil || !decideVolumeOfCopy(claim, volume).freeVolume {
		return err
	}
	return free(ctx, c, volume)
}

// retireWorkingSnapshots tells the ledger that some claims will not come, which it would otherwise wait ten minutes for.
func (w Swapper) retireWorkingSnapshots(ctx context.Context, claims []string) error {
	standings, err := w.Ledger.Survey(ctx, nil)
	if err != nil {
		return err
	}
	handles := map[holds.Handle]bool{}
	for _, standing := range standings {
		for _, entry := range standing.Entries {
			content := entry.Content
			if entry.Role != holds.RoleWorking || content.Spec.VolumeSnapshotRef.Namespace != w.Namespace || !slices.Contains(claims, content.Annotations[keys.Claim]) {
				continue
			}
			handles[standing.Handle] = true
			if err := w.Ledger.SawClaim(ctx, content); err != nil {
				return err
			}
		}
	}
	if len(handles) == 0 {
		return nil
	}
	_, err = w.Ledger.Settle(ctx, holds.SettleOptions{Only: holds.Among(handles), Patience: settlePatience})
	return err
}

// RemoveCommand removes a copy that was left behind, with its pod if it has one.
func RemoveCommand(namespace, name string) string {
	return fmt.Sprintf("kubectl delete pod,pvc -n %s %s --ignore-not-found", namespace, name)
}

// RemoveCommandFor is RemoveCommand for a copy whose volume, which may be nil, would not go with it.
func RemoveCommandFor(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) string {
	remove := RemoveCommand(claim.Namespace, claim.Name)
	if !decideDisposal(claim, volume).freeVolume {
		return remove
	}
	return fmt.Sprintf(`kubectl patch pv %s -p '{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}' && %s`, volume.Name, remove)
}
