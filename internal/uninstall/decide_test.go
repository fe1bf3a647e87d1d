package uninstall

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/internal/controller/lease"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/trash"
)

var apiVersions = map[string]string{
	"Lease": "coordination.k8s.io/v1", "Backup": "velero.io/v1", "StorageClass": "storage.k8s.io/v1",
	"VolumeSnapshotContent": "snapshot.storage.k8s.io/v1", "VolumeGroupSnapshotContent": "groupsnapshot.storage.k8s.io/v1beta2",
}

// marked describes an object that has some keys. path is its name, or namespace/name.
func marked(kind, path string, marks ...string) facts {
	object := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kind}, ObjectMeta: metav1.ObjectMeta{Name: path}}
	if version, known := apiVersions[kind]; known {
		object.APIVersion = version
	}
	if namespace, name, namespaced := strings.Cut(path, "/"); namespaced {
		object.Namespace, object.Name = namespace, name
	}
	for _, key := range marks {
		kube.Annotate(object, key, "true")
	}
	return facts{object: object, inVelerosNamespace: object.Namespace == "velero"}
}

func (f facts) going() facts {
	f.object.DeletionTimestamp = new(metav1.Now())
	return f
}

func (f facts) inUse() facts {
	f.renewed = true
	return f
}

func volume(phase corev1.PersistentVolumePhase, marks trash.Marks, edits ...func(*corev1.PersistentVolume)) facts {
	whole := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv", UID: "pv"}, Status: corev1.PersistentVolumeStatus{Phase: phase}}
	whole.Spec.PersistentVolumeReclaimPolicy, whole.Spec.ClaimRef = corev1.PersistentVolumeReclaimRetain, &corev1.ObjectReference{UID: "claim"}
	marks.Policy, marks.Claim.UID = corev1.PersistentVolumeReclaimDelete, "claim"
	marks.Write(whole)
	for _, edit := range edits {
		edit(whole)
	}
	f := marked("PersistentVolume", "pv")
	f.volume, f.object.ObjectMeta = whole, whole.ObjectMeta
	return f
}

