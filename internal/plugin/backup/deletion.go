package backup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/plugin"
	"github.com/holdfast-dev/holdfast/internal/receipts"
	"github.com/holdfast-dev/holdfast/internal/velero/backups"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// deletionPatience is how long a deletion waits for a driver that makes no progress.
const deletionPatience = 15 * time.Second

// Deletion is Holdfast's part in deleting one backup. Velero calls it for one item at a time.
// Up to 1.18 it never does so again, whatever the errors.
type Deletion struct {
	*plugin.Host
	backup *velerov1.Backup
	// id is the backup's proven hold id, and released has the handles that it held. Both are set at the first item.
	id       string
	released map[holds.Handle]bool
	// byController has those that the controller released first.
	byController receipts.Receipt
	patience     time.Duration
	// others are the Backups beside this one, read when the first is needed.
	others []velerov1.Backup
	// logged has the errors that were kept from Velero.
	logged map[string]bool
}

// NewDeletion makes no call to the cluster.
func NewDeletion(host *plugin.Host, backup *velerov1.Backup) *Deletion {
	return &Deletion{Host: host.Retrying(), backup: backup, patience: deletionPatience, logged: map[string]bool{}}
}

// Item releases all of the backup's holds when it sees the first item. Later items matter
// only if they record a cut that this cluster has no content for.
// It returns an error only if another attempt may fare better, and logs the rest.
func (d *Deletion) Item(ctx context.Context, item *unstructured.Unstructured) error {
	err := d.release(ctx)
	if err == nil && item.GetKind() == "PersistentVolumeClaim" {
		err = d.claim(ctx, item)
	}
	if err == nil || mayClear(err) {
		return err
	}
	if !d.logged[err.Error()] {
		d.logged[err.Error()] = true
		d.Log.Errorf("Deleting backup %s: %v. To see what is left: holdfast snapshots list", d.backup.Name, err)
	}
	return nil
}

func (d *Deletion) claim(ctx context.Context, item *unstructured.Unstructured) error {
	claim, err := kube.Typed[corev1.PersistentVolumeClaim](item)
	if err != nil {
		return err
	}
	record, identity, err := records.ReadClaim(claim, d.backup)
	if err != nil {
		return fmt.Errorf("claim %s: %w", kube.Name(claim), err)
	}
	if record == nil || record.Storage == nil || !record.Storage.Cut || identity.ID != d.id {
		return nil
	}
	return d.destroyElsewhere(ctx, *record.Storage)
}

func (d *Deletion) release(ctx context.Context) error {
	if d.released != nil {
		return nil
	}
	// Velero calls this action only for the Backups in its own namespace.
	id, released, err := d.Ledger.ReleaseBackup(ctx, d.backup, d.backup.Namespace)
	if err != nil {
		return fmt.Errorf("releasing the holds of backup %s: %w", d.backup.Name, err)
	}
	d.id, d.released = id, released
	d.byController, err = receipts.Read(ctx, d.Client, d.backup)
	if err != nil {
		d.Log.Infof("Snapshots that the controller has destroyed already are looked for once more: %v", err)
	}
	return errors.Join(d.Ledger.AbandonCuts(ctx, id), d.settleAll(ctx), d.releaseVolumes(ctx))
}

func (d *Deletion) wasReleased(handle holds.Handle) bool {
	return d.released[handle] || d.byController.Has(handle)
}

// settleAll covers other backups' snapshots too, so that a deletion also catches up on what earlier ones left.
func (d *Deletion) settleAll(ctx context.Context) error {
	overview, err := d.Ledger.Overview(ctx)
	if err != nil {
		return err
	}
	stranded, strandedErr := d.Ledger.StrandedHandles(ctx)
	maps.Copy(overview.Unsettled, stranded)
	if len(overview.Unsettled) > 0 {
		err = d.settle(ctx, holds.Among(overview.Unsettled), d.wasReleased)
	}
	// A backup's own sweep does not read the contents that are tracked, and so misses one that the driver's sidecar has forgotten.
	if err := d.Ledger.SweepCuts(ctx, holds.SweepOptions{VeleroNamespace: d.backup.Namespace, Log: d.Log}); err != nil {
		d.Log.Infof("Snapshots that earlier backups left behind stay until the next backup: %v", err)
	}
	return errors.Join(err, strandedErr)
}

func (d *Deletion) destroyElsewhere(ctx context.Context, cut records.Storage) error {
	handle := holds.Handle{Driver: cut.Driver, ID: cut.Handle}
	members, ledger := []string{cut.Handle}, d.Ledger
	if cut.Group != nil {
		// A member goes only with its group.
		cut, ledger, members = cut.OfGroup(), d.Ledger.Groups(), cut.Group.Members
		handle = holds.Handle{Driver: cut.Driver, ID: cut.Handle, IsGroup: true}
	}
	if d.wasReleased(handle) {
		return nil
	}
	if installed, err := snapshots.DriverInstalled(ctx, d.Client, cut.Driver); !installed {
		return errors.Join(err, fmt.Errorf("snapshot %s stays in storage: this cluster has no driver %s. Release it in the cluster that took the backup", cut.Handle, cut.Driver))
	}
	for _, member := range members {
		if err := d.failIfBorrowed(ctx, holds.Handle{Driver: cut.Driver, ID: member}); err != nil {
			return fmt.Errorf("snapshot %s stays in storage: %w", cut.Handle, err)
		}
	}
	classes, err := snapshots.ListClasses(ctx, d.Client)
	if err == nil && !handle.IsGroup {
		cut.Class = classes.StandIn(cut.Driver, cut.Class)
	}
	if err == nil {
		err = ledger.AnchorForDeletion(ctx, d.id, cut)
	}
	if err != nil {
		return fmt.Errorf("snapshot %s stays in storage: %w", cut.Handle, err)
	}
	only := func(other holds.Handle) bool { return other == handle }
	err = d.settle(ctx, only, only)
	// The group's other claims need not do this again.
	d.released[handle] = err == nil
	return err
}

func (d *Deletion) failIfBorrowed(ctx context.Context, handle holds.Handle) (err error) {
	if d.others == nil {
		if d.others, err = backups.List(ctx, d.Client, d.backup.Namespace); err != nil {
			return err
		}
	}
	if borrower := borrowerOf(handle, d.others); borrower != "" {
		return fmt.Errorf("backup %s needs it too. Once that has gone, release it in the cluster that took the backups", borrower)
	}
	return nil
}

func (d *Deletion) settle(ctx context.Context, only, await func(holds.Handle) bool) error {
	standings, err := d.Ledger.Settle(ctx, holds.SettleOptions{Only: only, Await: await, Patience: d.patience, Report: holds.LogSteps(d.Log)})
	for _, standing := range standings {
		if trouble := standing.Trouble(); trouble != nil && await(standing.Handle) {
			d.Log.Warnf("Deleting backup %s: %v. Put that right, then run: holdfast snapshots release --destroy", d.backup.Name, trouble)
			// A driver that did not answer for one snapshot will not for the next.
			d.patience = 0
		}
	}
	return err
}
