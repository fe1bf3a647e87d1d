// Package swap gives claims other volumes, while their applications, StatefulSets and GitOps keep running.
//
// CSI cannot revert a volume, and a claim's spec is immutable, so the claim is made again:
//
//  1. A volume that comes from a snapshot is provisioned under a temporary claim (provision.go).
//  2. The claim's present volume goes under the trash's marks, and the wanted one is reserved for the claim's name.
//  3. All the claims are deleted, and then the pods that mount them. No new pod is scheduled on a Terminating claim.
//  4. Each claim is made again. If something else is faster, its claim binds the reserved volume.
//
// A claim that does not exist is the same job with less to do. Each step follows from the cluster's state (decide.go),
// and the wanted volume has a note of where it is going (note.go), so a later run can finish what Unfinished finds.
package swap

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/destroy"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/trash"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	marks "github.com/holdfast-dev/holdfast/pkg/trash"
)

// maxReplacements ends the contest with something that keeps making a claim that cannot bind the reserved volume.
const maxReplacements = 5

// Swap is one claim, and the bytes that it is to get.
type Swap struct {
	// Claim has the namespace and name, and whatever else is known of its manifest. Of its owners, it gets those that are still there.
	Claim *corev1.PersistentVolumeClaim
	// Marks are annotations that the claim gets once it has the volume, whoever made it.
	Marks map[string]string
	// Volume is the wanted volume as the plan saw it. If it is nil, one is provisioned from Snapshot.
	Volume   *corev1.PersistentVolume
	Snapshot *Snapshot
	Origin   Origin
	// Under names the temporary claim, for a copy that is only looked at. It starts with OpenPrefix.
	Under string

	// Replaces names the volume that the claim had when the swap began, and Began is the same for all swaps of one Run.
	Replaces string
	Began    time.Time
	// Done says that the claim was seen bound to the wanted volume.
	Done bool
	// Trashed names the volumes that the claim had, and Stopped has the pods that were deleted.
	Trashed []string
	Stopped []corev1.Pod

	temporary    types.UID
	replacements int
	created      time.Time
	notedOwners  []metav1.OwnerReference
}

// TakeFrom makes a swap want the volume of a claim, in any namespace, that was made only to get that volume. The swap deletes the claim.
func (s *Swap) TakeFrom(temporary *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) {
	s.Volume, s.temporary = volume, temporary.UID
}

// Swapper carries swaps out. Only a person's command may use it, as it reserves volumes.
type Swapper struct {
	Client    client.WithWatch
	Ledger    *holds.Ledger
	Namespace string
	// Window is the least time for which a replaced volume stays in the trash.
	Window time.Duration
	// Say hears of each step, from any goroutine.
	Say func(format string, args ...any)
}

// Run returns when every claim is bound to its wanted volume. It touches no claim until all those volumes exist.
func (w Swapper) Run(ctx context.Context, swaps []*Swap) error {
	if len(swaps) == 0 {
		return nil
	}
	if err := w.Provision(ctx, swaps); err != nil {
		return err
	}
	if err := w.holdOffCDI(ctx, swaps); err != nil {
		return err
	}
	beginTogether(swaps, time.Now())
	if err := w.advanceToTheEnd(ctx, swaps); err != nil {
		return err
	}
	w.awaitReleased(ctx, swaps)
	return nil
}

func (w Swapper) advanceToTheEnd(ctx context.Context, swaps []*Swap) error {
	return kube.Until(ctx, func() (string, error) {
		for {
			waitingFor, acted, err := w.advance(ctx, swaps)
			if mayPass(err) {
				return "the API server to accept a write: " + err.Error(), nil
			}
			if err != nil || !acted {
				return waitingFor, err
			}
		}
	})
}

// mayPass includes a full quota, which goes on counting a deleted claim for a moment.
func mayPass(err error) bool { return outdated(err) || kube.ServerTrouble(err) || exceedsQuota(err) }