func TestWhatBecomesOfEachObject(t *testing.T) {
	const claim, content = "PersistentVolumeClaim", "VolumeSnapshotContent"
	controllers, held := lease.Name("job"), map[string]string{"1": "velero/nightly"}
	annotated := func(key, value string) func(*corev1.PersistentVolume) {
		return func(volume *corev1.PersistentVolume) { kube.Annotate(volume, key, value) }
	}
	copied := func(volume *corev1.PersistentVolume) { volume.UID = "another" }
	emptied := func(volume *corev1.PersistentVolume) {
		volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete
	}
	for name, test := range map[string]struct {
		facts  facts
		action Action
		marks  []string
		says   string
	}{
		"others' keys":              {facts: marked(claim, "shop/a", "example.com/holdfast.dev", "notholdfast.dev/a")},
		"a person's settings":       {facts: marked(claim, "shop/a", keys.Mode, keys.Patch)},
		"a class's window":          {facts: marked("StorageClass", "fast", keys.Trash)},
		"kube-volume-cleaner's own": {facts: marked(claim, "shop/a", keys.CleanerSet)},
		"a backup's identity":       {facts: marked("Backup", "velero/nightly", keys.BackupIdentity)},
		"the plugin's settings":     {facts: marked("ConfigMap", "velero/mine", "velero.io/plugin-config", keys.Prefix+"restore")},
		"another program's Lease":   {facts: marked("Lease", "velero/holdfast-fans").inUse()},
		"a tenant's Lease":          {facts: marked("Lease", "shop/"+controllers).inUse()},

		"a protected namespace": {marked("Namespace", "shop", keys.Trash, keys.Guard, keys.Mode), Unmark, []string{keys.Guard, keys.Trash}, ""},
		"a tracked claim":       {marked(claim, "shop/a", keys.Retention, keys.CleanerSet), Unmark, []string{keys.Retention, keys.CleanerSet}, ""},
		"any restored object":   {marked("Secret", "shop/a", keys.RemovedFinalizers), Unmark, []string{keys.RemovedFinalizers}, ""},
		"a tenant's imitations": {marked("ConfigMap", "shop/a", keys.DrillResults, keys.HoldPrefix+"1"), Unmark, []string{keys.DrillResults, keys.HoldPrefix + "1"}, ""},
		"a kept volume":         {volume(corev1.VolumeReleased, trash.Marks{Kept: true}), Unmark, []string{keys.TrashState}, "stays Retain"},
		"an unmanaged volume":   {volume(corev1.VolumeBound, trash.Marks{}, annotated(keys.Mode, "unmanaged")), Unmark, []string{keys.TrashState}, ""},
		"a copy of marks":       {volume(corev1.VolumeBound, trash.Marks{}, copied), Unmark, []string{keys.TrashState}, ""},

		"an idle controller's Lease": {marked("Lease", "velero/"+controllers), Delete, nil, "controller"},
		"a killed drill's Lease":     {marked("Lease", "velero/a", keys.Drill), Delete, nil, "drill"},
		"the drills' results":        {marked("ConfigMap", "velero/a", keys.DrillResults), Delete, nil, "holdfast report"},

		"a pinned claim":          {marked(claim, "shop/a", keys.Keep), "", nil, ""},
		"a kept snapshot":         {marked(content, "a", keys.Kept), Keep, nil, "a later install would destroy it"},
		"a snapshot on its way":   {marked(content, "a", keys.Tracked).going(), Keep, nil, "being deleted"},
		"a volume on its way":     {volume(corev1.VolumeReleased, trash.Marks{Emptied: time.Now()}, emptied), Keep, nil, "being deleted"},
		"a copy that open mounts": {marked(claim, "shop/a", keys.CopyOf), Keep, nil, "temporary"},

		"a running controller":       {marked("Lease", "velero/"+controllers).inUse(), Block, nil, "is running"},
		"a held snapshot":            {marked(content, "a", keys.Tracked, keys.HoldPrefix+"1"), Block, nil, "a backup holds"},
		"a held one being deleted":   {marked(content, "a", keys.Tracked, keys.HoldPrefix+"1").going(), Block, nil, "a backup holds"},
		"a held group":               {marked("VolumeGroupSnapshotContent", "a", keys.HoldPrefix+"1"), Block, nil, "a backup holds"},
		"a snapshot not handed back": {marked(content, "a", keys.Tracked), Block, nil, "snapshots release"},
		"a protected volume":         {volume(corev1.VolumeBound, trash.Marks{}), Block, nil, "trash uninstall"},
		"a volume in the trash":      {volume(corev1.VolumeReleased, trash.Marks{}), Block, nil, "trash uninstall"},
		"a kept volume that is held": {volume(corev1.VolumeReleased, trash.Marks{Kept: true, Holds: held}), Block, nil, "a backup holds"},
		"marks that do not parse":    {volume(corev1.VolumeBound, trash.Marks{}, annotated(keys.TrashState, "{")), Block, nil, "does not parse"},
		"half a swap":                {marked("PersistentVolume", "a", keys.Swap), Block, nil, "has not ended"},
		"half a recovery":            {marked("Namespace", "shop", keys.Recovering), Block, nil, "has not ended"},
		"a drill's namespace":        {marked("Namespace", "a", keys.Drill), Block, nil, "run another"},
		"a probe's namespace":        {marked("Namespace", "a", keys.Probe), Block, nil, "delete it"},
	} {
		t.Run(name, func(t *testing.T) {
			verdict := decide(test.facts)
			require.Equal(t, test.action, verdict.Action, verdict.Reason)
			require.Equal(t, test.marks, verdict.Marks)
			require.Contains(t, verdict.Reason, test.says)
		})
	}
}
