package points

import (
	"context"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
	"github.com/holdfast-dev/holdfast/pkg/holds"
)

const workers = 8

// Options say where the backups are.
type Options struct {
	VeleroNamespace string
	// MaxBackups bounds the backups that are looked in for one namespace.
	MaxBackups int
	Download   archive.Options
	// Progress, if set, hears of each download before it starts.
	Progress func(format string, args ...any)
}

// Library is the cluster's backups, snapshots and volumes at one time. It downloads each backup once, and changes nothing.
type Library struct {
	Options
	Client client.WithWatch
	// Backups are those that can be restored, newest first.
	Backups   []*velerov1.Backup
	Standings []holds.Standing
	Volumes   []corev1.PersistentVolume
	// VolumesDenied says that this account may not list PersistentVolumes, so that the trash is not seen.
	VolumesDenied bool
	Cluster       string
	// Contents has the backups that were downloaded, by name.
	Contents map[string]*archive.Contents
	// Unreadable has the error of each download that failed, by name. One timeout must not be waited out again for each namespace.
	Unreadable map[string]error
}

// Open reads the cluster. A cluster without Velero has no backups.
func Open(ctx context.Context, c client.WithWatch, options Options) (*Library, error) {
	l := &Library{Options: options, Client: c, Contents: map[string]*archive.Contents{}, Unreadable: map[string]error{}}
	var err error
	if l.Backups, err = archive.NewestFirst(ctx, c, options.VeleroNamespace); err != nil && !kube.NotServed(err) {
		return nil, err
	}
	if l.Standings, err = holds.NewLedger(c, workers).Survey(ctx, nil); err != nil && !kube.NotServed(err) {
		return nil, err
	}
	l.Volumes, err = kube.ListVolumes(ctx, c)
	l.VolumesDenied = apierrors.IsForbidden(err)
	if err != nil && !l.VolumesDenied {
		return nil, err
	}
	l.Cluster, err = kube.ClusterID(ctx, c)
	return l, err
}

// Reading is how a look through a namespace's backups went.
type Reading struct {
	// Useless names the backups with nothing of use that are newer than all the others, as people and schedules would pick them.
	Useless []string
	// Unread says that the limit was reached before any backup of use.
	Unread bool
}

// Read visits the backups that have objects of a namespace, newest first. It downloads only those that wanted accepts.
// One of a deleted namespace's leftovers is visited only if there is no other.
func (l *Library) Read(ctx context.Context, namespace string, wanted func(*velerov1.Backup) bool, visit func(*Backup)) (Reading, error) {
	var reading Reading
	var leftovers *velerov1.Backup
	downloads, visited := 0, false
	useless := func(warning string) {
		if !visited {
			reading.Useless = append(reading.Useless, warning)
		}
	}
	for _, backup := range l.Backups {
		if !filters.BackupIncludes(backup, namespace) || !wanted(backup) {
			continue
		}
		if warning := archive.EmptyWarning(backup); warning != "" {
			useless(warning)
			continue
		}
		if downloads == l.MaxBackups {
			reading.Unread = !visited
			break
		}
		downloads++
		contents, err := l.download(ctx, backup)
		if err != nil {
			return reading, err
		}
		switch hasObjects := len(contents.Counts[namespace]) > 0; {
		case contents.OnlyLeftovers(backup, namespace):
			useless(contents.WhyOnlyLeftovers(backup, namespace))
			// The earliest has the most.
			if hasObjects {
				leftovers = backup
			}
		case hasObjects:
			visited = true
			visit(l.part(backup, namespace))
		}
	}
	if !visited && leftovers != nil {
		visit(l.part(leftovers, namespace))
	}
	return reading, nil
}

func (l *Library) download(ctx context.Context, backup *velerov1.Backup) (*archive.Contents, error) {
	if l.Contents[backup.Name] == nil && l.Unreadable[backup.Name] == nil {
		if l.Progress != nil {
			l.Progress("Reading backup %s (%d of at most %d).", backup.Name, len(l.Contents)+1, len(l.Backups))
		}
		l.Contents[backup.Name], l.Unreadable[backup.Name] = archive.Fetch(ctx, l.Client, backup, l.Download)
	}
	return l.Contents[backup.Name], l.Unreadable[backup.Name]
}

func (l *Library) part(backup *velerov1.Backup, namespace string) *Backup {
	contents := l.Contents[backup.Name].In(namespace)
	return &Backup{Backup: backup, Contents: contents, Entries: contents.Entries(backup, l.Standings, l.Cluster)}
}
