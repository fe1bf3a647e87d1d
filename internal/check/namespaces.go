package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/protection"
	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
)

// Namespace is a live namespace, the newest backup that has objects of it, and the running Schedules that cover it.
type Namespace struct {
	Name      string    `json:"name"`
	Claims    int       `json:"claims"`
	Backup    string    `json:"backup,omitempty"`
	Taken     time.Time `json:"taken,omitzero"`
	Schedules []string  `json:"schedules"`
}

func (r *Report) advise(reason, namespace, format string, args ...any) {
	r.Advice = append(r.Advice, Finding{reason, namespace, fmt.Sprintf(format, args...)})
}

// readMaxAge notes how old a namespace lets its backups be.
func (c *Checker) readMaxAge(report *Report, namespace *corev1.Namespace) {
	maxAge, err := protection.MaxAge(namespace, 0)
	if err != nil {
		report.advise("InvalidMaxAge", namespace.Name, "%v", err)
	}
	if c.ownMaxAge == nil {
		c.ownMaxAge = map[string]time.Duration{}
	}
	c.ownMaxAge[namespace.Name] = maxAge
}

// checkSchedules lists a live namespace, and advises if nothing will back it up again. Its backups are newest first.
func (c *Checker) checkSchedules(report *Report, namespace *corev1.Namespace, live liveData, backups []*points.Backup) error {
	schedules, err := c.storage.schedules()
	denied := apierrors.IsForbidden(err)
	if err != nil && !denied && !kube.NotServed(err) {
		return fmt.Errorf("listing Schedules: %w", err)
	}
	covering, whyNot := protection.Scheduled(protection.ScheduleFacts{Namespace: namespace, Claims: live.claims, Schedules: schedules, Backups: backups})
	listed := Namespace{Name: namespace.Name, Claims: len(live.claims), Schedules: append([]string{}, covering...)}
	if len(backups) > 0 {
		listed.Backup, listed.Taken = backups[0].Name, backups[0].Taken()
	}
	report.Namespaces = append(report.Namespaces, listed)
	switch {
	case len(covering) > 0:
	case denied:
		report.note("This account may not list Schedules, so it is not known whether one covers each namespace.")
	case len(whyNot) > 0:
		report.advise("NoSchedule", namespace.Name, "no running Schedule covers namespace %s: %s", namespace.Name, strings.Join(whyNot, ", and "))
	default:
		report.advise("NoSchedule", namespace.Name, "no Schedule covers namespace %s, so nothing will back it up by itself. Run: %s", namespace.Name, c.scheduleCommand(namespace.Name))
	}
	return nil
}

func (c *Checker) scheduleCommand(namespace string) string {
	command := fmt.Sprintf("velero schedule create %s --schedule @daily --include-namespaces %[1]s", namespace)
	if c.VeleroNamespace != "velero" {
		command += " --namespace " + c.VeleroNamespace
	}
	return command
}

// checkNamespacesWithoutData covers those that have no claim and no snapshot. Git may have all their objects, so it only advises.
func (c *Checker) checkNamespacesWithoutData(ctx context.Context, report *Report, withData map[string]liveData) error {
	namespaces, err := kube.ListAll(ctx, c.library.Client, func(list *corev1.NamespaceList) []corev1.Namespace { return list.Items })
	if apierrors.IsForbidden(err) {
		report.note("This account may not list namespaces, so those without PVCs were not looked at.")
		return nil
	}
	if err != nil {
		return fmt.Errorf("listing namespaces: %w", err)
	}
	for i := range namespaces {
		namespace := &namespaces[i]
		_, checked := withData[namespace.Name]
		wantsNoBackup := protection.IsScratchNamespace(namespace.Name) || protection.IsSystemNamespace(namespace.Name, c.VeleroNamespace) || filters.LabelledOut(namespace)
		if checked || wantsNoBackup || namespace.DeletionTimestamp != nil {
			continue
		}
		c.readMaxAge(report, namespace)
		if err := c.checkSchedules(report, namespace, liveData{}, c.adviseOnBackups(ctx, report, namespace.Name)); err != nil {
			return err
		}
	}
	slices.SortFunc(report.Namespaces, func(a, b Namespace) int { return cmp.Compare(a.Name, b.Name) })
	return ctx.Err()
}

// adviseOnBackups returns the newest backup that has objects of a namespace, if there is one.
func (c *Checker) adviseOnBackups(ctx context.Context, report *Report, namespace string) []*points.Backup {
	var found []*points.Backup
	reading, err := c.library.Read(ctx, namespace, func(*velerov1.Backup) bool { return len(found) == 0 }, func(backup *points.Backup) { found = append(found, backup) })
	switch {
	case err != nil:
		report.advise("BackupsUnread", namespace, "it is not known whether namespace %s has a backup: %v", namespace, err)
	case reading.Unread:
		report.advise("BackupsUnread", namespace, "namespace %s is not in the %d newest backups, and older ones were not read. Raise --max-backups", namespace, c.MaxBackups)
	case len(found) == 0:
		report.advise("NoBackup", namespace, "no backup has namespace %s. It has no PVCs, but its Secrets and other objects would have to come from elsewhere", namespace)
	case c.tooOld(found[0].Backup, namespace):
		report.advise("BackupTooOld", namespace, "the newest backup of namespace %s, %s, is older than %s", namespace, found[0].Name, c.maxAgeOf(namespace))
	case len(found[0].Contents.UnlistedGaps()) > 0:
		report.advise("ObjectsMissing", namespace, "backup %s lacks objects of namespace %s. See: holdfast describe backup %[1]s", found[0].Name, namespace)
	}
	return found
}
