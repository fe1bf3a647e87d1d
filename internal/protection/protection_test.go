package protection

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-dev/holdfast/internal/caveats"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
	"github.com/holdfast-dev/holdfast/pkg/trash"
)

const day = 24 * time.Hour

var (
	now         = time.Date(2026, 4, 12, 12, 0, 0, 0, time.UTC)
	longAgo     = metav1.NewTime(now.Add(-100 * day))
	justNow     = metav1.NewTime(now.Add(-time.Minute))
	oneGi       = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	labelledOut = map[string]string{velerov1.ExcludeFromBackupLabel: "true"}
)

func claimOf(name string) corev1.PersistentVolumeClaim {
	return corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name), CreationTimestamp: longAgo},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: "pv-" + name},
		Status:     corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, Capacity: oneGi},
	}
}

// shopWith has the claims ledger and orders, and a backup a day, newest first. Each is its name and a word for each thing in it:
//
//	orders          a claim with a held snapshot      orders:COVER    a claim with that cover
//	?orders         one that nothing holds            ~orders         another cluster's claim of that name
//	@nightly        a user's held snapshot            !@nightly       one that failed
//	gap             it lacks other objects            unread, broken  it was not downloaded, or could not be
//	empty           it has no items                   leftovers       it lacks the Namespace, which was Terminating
//	elsewhere       it is of another cluster's namespace
func shopWith(backups ...string) Facts {
	f := Facts{Now: now, MaxBackups: 5, Site: caveats.Site{Cluster: "here"}}
	f.Namespaces = []corev1.Namespace{{ObjectMeta: metav1.ObjectMeta{Name: "shop", UID: "shop", CreationTimestamp: longAgo}}}
	for _, name := range []string{"ledger", "orders"} {
		f.Claims = append(f.Claims, claimOf(name))
		f.Volumes = append(f.Volumes, corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: "pv-" + name, UID: types.UID("pv-" + name)},
			Spec:       corev1.PersistentVolumeSpec{Capacity: oneGi, PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete},
		})
	}
	for age, text := range backups {
		f.addBackup(strings.Fields(text), now.Add(-time.Duration(age)*day-time.Hour))
	}
	return f
}

func (f *Facts) addBackup(words []string, started time.Time) {
	backup := &velerov1.Backup{ObjectMeta: metav1.ObjectMeta{Name: words[0], UID: types.UID(words[0])}}
	backup.Status = velerov1.BackupStatus{Phase: velerov1.BackupPhaseCompleted, StartTimestamp: new(metav1.NewTime(started)), Progress: &velerov1.BackupProgress{ItemsBackedUp: 1}}
	// Only the archive's reader can say that the Namespace is there, so most of these do not promise it.
	backup.Spec.IncludeClusterResources = new(slices.Contains(words, "leftovers"))
	contents := &archive.Contents{Counts: map[string]map[string]int{"shop": {"secrets": 1}}, Namespaces: map[string]*corev1.Namespace{"shop": f.Namespaces[0].DeepCopy()}}
	for _, word := range words[1:] {
		name, cover, _ := strings.Cut(strings.TrimLeft(word, "?~!@"), ":")
		claim, storage := claimOf(name), records.Storage{Driver: "disk", Handle: backup.Name + "/" + name, Cluster: "here"}
		record := &records.Claim{Cover: records.CoverHoldfast, Storage: &storage}
		switch {
		case word == "gap":
			contents.Complaints = []archive.Complaint{{Gap: records.GapObjects}}
		case word == "empty":
			backup.Status.Progress = nil
		case word == "elsewhere":
			contents.Namespaces["shop"].UID = "another"
		case word == "unread" || word == "broken" || word == "leftovers":
		case word[0] == '!':
			contents.Snapshots = append(contents.Snapshots, archive.Snapshot{Namespace: "shop", Missing: true, Err: errors.New("it has failed")})
		case word[0] == '@':
			contents.Snapshots = append(contents.Snapshots, archive.Snapshot{Namespace: "shop", Snapshot: records.Snapshot{Name: name, Storage: storage}})
			f.hold(storage.Handle, backup)
		default:
			switch {
			case cover != "":
				record = &records.Claim{Cover: records.Cover(cover)}
			case word[0] == '~':
				claim.UID, storage.Cluster = "another", "elsewhere"
			case word[0] != '?':
				f.hold(storage.Handle, backup)
			}
			contents.Claims = append(contents.Claims, archive.Claim{PersistentVolumeClaim: &claim, Record: record})
		}
	}
	read := Backup{Backup: backup, Unreadable: slices.Contains(words, "broken")}
	if !read.Unreadable && !slices.Contains(words, "unread") && !slices.Contains(words, "empty") {
		read.Digest = NewDigest(backup, contents)
	}
	f.Backups = append(f.Backups, read)
}

