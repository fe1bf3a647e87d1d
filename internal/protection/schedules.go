package protection

import (
	"fmt"
	"slices"

	cron "github.com/netresearch/go-cron"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
)

// ScheduleFacts is all that Scheduled knows.
type ScheduleFacts struct {
	Namespace *corev1.Namespace
	// Claims are the namespace's.
	Claims    []*corev1.PersistentVolumeClaim
	Schedules []velerov1.Schedule
	// Backups are those that were read, and have objects of the namespace.
	Backups []*points.Backup
}

// Scheduled names the running Schedules that cover a namespace, and says of each other one that includes it why it does not.
func Scheduled(f ScheduleFacts) (covering, whyNot []string) {
	if filters.LabelledOut(f.Namespace) {
		return nil, []string{"the namespace has the label " + velerov1.ExcludeFromBackupLabel}
	}
	for _, schedule := range f.Schedules {
		if !filters.BackupIncludes(&velerov1.Backup{Spec: schedule.Spec.Template}, f.Namespace.Name) {
			continue
		}
		if flaw := f.flawOf(schedule); flaw != "" {
			whyNot = append(whyNot, fmt.Sprintf("Schedule %s %s", schedule.Name, flaw))
		} else {
			covering = append(covering, schedule.Name)
		}
	}
	return covering, whyNot
}

func (f ScheduleFacts) flawOf(schedule velerov1.Schedule) string {
	spec := schedule.Spec.Template
	_, cronErr := cron.ParseStandard(schedule.Spec.Schedule)
	// A pod's annotation can ask for its volumes, and a selected pod brings its claims along. Only a backup shows that.
	hadObjects, hadData := f.whatItsBackupsHad(schedule)
	leavesDataOut := !ptr.Deref(spec.SnapshotVolumes, true) && !ptr.Deref(spec.DefaultVolumesToFsBackup, false)
	wantsData := slices.ContainsFunc(f.Claims, needsBackup)
	selectsAClaim := slices.ContainsFunc(f.Claims, func(claim *corev1.PersistentVolumeClaim) bool { return Selects(spec, claim) })
	switch {
	case schedule.DeletionTimestamp != nil:
		return "is being deleted"
	case schedule.Spec.Paused:
		return "is paused"
	case schedule.Status.Phase == velerov1.SchedulePhaseFailedValidation, schedule.Status.Phase != velerov1.SchedulePhaseEnabled && cronErr != nil:
		return "is not valid"
	case wantsData && !hadData && leavesDataOut:
		return "leaves the volumes' data out"
	case wantsData && !hadData && !selectsAClaim:
		return "selects none of its PVCs"
	case !wantsData && !hadObjects && !Selects(spec, f.Namespace):
		return "is not known to select any of its objects"
	}
	return ""
}

func (f ScheduleFacts) whatItsBackupsHad(schedule velerov1.Schedule) (objects, data bool) {
	for _, backup := range f.Backups {
		if backup.Labels[velerov1.ScheduleNameLabel] != schedule.Name {
			continue
		}
		for i := range backup.Contents.Claims {
			data = data || backup.HasData(i)
		}
		return true, data
	}
	return false, false
}

// Selects reports whether an object's own labels pass a backup's selectors.
func Selects(spec velerov1.BackupSpec, object metav1.Object) bool {
	selectors := spec.OrLabelSelectors
	if spec.LabelSelector != nil {
		selectors = []*metav1.LabelSelector{spec.LabelSelector}
	}
	return len(selectors) == 0 || slices.ContainsFunc(selectors, func(wanted *metav1.LabelSelector) bool {
		selector, err := metav1.LabelSelectorAsSelector(wanted)
		return err == nil && selector.Matches(labels.Set(object.GetLabels()))
	})
}
