// Package recovery carries out the plan that package points chooses: it is the work behind holdfast recover.
//
// Prepare reads the cluster, and the pure makePlan says who does what. CarryOut then goes in this order:
//
//  1. The namespace is made or protected again, and noted as recovering (namespace.go).
//  2. Package swap puts volumes in place: those from the trash, and those for claims whose name is taken.
//     A volume that only Velero can fill is first restored in a namespace of its own (staging.go).
//  3. Velero Restores bring back the other claims, and last the other objects, so that no workload starts early (restore.go).
//  4. Every claim is looked at again (verify.go), and the notes come off.
package recovery

import (
	"cmp"
	"slices"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/internal/recovery/swap"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/pkg/datavolumes"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
	"github.com/holdfast-dev/holdfast/pkg/trash"
)

// Request is what a person asked for.
type Request struct {
	points.Wish
	// Namespace is brought back into Target, which is the same unless it is mapped.
	Namespace, Target string
}

// situation is all that makePlan knows.
type situation struct {
	Request
	facts  points.Facts
	chosen points.Plan
	// volumes are all of the cluster's, and pods those of the target.
	volumes []corev1.PersistentVolume
	pods    []corev1.Pod
	// earlier is the note of a run that did not end, or nil.
	earlier *progressNote
	// restores has the backup of each Restore that a recovery into the target has made, by the Restore's name.
	restores map[string]string
	files    fileRestores
	// applications has the UIDs of the custom resources that controlled the chosen claims, if they are in the target.
	applications map[swap.Application]types.UID
	// unreadApplications are those that this account may not look for.
	unreadApplications []swap.Application
}

// targetIsGone is also true of a target that is Terminating.
func (s situation) targetIsGone() bool {
	return s.facts.Target == nil || s.facts.Target.DeletionTimestamp != nil
}

// Plan is a Report, and how to carry it out.
type Plan struct {
	Report
	request Request
	// namespace is the target as it is to be made, or with what it is to get.
	namespace namespacePlan
	jobs      []*job
	objects   *points.Backup
	dangling  []snapshots.Rebinding
	// older names the claims that a backup may have, and that are not to come back.
	older []string
	// operated names the claims whose custom resource is in the target already.
	operated []string
	// backups are those that were read.
	backups []*points.Backup
	// resumes says that an earlier run did not end, and that this one covers all that it did.
	resumes bool
	// owesMore says that this run is for some claims, and an earlier one for the whole namespace did not end.
	owesMore bool
	// waitsForDeletion says that the target is still Terminating.
	waitsForDeletion bool
	// staging says that this run has made the staging namespace.
	staging bool
	// withoutRestoreFilters says that Velero is older than 1.18.3. It is set only if that matters to the plan.
	withoutRestoreFilters bool
}

// job is the work on one claim. With a swap, recover puts the volume in place. Otherwise a Restore makes the claim, if anything does.
type job struct {
	*Claim
	source points.Source
	swap   *swap.Swap
	// unproven says that a claim to be kept is a restored one that has not been seen with its data.
	unproven bool
}

func (j *job) needsRestore() bool { return j.swap == nil && j.Action == Create }

// HasWork reports whether carrying the plan out would change anything.
func (p *Plan) HasWork() bool {
	return p.resumes || p.waitsForDeletion || p.objects != nil || len(p.dangling) > 0 ||
		slices.ContainsFunc(p.jobs, func(one *job) bool { return one.ComesBack() || one.unproven })
}

// makePlan reads and changes nothing.
func makePlan(s situation) *Plan {
	p := &Plan{request: s.Request, backups: s.facts.Backups, waitsForDeletion: s.facts.Target != nil && s.targetIsGone()}
	p.owesMore = s.earlier != nil && !s.earlier.ByName && len(s.Claims) > 0
	p.resumes = s.earlier != nil && !p.owesMore
	p.Report = Report{Namespace: s.Namespace, Target: s.Target, Result: Planned, Claims: []*Claim{}, Warnings: slices.Clone(s.chosen.Warnings)}
	begun := slices.DeleteFunc(swap.Unfinished(s.volumes, s.Target), func(one *swap.Swap) bool { return one.Origin.Copy })
	p.planClaims(s, begun)
	p.planApplications(s)
	p.planObjects(s)
	p.CreatesNamespace = s.facts.Target == nil && p.HasWork()
	p.namespace = planNamespace(s, p.objects)
	p.warn(s)
	p.findObstacles(s, begun)
	switch {
	case len(p.Problems) > 0:
		p.Result = Refused
	case p.HasWork():
	case len(p.NotBack()) > 0:
		p.Result = Incomplete
	default:
		p.Result = NothingToDo
	}
	return p
}