func (f *Facts) hold(handle string, backup *velerov1.Backup) {
	content := &holds.Content{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{keys.HoldPrefix + string(backup.UID): "velero/" + backup.Name}}}
	content.Spec.Driver, content.Spec.Source.SnapshotHandle, content.Spec.VolumeSnapshotRef.Namespace = "disk", &handle, "shop"
	f.Contents = append(f.Contents, content)
}

// trashOrders deletes the claim orders, whose window ends in a day.
func trashOrders(f *Facts, edits ...func(*trash.Marks)) {
	claim, volume := f.Claims[1], &f.Volumes[1]
	f.Claims = f.Claims[:1]
	volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "shop", Name: claim.Name, UID: claim.UID}
	volume.Status = corev1.PersistentVolumeStatus{Phase: corev1.VolumeReleased, LastPhaseTransitionTime: &justNow}
	marks := trash.Marks{
		Policy: corev1.PersistentVolumeReclaimDelete, Window: metav1.Duration{Duration: day}, Deadline: now.Add(day),
		Claim: trash.NoteClaim(&claim), Namespace: trash.NamespaceNotes{UID: "shop"},
	}
	for _, edit := range edits {
		edit(&marks)
	}
	marks.Write(volume)
}

func (c Coverage) summary() string {
	var words []string
	if c.Whole != nil {
		words = append(words, "whole "+c.Whole.Name)
	}
	if c.Next != nil {
		return strings.Join(append(words, "read "+c.Next.Name), ", ")
	}
	if c.Uncovered.Count > 0 {
		words = append(words, "without "+strings.Join(c.UncoveredNames, " "))
	}
	if len(c.Unreadable) > 0 {
		words = append(words, fmt.Sprint(len(c.Unreadable), " unreadable"))
	}
	return strings.Join(words, ", ")
}

