package keys

// Annotations on a VolumeSnapshotClass, which add to or override what Holdfast knows of its driver. Administrators write them.
const (
	// SnapshotsNeedVolume is "true" if destroying a volume destroys its snapshots.
	SnapshotsNeedVolume = Prefix + "snapshots-need-volume"
	// SnapshotsBlockVolume is "true" if a volume that has snapshots can be neither deleted nor expanded.
	SnapshotsBlockVolume = Prefix + "snapshots-block-volume"
	// SnapshotsPerVolume is the most snapshots that a volume can have. 0 means no limit.
	SnapshotsPerVolume = Prefix + "snapshots-per-volume"
	// RestoreSize is the size that a volume must have to be made from a snapshot: any, snapshot or volume.
	RestoreSize = Prefix + "restore-size"
	// SnapshotsTakenWhenReady is "true" if a snapshot shows a creationTime before storage has taken it.
	SnapshotsTakenWhenReady = Prefix + "snapshots-taken-when-ready"
	// SnapshotsNodeLocal is "true" if a snapshot can be restored only on its volume's node.
	SnapshotsNodeLocal = Prefix + "snapshots-node-local"
	// SnapshotsNotAtomic is "true" if a snapshot is a copy of files that may change meanwhile.
	SnapshotsNotAtomic = Prefix + "snapshots-not-atomic"
	// SnapshotsNotRestorable is "true" if no volume can be made from a snapshot.
	SnapshotsNotRestorable = Prefix + "snapshots-not-restorable"
)

const (
	// SourceVolume is on a pre-provisioned content whose snapshot cannot outlive a volume, or that replaces a cut's.
	// It has that volume's handle, and outlives the other marks.
	SourceVolume = Prefix + "source-volume"
	// Probe labels the scratch namespace of holdfast probe.
	Probe = Prefix + "probe"
)
