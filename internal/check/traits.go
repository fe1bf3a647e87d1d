package check

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/caveats"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// storageFacts is what the checker knows of drivers' traits.
type storageFacts struct {
	site caveats.Site
	// caveats has those of each backup that was judged, by its name.
	caveats   map[string]map[caveats.Subject]caveats.Caveat
	schedules func() ([]velerov1.Schedule, error)
}

func (c *Checker) readStorage(ctx context.Context) error {
	library := c.library
	c.storage = storageFacts{
		site:    caveats.Site{Cluster: library.Cluster, Standings: library.Standings, Volumes: library.Volumes, VolumesUnknown: library.VolumesDenied},
		caveats: map[string]map[caveats.Subject]caveats.Caveat{},
	}
	c.storage.schedules = kube.Once(func() ([]velerov1.Schedule, error) {
		return kube.ListAll(ctx, c.Client, func(list *velerov1.ScheduleList) []velerov1.Schedule { return list.Items }, client.InNamespace(c.VeleroNamespace))
	})
	return c.storage.site.ReadClassesAndNodes(ctx, c.Client)
}

// caveatOf returns the zero value for an entry that its driver's traits take nothing from.
func (c *Checker) caveatOf(backup *velerov1.Backup, entry archive.Entry) caveats.Caveat {
	if c.storage.caveats == nil {
		return caveats.Caveat{}
	}
	if c.storage.caveats[backup.Name] == nil {
		c.storage.caveats[backup.Name] = c.storage.site.Of(backup, c.library.Contents[backup.Name])
	}
	return c.storage.caveats[backup.Name][caveats.Subject{Kind: entry.Kind, Namespace: entry.Namespace, Name: entry.Name}]
}

// findTraits names what its driver's traits mean for the next backups of a claim, which will use a class.
func (c *Checker) findTraits(report *Report, claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume, class string) error {
	driver, classes := volume.Spec.CSI.Driver, c.storage.site.Classes
	if err := classes.Problems(driver); err != nil {
		report.find("InvalidTraits", "", "%v", err)
	}
	found := classes.Traits(records.Storage{Driver: driver, Class: class})
	for _, flaw := range found.Flaws(driver) {
		report.note("In namespace %s, %s.", claim.Namespace, flaw)
	}
	if found.BlockVolume {
		report.note("In namespace %s, driver %s neither expands nor deletes a volume that has snapshots. To expand a PVC, first delete its backups and VolumeSnapshots. "+
			"A deleted PVC's disk stays until they have gone.", claim.Namespace, driver)
	}
	noteIfSmaller(report, claim)
	if found.PerVolume == 0 {
		return nil
	}
	schedules, err := c.storage.schedules()
	if apierrors.IsForbidden(err) {
		report.note("This account may not list Schedules, so they were not compared with the limit on snapshots.")
	} else if err != nil && !kube.NotServed(err) {
		return fmt.Errorf("listing Schedules: %w", err)
	}
	facts := limitFacts{claim: claim, volume: volume, limit: found.PerVolume, standings: c.library.Standings, schedules: schedules, backups: c.library.Backups, now: c.Now}
	if excess := judgeLimit(facts); excess != "" {
		report.find("SnapshotLimit", claim.Namespace, "%s, or raise the driver's limit and set %s on VolumeSnapshotClass %s", excess, keys.SnapshotsPerVolume, class)
	}
	return nil
}

// noteIfSmaller is for a claim that its driver could only restore smaller, and that was not expanded afterwards.
func noteIfSmaller(report *Report, claim *corev1.PersistentVolumeClaim) {
	var original struct{ Requests resource.Quantity }
	has := claim.Spec.Resources.Requests.Storage()
	if json.Unmarshal([]byte(claim.Annotations[keys.OriginalSpec]), &original) == nil && has.Cmp(original.Requests) < 0 {
		report.note("PVC %s asked for %s, and was restored with %s, the only size that its driver allows. Raise its request.", kube.Name(claim), &original.Requests, has)
	}
}

func (r *Report) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(r.Notes, note) {
		r.Notes = append(r.Notes, note)
	}
}
