package drill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/internal/groups"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
	"github.com/holdfast-dev/holdfast/internal/velero/installed"
	"github.com/holdfast-dev/holdfast/internal/velero/phases"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// harmlessResources are the resources that a drill restores. None of them starts a process, takes traffic or wakes an operator by its kind.
var harmlessResources = []string{
	"persistentvolumeclaims", "configmaps", "secrets", "serviceaccounts", "volumesnapshots.snapshot.storage.k8s.io", "volumegroupsnapshots." + groups.APIGroup,
}

// checkSetUp finds the backup, or else the namespace to take one of, before anything is made.
func (d *drill) checkSetUp(ctx context.Context) (err error) {
	if d.namespace, err = kube.Find[corev1.Namespace](ctx, d.client, "", d.Namespace); err != nil {
		return err
	}
	if err := d.findSources(ctx); err != nil {
		return err
	}
	if d.claimsAtStart, err = listClaimsWithData(ctx, d.client, d.Namespace); err != nil {
		return err
	}
	d.velero, err = installed.Ask(ctx, d.client, d.VeleroNamespace)
	if err != nil {
		return err
	}
	if !d.velero.HasPlugin {
		d.note("Velero does not have the Holdfast plugin.")
	}
	if d.report.MechanismOnly {
		d.noteRealBackup(ctx)
	}
	return nil
}

func (d *drill) findSources(ctx context.Context) (err error) {
	var named *velerov1.Backup
	switch {
	case d.FromBackup != "":
		named, err = archive.FindRestorable(ctx, d.client, d.VeleroNamespace, d.FromBackup)
	case d.FromSchedule != "":
		named, err = d.newestOfSchedule(ctx)
	case d.FromLatest:
		return d.chooseLatest(ctx)
	case d.namespace == nil:
		return apierrors.NewNotFound(corev1.Resource("namespaces"), d.Namespace)
	}
	if named != nil {
		d.sources = []source{{backup: named}}
	}
	return err
}

// newestOfSchedule picks what `velero restore create --from-schedule` would.
func (d *drill) newestOfSchedule(ctx context.Context) (*velerov1.Backup, error) {
	backups, err := archive.NewestFirst(ctx, d.client, d.VeleroNamespace)
	for _, backup := range backups {
		if backup.Labels[velerov1.ScheduleNameLabel] == d.FromSchedule && backup.Status.Phase == velerov1.BackupPhaseCompleted {
			return backup, nil
		}
	}
	if err != nil {
		return nil, err
	}
	schedule, err := kube.Find[velerov1.Schedule](ctx, d.client, d.VeleroNamespace, d.FromSchedule)
	if schedule != nil {
		d.because(NoBackup)
		return nil, losses{"schedule " + d.FromSchedule + " has no Completed backup"}
	}
	return nil, errors.Join(err, fmt.Errorf("namespace %s has no Schedule %q, and no backup of one", d.VeleroNamespace, d.FromSchedule))
}

func (d *drill) backUp(ctx context.Context) (err error) {
	// The time to live is for a drill that is killed and never followed by another.
	request := &velerov1.Backup{
		ObjectMeta: d.meta(d.VeleroNamespace, d.name()),
		Spec:       velerov1.BackupSpec{IncludedNamespaces: []string{d.Namespace}, TTL: metav1.Duration{Duration: d.Timeout + 24*time.Hour}},
	}
	if err := d.client.Create(ctx, request); err != nil {
		return fmt.Errorf("creating a Backup: %w", err)
	}
	backup, err := d.awaitBackup(ctx)
	switch {
	case err != nil:
		return fmt.Errorf("waiting for backup %s: %w", request.Name, err)
	case backup == nil:
		return fmt.Errorf("backup %s was deleted", request.Name)
	case !archive.Restorable(backup):
		return losses{fmt.Sprintf("the backup ended %s: %s%s", backup.Status.Phase, backup.Status.FailureReason, strings.Join(backup.Status.ValidationErrors, "; "))}
	}
	d.sources = []source{{backup: backup}}
	return nil
}

func (f footprint) awaitBackup(ctx context.Context) (*velerov1.Backup, error) {
	return kube.Await(ctx, f.client, f.veleroNamespace, f.name(), func(backup *velerov1.Backup) bool {
		return backup == nil || phases.BackupEnded(backup)
	})
}

// download returns the namespace's part of the backup.
func (d *drill) download(ctx context.Context) (*archive.Contents, error) {
	if warning := archive.EmptyWarning(d.backup); warning != "" {
		return nil, losses{warning}
	}
	all, err := archive.Fetch(ctx, d.client, d.backup, d.Download)
	if err != nil {
		return nil, err
	}
	if len(all.Counts[d.Namespace]) == 0 && !all.OnlyLeftovers(d.backup, d.Namespace) {
		return nil, losses{fmt.Sprintf("backup %s has nothing of namespace %s", d.backup.Name, d.Namespace)}
	}
	return all.In(d.Namespace), nil
}

