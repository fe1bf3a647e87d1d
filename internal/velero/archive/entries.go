package archive

import (
	"slices"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/datavolumes"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// The kinds of Entry.
const (
	KindClaim    = "PersistentVolumeClaim"
	KindSnapshot = "VolumeSnapshot"
)

// The covers of an Entry without a record.
const (
	// CoverUnknown is a claim in a backup that was taken without Holdfast.
	CoverUnknown records.Cover = "unknown"
	// CoverUnreadable has a record that is damaged or too new.
	CoverUnreadable records.Cover = "unreadable"
)

// Entry is one claim or snapshot of a backup, and where its data is now.
type Entry struct {
	Kind      string        `json:"kind"`
	Namespace string        `json:"namespace"`
	Name      string        `json:"name"`
	Cover     records.Cover `json:"cover"`
	Reason    string        `json:"reason,omitempty"`
	Driver    string        `json:"driver,omitempty"`
	Handle    string        `json:"handle,omitempty"`
	Bytes     int64         `json:"bytes,omitempty"`
	// Held says that a content in this cluster has the backup's hold. It is false without a handle.
	Held bool `json:"held"`
	// Foreign says that another cluster keeps the hold.
	Foreign bool `json:"foreign"`
	// Group is the handle of the group snapshot that it is a member of, and GroupSnapshot the user's VolumeGroupSnapshot for that.
	Group         string `json:"group,omitempty"`
	GroupSnapshot string `json:"groupSnapshot,omitempty"`
}

// Entries joins a backup's records with how their handles stand in a cluster.
func (c *Contents) Entries(backup *velerov1.Backup, standings []holds.Standing, cluster string) []Entry {
	id, held := records.HoldID(backup), map[holds.Handle]holds.Standing{}
	recorded := c.handles()
	for _, standing := range standings {
		if recorded[standing.Handle.ID] && slices.ContainsFunc(standing.Holds(), func(hold holds.Hold) bool { return hold.ID == id }) {
			held[standing.Handle] = standing
		}
	}
	var entries []Entry
	add := func(entry Entry, storage *records.Storage, err error) {
		if err != nil {
			entry.Cover, entry.Reason = CoverUnreadable, err.Error()
		} else if storage != nil {
			entry.Cover, entry.Driver, entry.Handle, entry.Bytes = records.CoverHoldfast, storage.Driver, storage.Handle, storage.Bytes
			standing, hasHold := held[holds.Handle{Driver: storage.Driver, ID: storage.Handle}]
			entry.Held, entry.Foreign = hasHold, storage.Cluster != cluster
			entry.heedGroup(storage.Group, standing)
		}
		entries = append(entries, entry)
	}
	for _, claim := range c.Claims {
		record := claim.Cover()
		add(Entry{Kind: KindClaim, Namespace: claim.Namespace, Name: claim.Name, Cover: record.Cover, Reason: record.Reason}, record.Storage, claim.Err)
	}
	for _, snapshot := range c.Snapshots {
		entry := Entry{Kind: KindSnapshot, Namespace: snapshot.Namespace, Name: snapshot.Name}
		if snapshot.MemberOf != nil {
			entry.GroupSnapshot = snapshot.MemberOf.Name
		}
		if snapshot.Missing {
			entry.Cover, entry.Reason = records.CoverFailed, snapshot.Err.Error()
			add(entry, nil, nil)
		} else {
			add(entry, &snapshot.Storage, snapshot.Err)
		}
	}
	return entries
}

// heedGroup takes a member's hold for nothing while its group can be destroyed under it.
// Release 5f758f9 held members only, so a group that it did not record may have gone already.
func (e *Entry) heedGroup(recorded *records.Group, member holds.Standing) {
	e.Group = member.Group()
	if recorded != nil {
		e.Group = recorded.Handle
	}
	if e.Held && e.Group != "" && (member.GroupPolicy == holds.Delete || member.GroupPolicy == "" && recorded == nil) {
		e.Held, e.Reason = false, "the backup does not hold its group, and the group's deletion destroys it. Back up again"
	}
}

// Note is what to say of an entry in a table: why it has no data, or else its group.
func (e Entry) Note() string {
	switch {
	case e.Reason != "" || e.Group == "":
		return e.Reason
	case e.GroupSnapshot != "":
		return "in VolumeGroupSnapshot " + e.GroupSnapshot
	}
	return "in group " + e.Group
}

// handles spares reading the holds on every snapshot in the cluster, for each namespace of each backup.
func (c *Contents) handles() map[string]bool {
	recorded := map[string]bool{}
	for _, claim := range c.Claims {
		if storage := claim.Cover().Storage; storage != nil {
			recorded[storage.Handle] = true
		}
	}
	for _, snapshot := range c.Snapshots {
		recorded[snapshot.Storage.Handle] = true
	}
	return recorded
}

// Cover returns the claim's record, or what can be told without one.
func (claim Claim) Cover() *records.Claim {
	switch {
	case claim.Err != nil:
		return &records.Claim{Cover: CoverUnreadable, Reason: claim.Err.Error()}
	case claim.Record != nil:
		return claim.Record
	case claim.Status.Phase != corev1.ClaimBound:
		return &records.Claim{Cover: records.CoverUnbound}
	case claim.Labels[velerov1.VolumeSnapshotLabel] == "":
		return &records.Claim{Cover: CoverUnknown, Reason: "the backup was taken without Holdfast, and has no CSI snapshot of it"}
	case claim.Annotations[velerov1.DataUploadNameAnnotation] != "":
		return &records.Claim{Cover: records.CoverDataMover}
	}
	return &records.Claim{Cover: records.CoverVeleroCSI}
}

// NeedsData is false of a claim that had none yet, of one that CDI fills again, and of a pod's ephemeral volume.
func (claim Claim) NeedsData() bool {
	record := claim.Cover()
	temporary := datavolumes.Working(KindClaim, claim) || kube.IsEphemeralClaim(claim)
	return record.Cover != records.CoverUnbound && record.DataVolume != records.DataVolumeUnfinished && !temporary
}

// In returns the part of a backup that is in one namespace.
func (c *Contents) In(namespace string) *Contents {
	return &Contents{
		Claims:     slices.DeleteFunc(slices.Clone(c.Claims), func(claim Claim) bool { return claim.Namespace != namespace }),
		Snapshots:  slices.DeleteFunc(slices.Clone(c.Snapshots), func(snapshot Snapshot) bool { return snapshot.Namespace != namespace }),
		Counts:     map[string]map[string]int{namespace: c.Counts[namespace]},
		Complaints: slices.DeleteFunc(slices.Clone(c.Complaints), func(complaint Complaint) bool { return !complaint.Concerns(namespace) }),
		Workloads:  c.Workloads,
		namespaces: c.namespaces,
		Namespaces: c.Namespaces,
	}
}

// Lost reports whether a restore of this entry is known to fail, or has nothing that keeps its data.
func (e Entry) Lost() bool {
	return e.Cover == records.CoverFailed || e.Cover == CoverUnreadable || e.Handle != "" && !e.Held && !e.Foreign
}
