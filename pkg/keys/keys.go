// Package keys declares every label, annotation and field name that Holdfast owns.
package keys

// Prefix starts every key.
const Prefix = "holdfast.dev/"

// Marks on a VolumeSnapshotContent. Tenants cannot write contents, so only these are trusted.
const (
	// Tracked labels a content that Holdfast accounts for. Its value is the marks' format version.
	Tracked = Prefix + "tracked"
	// Role says what Holdfast made the content for. A user's content has none.
	Role = Prefix + "role"
	// NotedPolicy is the deletion policy that the content gets back.
	NotedPolicy = Prefix + "noted-policy"
	// HoldPrefix is followed by a hold's id. The value is the namespace/name of the Backup.
	HoldPrefix = Prefix + "hold."
	// Revision changes on every write, so that a decision made on an older view conflicts.
	Revision = Prefix + "revision"
	// Claim names the claim that a cut was made of, or that a working pair provisions.
	Claim = Prefix + "claim"
	// Origin is the namespace/name of a cut's claim, on an anchor that stands in for the cut's content.
	Origin = Prefix + "origin"
	// ClaimSeen says that a working pair's claim has existed, so that its absence means deletion.
	ClaimSeen = Prefix + "claim-seen"
	// Volume has the reclaim policy and labels for the volume that a working pair provisions.
	Volume = Prefix + "volume"
	// Nudged changes to make the driver's sidecar look at a cut again.
	Nudged = Prefix + "nudged"
	// Withdrawn says that the VolumeSnapshot of a fresh content could not be made.
	Withdrawn = Prefix + "withdrawn"
	// Kept is on a cut that was noted Retain and has outlived its backup. It outlives the other marks.
	Kept = Prefix + "kept"
	// Foreign names the cluster that owns the snapshot. It outlives the other marks.
	Foreign = Prefix + "foreign"
)

// Keys on archived copies, inside a backup.
const (
	// Record is the type of the status condition with a claim's record, and the annotation with its summary on a DataVolume.
	Record = Prefix + "record"
	// Records is the carrier's top-level field with a namespace's snapshot records.
	Records = Prefix + "records"
	// Expected is the carrier's top-level field with the claims that may have dropped out of the backup.
	Expected = Prefix + "expected"
	// Carrier marks a carrier, so that the loss of its field is noticed.
	Carrier = Prefix + "carrier"
	// RecordedIn marks a PersistentVolume whose claim has a record. Its value is the hold id.
	RecordedIn = Prefix + "recorded-in"
	// Pulled passes from one backup action to the next, which removes it.
	Pulled = Prefix + "pulled"
)

// Keys on other live objects.
const (
	// BackupIdentity annotates a Backup with the identity in its records.
	BackupIdentity = Prefix + "identity"
	// BorrowedPrefix, with a digest of a handle, annotates a Backup that needs a snapshot which an earlier backup took.
	BorrowedPrefix = Prefix + "borrowed."
	// Released annotates the controller's Event on a Backup that is being deleted with a digest of each snapshot that it releases.
	Released = Prefix + "released"
	// CutFor labels the VolumeSnapshot of a cut in progress with its hold id.
	CutFor = Prefix + "cut-for"
	// OriginalSource has the source that a restored snapshot or claim had in its manifest.
	OriginalSource = Prefix + "original-source"
	// OriginalSpec has the StorageClass and the sizes from a claim's manifest that a restore had to replace.
	OriginalSpec = Prefix + "original-spec"
	// RestoredFrom has the hold id of the backup from which Velero itself restored a claim's data.
	RestoredFrom = Prefix + "restored-from"
	// Accepted is "true" on a claim that has the data that it should have, and is no blank replacement of an earlier one.
	Accepted = Prefix + "accepted"
	// Drill labels what a drill makes with the drill's id.
	Drill = Prefix + "drill"
	// RemovedFinalizers lists the stale finalizers that a restore took off an object.
	RemovedFinalizers = Prefix + "removed-finalizers"
	// AllowEmpty is set to "true" on a Restore to accept claims that the backup has no data for.
	// On a claim, it accepts that the claim was restored without its data.
	AllowEmpty = Prefix + "allow-empty"
)

// Overrides, which users write.
const (
	// Mode is "unmanaged" on an object, Namespace, Backup, Schedule or Restore that Holdfast is to leave alone.
	Mode = Prefix + "mode"
	// DisabledResources lists objects that a Backup, Schedule or Restore leaves alone.
	DisabledResources = Prefix + "disabled-resources"
	// IgnoreFields lists the fields of an object that stay as they were backed up.
	IgnoreFields = Prefix + "ignore-fields"
	// Patch is applied to a restored claim, DataVolume or VolumeSnapshot.
	Patch = Prefix + "patch"
)