// readBackup sorts the backup's claims into those that the drill can prove, and those that it cannot.
func (d *drill) readBackup(ctx context.Context, from *source) (err error) {
	isFirst := d.report.Backup == ""
	if isFirst {
		d.report.Backup, d.report.BackupTaken = d.backup.Name, d.backup.Status.StartTimestamp.UTC()
	} else {
		d.report.OtherBackups = append(d.report.OtherBackups, d.backup.Name)
	}
	if from.contents == nil {
		if from.contents, err = d.download(ctx); err != nil {
			return err
		}
	}
	contents := from.contents
	if contents.OnlyLeftovers(d.backup, d.Namespace) {
		return losses{contents.WhyOnlyLeftovers(d.backup, d.Namespace)}
	}
	var lost losses
	if isFirst {
		d.judgeAge(&lost)
		if err := d.findMissing(ctx, &lost); err != nil {
			return err
		}
		lost = append(lost, d.unrecoverable...)
	}
	for _, claim := range contents.Claims {
		if slices.Contains(from.elsewhere, claim.Name) {
			d.unrestored = append(d.unrestored, claim.Name)
			continue
		}
		restore, problem := provable(claim)
		if problem != "" {
			lost.add("claim %s: %s", kube.Name(claim), problem)
		}
		if restore {
			d.claims = append(d.claims, claim)
		} else {
			d.unrestored = append(d.unrestored, claim.Name)
		}
	}
	d.snapshots = slices.DeleteFunc(slices.Clone(contents.Snapshots), func(snapshot archive.Snapshot) bool {
		if snapshot.Missing && snapshot.Name != "" {
			lost.add("%v", snapshot.Err)
		} else if snapshot.Err != nil {
			lost.add("the VolumeSnapshots of namespace %s: %v", d.Namespace, snapshot.Err)
		}
		return snapshot.Err != nil
	})
	d.weighComplaints(contents.Complaints, &lost)
	if err := d.findUnrecorded(ctx, &lost); err != nil {
		return err
	}
	if err := d.findCaveats(ctx, contents, &lost); err != nil {
		return err
	}
	if err := d.planChecks(ctx, contents); err != nil {
		return cmp.Or(lost.orNil(), err)
	}
	d.contents = contents
	d.count(from)
	return lost.orNil()
}

// count adds a source to the report's figures. Each claim comes from one source, while the other objects may be in several.
func (d *drill) count(from *source) {
	d.report.Claims += len(d.claims)
	d.report.Snapshots = max(d.report.Snapshots, len(d.snapshots))
	d.report.Groups = max(d.report.Groups, d.countGroups())
	for name, count := range from.contents.Counts[d.Namespace] {
		if !slices.Contains(harmlessResources, name) && !strings.HasPrefix(name, "events") {
			d.report.LeftOut[name] = max(d.report.LeftOut[name], count)
		}
	}
	if count := len(d.unrestored) - len(from.elsewhere); count > 0 {
		d.report.LeftOut["persistentvolumeclaims"] = max(d.report.LeftOut["persistentvolumeclaims"], count)
	}
}

// countGroups counts the group snapshots that the claims and snapshots to restore are members of.
func (d *drill) countGroups() int {
	handles := map[string]bool{}
	count := func(storage *records.Storage) {
		if storage != nil && storage.Group != nil {
			handles[storage.Group.Handle] = true
		}
	}
	for _, claim := range d.claims {
		count(claim.Cover().Storage)
	}
	for _, snapshot := range d.snapshots {
		count(&snapshot.Storage)
	}
	return len(handles)
}

// findUnrecorded names the snapshots that a backup without the plugin has dropped without a word.
func (d *drill) findUnrecorded(ctx context.Context, lost *losses) error {
	if records.PluginRanIn(d.backup) {
		return nil
	}
	live, err := snapshots.ListUserSnapshots(ctx, d.client, d.Namespace)
	for _, snapshot := range live {
		if !filters.LabelledOut(snapshot) {
			lost.add("VolumeSnapshot %s is not in backup %s, which was taken without the Holdfast plugin", kube.Name(snapshot), d.backup.Name)
		}
	}
	return err
}

// provable says whether to restore a claim, and why its data cannot be proven if it should have some.
func provable(claim archive.Claim) (restore bool, problem string) {
	record := claim.Cover()
	switch {
	case kube.IsEphemeralClaim(claim):
		return false, ""
	case record.Cover == records.CoverHoldfast, record.Cover == records.CoverVeleroCSI, record.Cover == records.CoverDataMover:
		return true, ""
	case !claim.NeedsData():
		return false, ""
	case record.Cover == records.CoverFileSystem, record.Cover == records.CoverNative:
		return false, "its data is in a " + string(record.Cover) + " backup, which a drill cannot restore without its pod or its volume. It is unproven"
	}
	return false, "the backup has no data for it: " + record.Reason
}

// weighComplaints fails the drill for the backup's errors, and notes its warnings.
func (d *drill) weighComplaints(complaints []archive.Complaint, lost *losses) {
	for _, complaint := range complaints {
		if complaint.IsError {
			lost.add("the backup had an error: %s", complaint.Message)
		} else {
			d.note("The backup warned: " + complaint.Message)
		}
	}
}
