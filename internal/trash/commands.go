package trash

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/trash"
)

// Why a command's write was not made.
var (
	ErrGone    = errors.New("it no longer exists")
	ErrChanged = errors.New("it has changed since the plan was made. Run this again")
)

// Commands are what people do to the trash.
type Commands struct {
	// Client reads live.
	Client client.WithWatch
	Clock  clock.PassiveClock
	// Workers bounds the calls in flight.
	Workers int
	// DryRun decides, and writes nothing.
	DryRun bool
}

// Judged is a volume with a verdict on it.
type Judged struct {
	trash.Facts
	Verdict trash.Verdict
	// Err says why the verdict could not be made or carried out.
	Err error
	// Destroyed says that the volume was seen to go.
	Destroyed bool
}

// decider is one of pkg/trash's decisions.
type decider func(trash.Facts) (trash.Verdict, error)

// List returns the volumes that have outlived their claims, in a namespace or with "" in all, with where each stands.
func (c Commands) List(ctx context.Context, namespace string) ([]Judged, error) {
	return c.survey(ctx, func(volume *corev1.PersistentVolume) bool { return isListed(volume, namespace) }, trash.Decide)
}

// ListEnding is List for the volumes whose windows end within some time, or have ended.
func (c Commands) ListEnding(ctx context.Context, namespace string, within time.Duration) ([]Judged, error) {
	now := c.Clock.Now()
	hasTime := func(verdict trash.Verdict) bool { return verdict.Marks.Deadline.Sub(now) > within }
	listed, err := c.survey(ctx, func(volume *corev1.PersistentVolume) bool {
		// A volume's namespace and class can only make its window longer, so most need no further read.
		return isListed(volume, namespace) && !hasTime(trash.Decide(trash.Facts{Volume: volume, Now: now}))
	}, trash.Decide)
	return slices.DeleteFunc(listed, func(judged Judged) bool {
		isRunning := judged.Verdict.State == trash.StateWaiting || judged.Verdict.State == trash.StateDue
		return !isRunning || hasTime(judged.Verdict)
	}), err
}

func isListed(volume *corev1.PersistentVolume, namespace string) bool {
	ref := volume.Spec.ClaimRef
	if ref == nil || namespace != "" && ref.Namespace != namespace {
		return false
	}
	return trash.InTrash(volume) || trash.HasMarks(volume) && volume.Status.Phase != corev1.VolumeBound
}

// PlanUninstall returns what uninstalling does to each volume that has marks.
func (c Commands) PlanUninstall(ctx context.Context) ([]Judged, error) {
	return c.survey(ctx, func(volume *corev1.PersistentVolume) bool { return trash.HasMarks(volume) }, trash.Uninstall)
}

func (c Commands) survey(ctx context.Context, wanted func(*corev1.PersistentVolume) bool, decide func(trash.Facts) trash.Verdict) ([]Judged, error) {
	all, err := kube.ListVolumes(ctx, c.Client)
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(volume corev1.PersistentVolume) bool { return !wanted(&volume) })
	found := make([]Judged, len(all))
	errs := kube.Each(c.Workers, len(all), func(i int) error {
		facts, err := c.read(ctx, all[i].Name)
		if err == nil && facts.Volume != nil && wanted(facts.Volume) {
			found[i] = Judged{Facts: facts, Verdict: decide(facts)}
		}
		return err
	})
	found = slices.DeleteFunc(found, func(judged Judged) bool { return judged.Volume == nil })
	slices.SortFunc(found, func(a, b Judged) int {
		first, second := ClaimOf(a.Volume), ClaimOf(b.Volume)
		return cmp.Or(cmp.Compare(first.Namespace, second.Namespace), cmp.Compare(first.Name, second.Name),
			trash.DeletedAt(a.Volume).Compare(trash.DeletedAt(b.Volume)), cmp.Compare(a.Volume.Name, b.Volume.Name))
	})
	return found, cmp.Or(errs...)
}

// ClaimOf returns a volume's claimRef, which is zero if it has none.
func ClaimOf(volume *corev1.PersistentVolume) corev1.ObjectReference {
	if volume.Spec.ClaimRef == nil {
		return corev1.ObjectReference{}
	}
	return *volume.Spec.ClaimRef
}

func (c Commands) read(ctx context.Context, name string) (trash.Facts, error) {
	facts, err := ReadLive(ctx, c.Client, name)
	facts.Now = c.Clock.Now()
	return facts, err
}

// Keep stops the windows of listed volumes.
func (c Commands) Keep(ctx context.Context, listed []Judged) []Judged {
	return c.carryOut(ctx, listed, trash.Keep)
}

// Extend makes the windows of listed volumes longer.
func (c Commands) Extend(ctx context.Context, listed []Judged, by time.Duration) []Judged {
	return c.carryOut(ctx, listed, func(facts trash.Facts) (trash.Verdict, error) { return trash.Extend(facts, by) })
}

// Purge destroys listed volumes now.
func (c Commands) Purge(ctx context.Context, listed []Judged) []Judged {
	return c.carryOut(ctx, listed, trash.Purge)
}

// Uninstall carries out a plan of PlanUninstall.
func (c Commands) Uninstall(ctx context.Context, planned []Judged) []Judged {
	return c.carryOut(ctx, planned, func(facts trash.Facts) (trash.Verdict, error) { return trash.Uninstall(facts), nil })
}

// carryOut tries every volume, whatever became of the others. It destroys only what the person was shown.
func (c Commands) carryOut(ctx context.Context, shown []Judged, decide decider) []Judged {
	done := make([]Judged, len(shown))
	kube.Each(c.Workers, len(shown), func(i int) error {
		done[i] = c.judgeAndWrite(ctx, shown[i].Volume, func(facts trash.Facts) (trash.Verdict, error) {
			verdict, err := decide(facts)
			if verdict.Action == trash.Destroy && !isAsShown(facts.Volume, shown[i].Volume) {
				return trash.Verdict{}, ErrChanged
			}
			return verdict, err
		})
		return nil
	})
	return done
}

// isAsShown is false of a volume that has since been recovered, reserved, kept or given more time, or has only now lost its claim.
func isAsShown(now, shown *corev1.PersistentVolume) bool {
	is, _ := trash.Current(now)
	was, _ := trash.Current(shown)
	sameClaim := now.UID == shown.UID && ClaimOf(now) == ClaimOf(shown) && is.Claim.UID == was.Claim.UID
	sameDeadline := was.Deadline.IsZero() || is.Deadline.Equal(was.Deadline)
	return sameClaim && sameDeadline && is.Kept == was.Kept && trash.InTrash(now) == trash.InTrash(shown)
}

// judgeAndWrite reads a volume live, decides and writes, and does all three again after a conflict.
func (c Commands) judgeAndWrite(ctx context.Context, volume *corev1.PersistentVolume, decide decider) Judged {
	judged := Judged{Facts: trash.Facts{Volume: volume}}
	judged.Err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		facts, err := c.read(ctx, volume.Name)
		if err != nil {
			return err
		}
		if facts.Volume == nil {
			return ErrGone
		}
		judged.Facts = facts
		judged.Verdict, err = decide(facts)
		if err != nil || c.DryRun {
			return err
		}
		return Apply(ctx, c.Client, facts.Volume, judged.Verdict)
	})
	return judged
}