// planClaims lets a swap that an earlier run began stand: the claim that it deleted may have been the reason for its choice.
func (p *Plan) planClaims(s situation, begun []*swap.Swap) {
	for _, resumed := range begun {
		origin := resumed.Origin
		claim := &Claim{Name: resumed.Claim.Name, Action: Create, Source: points.Kind(origin.Source), From: origin.Name, Time: origin.Time}
		claim.LastWrite = claim.Source.IsVolume() && !wasReplaced(resumed.Volume)
		if live := s.live(claim.Name); live != nil && live.Spec.VolumeName != resumed.Volume.Name {
			claim.Action, claim.Pods = Replace, podNames(swap.PodsOn(s.pods, claim.Name))
		}
		p.jobs = append(p.jobs, &job{Claim: claim, swap: resumed})
	}
	for _, chosen := range s.chosen.Claims {
		if p.job(chosen.Name) == nil {
			p.jobs = append(p.jobs, s.jobFor(chosen))
		}
	}
	slices.SortFunc(p.jobs, func(a, b *job) int { return cmp.Compare(a.Name, b.Name) })
	for _, one := range p.jobs {
		p.Claims = append(p.Claims, one.Claim)
	}
	for _, claim := range s.chosen.Older {
		p.older = append(p.older, claim.Name)
	}
}

func (p *Plan) job(name string) *job {
	if at := slices.IndexFunc(p.jobs, func(one *job) bool { return one.Name == name }); at >= 0 {
		return p.jobs[at]
	}
	return nil
}

func (s situation) live(name string) *corev1.PersistentVolumeClaim {
	if at := slices.IndexFunc(s.facts.Live, func(claim *corev1.PersistentVolumeClaim) bool { return claim.Name == name }); at >= 0 {
		return s.facts.Live[at]
	}
	return nil
}

func (s situation) jobFor(chosen points.Claim) *job {
	j := &job{Claim: &Claim{Name: chosen.Name, Action: Create, Source: chosen.Kind, Time: chosen.At}, source: chosen.Source}
	switch chosen.Kind {
	case points.FromLive:
		return s.jobForLive(chosen.Live)
	case points.FromNowhere:
		j.Claim = &Claim{Name: chosen.Name, Action: NoAction, Source: chosen.Kind, State: Lost, Reason: chosen.Reason}
		return j
	case points.FromTrash, points.FromRetainedVolume:
		j.From, j.LastWrite = chosen.Volume.Name, !wasReplaced(chosen.Volume)
	case points.FromBackup:
		j.From = chosen.Backup.Name
	case points.FromSnapshot:
		j.From = chosen.Snapshot.Name
	}
	if chosen.Live != nil {
		j.Action, j.Pods = Replace, podNames(swap.PodsOn(s.pods, chosen.Name))
	}
	// A Restore can do more than a swap: overrides, DataVolumes, Velero's own data, and leaving the choice of a node to the scheduler.
	if chosen.Kind != points.FromBackup || chosen.Live != nil {
		j.swap = j.newSwap(s.Target)
	}
	return j
}

// jobForLive keeps a claim. One that a Restore made may exist and still lack its data, and a second run must not call that success.
func (s situation) jobForLive(live *corev1.PersistentVolumeClaim) *job {
	pending := live.Status.Phase != corev1.ClaimBound
	j := &job{Claim: &Claim{Name: live.Name, Action: Keep, Source: points.FromLive}, unproven: pending && snapshots.OwedData(live)}
	archived, found := archivedClaim(backupNamed(s.facts.Backups, s.restores[live.Labels[velerov1.RestoreNameLabel]]), live.Name)
	if found && archived.Cover().Cover.ByVelero() {
		j.source = points.Source{Archived: archived, Manifest: archived.PersistentVolumeClaim}
		j.unproven = pending || j.cover() == records.CoverFileSystem && s.files.whyNotFilled(live) != ""
	}
	return j
}

