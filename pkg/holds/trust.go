package holds

import (
	"context"
	"slices"
	"strings"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/backups"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// NoVeleroNamespace is for a caller that does not know where Velero runs, and so trusts no namespace.
const NoVeleroNamespace = ""

// BackupOwnsHold is the trust boundary between Backups and holds. A tenant can write a Backup with any name,
// annotation and status, but cannot choose its UID, write in Velero's namespace, or write the content that has the hold.
func BackupOwnsHold(backup *velerov1.Backup, hold Hold, veleroNamespace string) bool {
	switch {
	case hold.ID == string(backup.UID):
		return true
	case hold.ID != records.HoldID(backup):
		return false
	case hold.Backup == kube.Name(backup):
		// The Backup was synced from the bucket, which gave it a new UID.
		return true
	}
	// Velero may have been installed again, in another namespace than the one that the hold names.
	return inNamespace(backup, veleroNamespace) && (strings.HasSuffix(hold.Backup, "/"+backup.Name) || hold == namelessHold(hold.ID))
}

// provenHoldID returns the id that a Backup's identity annotation gives, if the cluster's holds bear that out.
// Otherwise it returns the Backup's UID, which is nobody else's id.
func provenHoldID(backup *velerov1.Backup, known holdsByID, veleroNamespace string) string {
	claimed := records.HoldID(backup)
	owned := slices.ContainsFunc(known[claimed], func(hold Hold) bool { return BackupOwnsHold(backup, hold, veleroNamespace) })
	uncontested := len(known[claimed]) == 0 && inNamespace(backup, veleroNamespace)
	if owned || uncontested {
		return claimed
	}
	return string(backup.UID)
}

func inNamespace(backup *velerov1.Backup, veleroNamespace string) bool {
	return veleroNamespace != NoVeleroNamespace && backup.Namespace == veleroNamespace
}

// holdsByID has the different holds that have each id. They differ if two installs of Velero share a bucket.
type holdsByID map[string][]Hold

func holdsOnAll(contents []*Content) holdsByID {
	known := holdsByID{}
	for _, content := range contents {
		known.add(On(content)...)
	}
	return known
}

func (x *index) holds() holdsByID {
	known := holdsByID{}
	for _, content := range x.byName {
		known.add(content.holds...)
	}
	return known
}

func (known holdsByID) add(holds ...Hold) {
	for _, hold := range holds {
		if !slices.Contains(known[hold.ID], hold) {
			known[hold.ID] = append(known[hold.ID], hold)
		}
	}
}

// Backups is the cluster's Backup objects, by the id of their holds.
type Backups map[string]*velerov1.Backup

// ListBackups reads the Backups of every Velero in the cluster. Without Velero there are none.
// A Backup is under another id than its UID only if a hold with that id names it.
func ListBackups(ctx context.Context, c client.Reader) (Backups, error) {
	return ListBackupsTrusting(ctx, c, NoVeleroNamespace)
}

// ListBackupsTrusting is ListBackups, and also believes the Backups in Velero's namespace.
func ListBackupsTrusting(ctx context.Context, c client.Reader, veleroNamespace string) (Backups, error) {
	objects, err := backups.List(ctx, c, "")
	if err != nil {
		return nil, err
	}
	contents, err := listContents(ctx, c)
	if err != nil {
		return nil, err
	}
	return IndexBackups(objects, contents, veleroNamespace), nil
}

// IndexBackups is ListBackupsTrusting for objects that were read already.
func IndexBackups(objects []velerov1.Backup, contents []*Content, veleroNamespace string) Backups {
	return holdsOnAll(contents).indexBackups(objects, veleroNamespace)
}

func (known holdsByID) indexBackups(objects []velerov1.Backup, veleroNamespace string) Backups {
	index := Backups{}
	for i := range objects {
		backup := &objects[i]
		id := provenHoldID(backup, known, veleroNamespace)
		// The original comes before a copy that another install has synced.
		if index[id] == nil || id == string(backup.UID) {
			index[id] = backup
		}
	}
	return index
}