func TestWhichBackupIsWholeAndWhichClaimsHaveNone(t *testing.T) {
	const old = "old ledger orders"
	ordersIsNew := func(f *Facts) { f.Claims[1].CreationTimestamp, f.Claims[1].UID = justNow, "new" }
	allIsNew := func(f *Facts) {
		ordersIsNew(f)
		f.Claims, f.Namespaces[0].CreationTimestamp, f.Namespaces[0].UID = f.Claims[1:], justNow, "new"
	}
	restoredFrom := func(handle string) func(*Facts) {
		return func(f *Facts) {
			allIsNew(f)
			name := snapshots.WorkingName(records.Storage{Driver: "disk", Handle: handle}, "restore", "orders")
			f.Claims[0].Spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: new("snapshot.storage.k8s.io"), Kind: "VolumeSnapshot", Name: name}
		}
	}
	withTrait := func(key string) func(*Facts) {
		return func(f *Facts) {
			f.Site.Classes = snapshots.Classes{{ObjectMeta: metav1.ObjectMeta{Name: "disk", Annotations: map[string]string{key: "true"}}, Driver: "disk"}}
		}
	}
	noClaims := func(f *Facts) { f.Claims = nil }
	for name, c := range map[string]struct {
		backups []string
		edit    func(*Facts)
		want    string
	}{
		"no backup":                            {nil, nil, "without ledger orders"},
		"the newest has all":                   {[]string{"new ledger orders @nightly", "old unread"}, nil, "whole new"},
		"by the data mover and by files":       {[]string{"new ledger:data-mover orders:file-system"}, nil, "whole new"},
		"by native and Velero's CSI snapshots": {[]string{"new ledger:native-snapshot orders:velero-csi"}, nil, "whole new"},
		"one claim failed":                     {[]string{"new ledger orders:failed", old}, nil, "whole old"},
		"each time another":                    {[]string{"new ledger orders:failed", "old ledger:failed orders"}, nil, ""},
		"nothing could cover one":              {[]string{"new ledger orders:unsupported"}, nil, "without orders"},
		"taken without the volumes":            {[]string{"new ledger:skipped orders:skipped", old}, nil, "whole old"},
		"a selector left one out":              {[]string{"new ledger", old}, nil, "whole old"},
		"a snapshot is no longer held":         {[]string{"new ledger ?orders"}, nil, "without orders"},
		"a user's snapshot failed":             {[]string{"new ledger orders !@nightly", old}, nil, "whole old"},
		"other objects dropped out":            {[]string{"new ledger orders gap", old}, nil, "whole old"},
		"an empty one is not read":             {[]string{"new empty", old}, nil, "whole old"},
		"a deletion's leftovers":               {[]string{"new leftovers ledger:data-mover orders:data-mover", old}, nil, "whole old"},
		"another cluster's, of the same names": {[]string{"new elsewhere ~ledger ~orders"}, nil, "without ledger orders"},
		"another cluster's, and no claims":     {[]string{"new elsewhere", "old"}, noClaims, "whole old"},
		"a claim made since":                   {[]string{"new ledger", "old unread"}, ordersIsNew, "whole new, without orders"},
		"a claim replaced since":               {[]string{"new ledger orders"}, ordersIsNew, "whole new, without orders"},
		"a claim bound since":                  {[]string{"new ledger orders:unbound"}, nil, "whole new, without orders"},
		"a namespace made anew by GitOps":      {[]string{old}, allIsNew, "without orders"},
		"a namespace that was restored":        {[]string{old}, restoredFrom("old/orders"), "whole old"},
		"restored from an older backup":        {[]string{"new ledger orders", old}, restoredFrom("old/orders"), "whole old"},
		"a driver that cannot restore":         {[]string{old}, withTrait(keys.SnapshotsNotRestorable), "without ledger orders"},
		"snapshots whose volumes are not held": {[]string{old}, withTrait(keys.SnapshotsNeedVolume), "without ledger orders"},
		"a claim that is labelled out":         {[]string{"new ledger orders:unsupported"}, func(f *Facts) { f.Claims[1].Labels = labelledOut }, "whole new"},
		"a namespace that is labelled out":     {nil, func(f *Facts) { f.Namespaces[0].Labels = labelledOut }, ""},
		"a claim that is not bound":            {[]string{"new ledger"}, func(f *Facts) { f.Claims[1].Status.Phase = corev1.ClaimPending }, "whole new"},
		"a claim that was Terminating":         {[]string{"new ledger", old}, func(f *Facts) { f.Claims[1].DeletionTimestamp = &longAgo }, "whole new"},
		"the newest is to be read":             {[]string{"new unread", old}, nil, "read new"},
		"an older one is to be read":           {[]string{"new ledger", "old unread"}, nil, "read old"},
		"one of another namespace is not":      {[]string{"new unread", old}, func(f *Facts) { f.Backups[0].Spec.IncludedNamespaces = []string{"bank"} }, "whole old"},
		"nor one beyond the limit":             {[]string{"new ledger", "old unread"}, func(f *Facts) { f.MaxBackups = 1 }, "without orders"},
		"but what was read counts there":       {[]string{"new ledger", old}, func(f *Facts) { f.MaxBackups = 1 }, "whole old"},
		"one cannot be downloaded":             {[]string{"new broken", old}, nil, "whole old, 1 unreadable"},
		"none can":                             {[]string{"a broken", "b broken", "c broken", "d unread"}, nil, "without ledger orders, 3 unreadable"},
	} {
		t.Run(name, func(t *testing.T) {
			facts := shopWith(c.backups...)
			if c.edit != nil {
				c.edit(&facts)
			}
			require.Equal(t, c.want, Assess(facts)[0].summary())
		})
	}
}