// wasReplaced reports whether a volume was taken from a claim that lived on, so that it lacks that claim's later writes.
func wasReplaced(volume *corev1.PersistentVolume) bool {
	marks, _ := trash.Read(volume)
	return marks != nil && marks.Pin == trash.PinReplaced
}

// cover says how a backup has the claim's data. It is "" for a claim that does not come from one.
func (j *job) cover() records.Cover {
	if j.source.Archived.PersistentVolumeClaim == nil {
		return ""
	}
	return j.source.Archived.Cover().Cover
}

// newSwap returns nil if the claim's bytes come back only by a Restore of the claim itself.
func (j *job) newSwap(target string) *swap.Swap {
	earlier := j.source.Manifest.DeepCopy()
	s := &swap.Swap{
		Claim:  &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: target, Name: j.Name, Labels: earlier.Labels, Annotations: earlier.Annotations}, Spec: earlier.Spec},
		Marks:  map[string]string{keys.Accepted: "true"},
		Origin: swap.Origin{Source: string(j.Source), Name: j.From, Time: j.Time},
	}
	// The new claim has no owner to show that it was a DataVolume's, and without the mark CDI would refuse that DataVolume.
	if datavolumes.Importing(earlier) {
		datavolumes.SetPopulated(s.Claim, true)
	}
	switch record := j.source.Archived.Record; {
	case j.source.Kind.IsVolume():
		s.Volume = j.source.Volume
	case j.source.Kind == points.FromSnapshot:
		s.Snapshot = &swap.Snapshot{Storage: j.source.Snapshot.Storage()}
	case record != nil && record.Storage != nil:
		s.Snapshot = &swap.Snapshot{Storage: *record.Storage, Backup: j.source.Backup, Volume: record.Volume}
		// The claim has no data source that would show which earlier claim it continues.
		s.Marks[keys.RestoredFrom] = records.HoldID(j.source.Backup)
	case CanStage(j.cover()):
		// It has neither a volume nor a snapshot until it is staged.
		s.Marks[keys.RestoredFrom] = records.HoldID(j.source.Backup)
	default:
		return nil
	}
	return s
}

func podNames(pods []corev1.Pod) []string {
	var names []string
	for _, pod := range pods {
		names = append(names, pod.Name)
	}
	return names
}

// planObjects restores no object into a live namespace that lacks no claim, unless a backup is named: they may have been deleted on purpose.
func (p *Plan) planObjects(s situation) {
	if len(s.Claims) > 0 {
		return
	}
	lacksSomething := s.targetIsGone() || slices.ContainsFunc(p.Claims, (*Claim).ComesBack)
	if lacksSomething || p.resumes || s.FromBackup != "" {
		p.objects = s.chosen.Objects
	}
	// Once the claims are back, nothing shows that the newest backup is of their blank replacements.
	if s.earlier != nil && s.earlier.FromBackup == s.FromBackup {
		p.objects = cmp.Or(backupNamed(p.backups, s.earlier.Objects), p.objects)
	}
	if p.objects != nil {
		p.ObjectsFrom, p.ObjectsTime = p.objects.Name, p.objects.Taken()
	}
	for _, snapshot := range s.chosen.Dangling {
		if !snapshot.Present {
			p.dangling = append(p.dangling, snapshot)
			p.Snapshots = append(p.Snapshots, snapshot.Name)
		}
	}
}

func backupNamed(backups []*points.Backup, name string) *points.Backup {
	if at := slices.IndexFunc(backups, func(backup *points.Backup) bool { return backup.Name == name }); at >= 0 {
		return backups[at]
	}
	return nil
}

// archivedClaim takes nil for a backup without claims.
func archivedClaim(backup *points.Backup, name string) (archive.Claim, bool) {
	if backup != nil {
		for _, archived := range backup.Contents.Claims {
			if archived.Name == name {
				return archived, true
			}
		}
	}
	return archive.Claim{}, false
}