// outdated reports whether a write failed because somebody else was faster. The next look judges again.
func outdated(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || errors.Is(err, marks.ErrNotBound)
}

// advance takes one step for each swap that is in the earliest stage.
func (w Swapper) advance(ctx context.Context, swaps []*Swap) (waitingFor string, acted bool, _ error) {
	all, err := w.gather(ctx, swaps)
	if err != nil {
		return "", false, err
	}
	steps := make([]step, len(all))
	earliest := finished
	for i, known := range all {
		steps[i] = decide(known)
		if steps[i].action == giveUp {
			return "", false, fmt.Errorf("PVC %s cannot get its volume: %s", kube.Name(known.Claim), steps[i].reason)
		}
		earliest = min(earliest, steps[i].stage)
	}
	errs := w.Ledger.Each(len(all), func(i int) error {
		if steps[i].stage == earliest || steps[i].stage == finished {
			return w.take(ctx, all[i], steps[i])
		}
		return nil
	})
	for _, taken := range steps {
		switch {
		case taken.stage != earliest || taken.action == nothing:
		case taken.action == wait || taken.action == nudgeClaim:
			waitingFor = taken.reason
		default:
			acted = true
		}
	}
	// An error that will not pass must not hide behind one that will.
	lasting := slices.DeleteFunc(slices.Clone(errs), func(err error) bool { return err == nil || mayPass(err) })
	if len(lasting) > 0 {
		return "", false, errors.Join(lasting...)
	}
	return waitingFor, acted, errors.Join(errs...)
}

func (w Swapper) take(ctx context.Context, known facts, next step) error {
	s := known.Swap
	if known.live != nil && !belongsTo(known.wanted, known.live) {
		s.adopt(known.live)
		if s.Replaces == "" && belongsTo(known.present, known.live) {
			s.Replaces = known.present.Name
		}
	}
	switch next.action {
	case pinVolume:
		return w.pin(ctx, s, next)
	case reserve:
		err := trash.Reserve(ctx, w.Client, known.wanted, client.ObjectKeyFromObject(s.Claim), func(volume *corev1.PersistentVolume) {
			s.writeNote(volume)
			// With this annotation, Kubernetes empties the claimRef if the claim binds elsewhere, and any claim could take the volume.
			kube.Unannotate(volume, "pv.kubernetes.io/bound-by-controller")
		})
		w.sayUnless(err, "Reserved PersistentVolume %s for PVC %s.", s.Volume.Name, s.Claim.Name)
		return err
	case deleteClaim:
		return w.deleteClaim(ctx, known, next)
	case deletePods:
		return w.deletePods(ctx, s, next)
	case createClaim:
		if err := w.keepLivingOwners(ctx, s); err != nil {
			return err
		}
		if err := w.Client.Create(ctx, s.manifest(known.wanted)); err != nil {
			return fmt.Errorf("creating PVC %s: %w", kube.Name(s.Claim), err)
		}
		s.created = time.Now()
	case nudgeClaim:
		return w.nudge(ctx, known, next.claim)
	case nothing:
		return w.markArrival(ctx, known)
	}
	return nil
}

// nudge is needed because Kubernetes looks for a Pending claim's volume only every 15 seconds.
func (w Swapper) nudge(ctx context.Context, known facts, claim *corev1.PersistentVolumeClaim) error {
	now := strconv.FormatInt(time.Now().Unix(), 10)
	// Kubernetes binds new claims one by one, and has probably not come to this one.
	isQueued := time.Since(known.created) < time.Second && !belongsTo(known.wanted, claim)
	if isQueued || claim.Annotations[keys.Nudged] == now {
		return nil
	}
	return w.editClaim(ctx, claim, func(claim *corev1.PersistentVolumeClaim) { kube.Annotate(claim, keys.Nudged, now) })
}

func (w Swapper) pin(ctx context.Context, s *Swap, next step) error {
	var alsoEdit func(*corev1.PersistentVolume)
	if next.pin == marks.PinMoving {
		alsoEdit = s.writeNote
	}
	_, err := trash.Pin(ctx, w.Client, next.claim, next.pin, w.Window, alsoEdit)
	return err
}