func TestWhichWindowsDestroyTheOnlyCopy(t *testing.T) {
	inTrash := func(edits ...func(*trash.Marks)) func(*Facts) { return func(f *Facts) { trashOrders(f, edits...) } }
	retired := func(f *Facts) {
		f.Claims[1].Annotations = map[string]string{keys.CleanerSet: "db", keys.CleanerDeadline: now.Add(day).Format(time.RFC3339)}
	}
	for name, c := range map[string]struct {
		backup           string
		edit             func(*Facts)
		trash, retention bool
	}{
		"the trash, and no backup":     {"new ledger", inTrash(), true, false},
		"and a backup that failed":     {"new ledger orders:failed", inTrash(), true, false},
		"and a backup":                 {"new ledger orders", inTrash(), false, false},
		"and a backup of a namesake":   {"new ledger ~orders", inTrash(), true, false},
		"a volume that is kept":        {"new ledger", inTrash(func(m *trash.Marks) { m.Kept = true }), false, false},
		"one whose own policy retains": {"new ledger", inTrash(func(m *trash.Marks) { m.Policy = corev1.PersistentVolumeReclaimRetain }), false, false},
		"one that was labelled out":    {"new ledger", inTrash(func(m *trash.Marks) { m.Claim.Labels = labelledOut }), false, false},
		"a namespace that is gone":     {"new ledger", func(f *Facts) { trashOrders(f); f.Namespaces, f.Claims = nil, nil }, true, false},
		"with --no-delete":             {"new ledger", func(f *Facts) { trashOrders(f); f.NoDelete = true }, false, false},
		"retention, and no backup":     {"new ledger", retired, false, true},
		"retention, and a backup":      {"new ledger orders", retired, false, false},
		"retention, and the trash after it": {"new ledger", func(f *Facts) {
			retired(f)
			f.Volumes[1].Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
		}, false, false},
	} {
		facts := shopWith(c.backup)
		c.edit(&facts)
		status := Assess(facts)[0]
		require.Equal(t, c.trash, status.TrashDeadline.Equal(now.Add(day)), name)
		require.Equal(t, c.retention, status.RetentionDeadline.Equal(now.Add(day)), name)
	}
}

func TestWhatShowsANamespacesDeletion(t *testing.T) {
	for name, c := range map[string]struct {
		edit    func(*Facts)
		deleted bool
	}{
		"only a claim was deleted":      {func(f *Facts) { trashOrders(f) }, false},
		"it is Terminating":             {func(f *Facts) { f.Namespaces[0].DeletionTimestamp = &justNow }, true},
		"and had no data":               {func(f *Facts) { f.Namespaces[0].DeletionTimestamp, f.Claims = &justNow, nil }, false},
		"it left a volume in the trash": {func(f *Facts) { trashOrders(f); f.Namespaces, f.Claims = nil, nil }, true},
		"and GitOps has made it again":  {func(f *Facts) { trashOrders(f); f.Namespaces[0].UID = "new" }, true},
	} {
		facts := shopWith()
		c.edit(&facts)
		require.Equal(t, c.deleted, Assess(facts)[0].Deleted.Equal(justNow.Time), name)
	}
}

func TestWhatIsCounted(t *testing.T) {
	facts := shopWith("new ledger orders", "old ledger")
	trashOrders(&facts)
	cache, kept := claimOf("cache"), claimOf("kept")
	cache.Labels = labelledOut
	facts.Claims = append(facts.Claims, cache, kept)
	facts.Volumes = append(facts.Volumes, corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "pv-kept", CreationTimestamp: justNow},
		Spec:       corev1.PersistentVolumeSpec{PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimRetain},
	})
	facts.hold("new/ledger", facts.Backups[1].Backup)
	facts.Namespaces = append(facts.Namespaces, corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "holdfast-drill-x"}})

	all := Assess(facts)
	require.Len(t, all, 1)
	shop := all[0]
	require.Equal(t, []Amount{{3, 3 << 30}, {1, 1 << 30}, {1, 1 << 30}, {2, 2 << 30}, {1, 1 << 30}}, []Amount{shop.Claims, shop.Excluded, shop.Uncovered, shop.OutsideTrash, shop.InTrash})
	require.Equal(t, 3, shop.Held.Count, "a snapshot with two contents counts once")
	require.Equal(t, justNow.Time, shop.UncoveredSince, "a late-binding claim has had data only since it got its volume")
}

func TestMaxAgeAsPeopleTypeIt(t *testing.T) {
	for text, want := range map[string]time.Duration{"26h": 26 * time.Hour, " 2d\n": 2 * day, "Off": 0, "1 day": -1, "": -1, "-1h": -1} {
		got, err := MaxAge(&metav1.ObjectMeta{Name: "shop", Annotations: map[string]string{keys.MaxAge: text}}, 7*day)
		if want < 0 {
			require.ErrorContains(t, err, "holdfast.dev/max-age on namespace shop", text)
			want = 7 * day
		} else {
			require.NoError(t, err, text)
		}
		require.Equal(t, want, got, text)
	}
}