func (w Swapper) deleteClaim(ctx context.Context, known facts, next step) error {
	s, temporary := known.Swap, next.claim == known.holder
	if !temporary && s.replacements >= maxReplacements {
		return fmt.Errorf("something keeps making PVC %s so that it cannot bind PersistentVolume %s. Make its manifest ask for no more than %s, with the volume's access modes and volume mode",
			kube.Name(s.Claim), s.Volume.Name, known.wanted.Spec.Capacity.Storage())
	}
	if err := client.IgnoreNotFound(destroy.Claim(ctx, w.Client, next.claim, next.reason)); err != nil || temporary {
		return err
	}
	s.replacements++
	if belongsTo(known.present, known.live) {
		s.noteTrashed(known.present.Name)
		w.Say("Deleted PVC %s. Its PersistentVolume %s goes to the trash.", s.Claim.Name, known.present.Name)
	} else {
		w.Say("Deleted PVC %s, which had no volume.", s.Claim.Name)
	}
	return nil
}

func (s *Swap) noteTrashed(volume string) {
	if !slices.Contains(s.Trashed, volume) {
		s.Trashed = append(s.Trashed, volume)
	}
}

func (w Swapper) deletePods(ctx context.Context, s *Swap, next step) error {
	for _, pod := range next.pods {
		// The swap of the pod's other claim may have deleted it, and its StatefulSet made another.
		err := destroy.Pod(ctx, w.Client, &pod, next.reason)
		if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
			continue
		}
		if err != nil {
			return err
		}
		s.Stopped = append(s.Stopped, pod)
		w.Say("Deleted pod %s, which mounts PVC %s.", pod.Name, s.Claim.Name)
	}
	return nil
}

// markArrival completes a claim that has the wanted volume. If its StatefulSet or GitOps made it, it lacks what was set by hand,
// such as the label by which a Schedule finds it.
func (w Swapper) markArrival(ctx context.Context, known facts) error {
	s := known.Swap
	if s.Done {
		return nil
	}
	err := w.editClaim(ctx, known.live, func(claim *corev1.PersistentVolumeClaim) {
		earlier := s.manifest(known.wanted)
		claim.Labels, claim.Annotations = labels.Merge(earlier.Labels, claim.Labels), labels.Merge(earlier.Annotations, claim.Annotations)
		kube.Unannotate(claim, keys.Nudged)
		for key, value := range s.Marks {
			kube.Annotate(claim, key, value)
		}
	})
	s.Done = err == nil
	w.sayUnless(err, "PVC %s is bound to PersistentVolume %s.", s.Claim.Name, s.Volume.Name)
	return err
}

func (w Swapper) editClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim, edit func(*corev1.PersistentVolumeClaim)) error {
	edited := claim.DeepCopy()
	edit(edited)
	err := w.Client.Patch(ctx, edited, client.MergeFromWithOptions(claim, client.MergeFromWithOptimisticLock{}))
	if apierrors.IsNotFound(err) {
		err = marks.ErrNotBound
	}
	if err != nil {
		return fmt.Errorf("annotating PVC %s: %w", kube.Name(claim), err)
	}
	return nil
}

func (w Swapper) sayUnless(err error, format string, args ...any) {
	if err == nil {
		w.Say(format, args...)
	}
}

// Forget takes the notes off the volumes of swaps that are done, and leaves their History. Call it when nothing is left for a later run to finish.
func (w Swapper) Forget(ctx context.Context, swaps []*Swap) error {
	return errors.Join(w.Ledger.Each(len(swaps), func(i int) error {
		if !swaps[i].Done {
			return nil
		}
		if err := client.IgnoreNotFound(swaps[i].keepHistory(ctx, w.Client)); err != nil {
			return fmt.Errorf("taking %s off PersistentVolume %s: %w", keys.Swap, swaps[i].Volume.Name, err)
		}
		return nil
	})...)
}
