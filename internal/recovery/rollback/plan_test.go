package rollback

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/internal/recovery/swap"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

func ofBackup(name string, claims ...string) Request {
	return Request{Claims: claims, From: From{Backup: name}}
}

func ofSnapshots(names string, claims ...string) Request {
	return Request{Claims: claims, From: From{Snapshots: strings.Fields(names)}}
}

func only(request Request) Request {
	request.Only = true
	return request
}

func as(name string, request Request) Request {
	request.As = name
	return request
}

func before(sinceMidnight time.Duration) Request {
	return Request{From: From{Before: Moment{Time: midnight.Add(sinceMidnight), Text: "then"}}}
}

func TestThePlan(t *testing.T) {
	nightly, undo := Request{From: From{Schedule: "nightly"}}, Request{Undo: true}
	ofNightly := swap.Origin{Source: "backup", Name: "monday", Command: "holdfast rollback shop --from-schedule nightly", Claims: []string{"data", "wal"}}
	ofCopy := swap.Origin{Source: "backup", Name: "monday", Command: "holdfast rollback shop data --from-backup monday --as old", Claims: []string{"old"}, Copy: true}
	for name, test := range map[string]struct {
		world   *world
		request Request
		// want has "claim<source" for each claim, or is refused or error. says is in a warning, a problem or the error.
		want, says string
	}{
		"without names, all that the backup has": {shop().backUp("monday").create("cache"), ofBackup("monday"), "data<monday uploads<monday wal<monday", ""},
		"a claim brings its pod's others":        {shop().backUp("monday"), ofBackup("monday", "wal"), "data<monday wal<monday", ""},
		"and those that the backup's pod had":    {shop().backUp("monday").then(func(w *world) { w.pods, w.workloads.Mounts = nil, nil }), ofBackup("monday", "wal"), "data<monday wal<monday", ""},
		"and its StatefulSet's": {
			shop().create("log-mq-0", "log-mq-1").then(func(w *world) { w.workloads.StatefulSets = []string{"mq"} }).backUp("monday"),
			ofBackup("monday", "log-mq-1"), "log-mq-0<monday log-mq-1<monday", "",
		},
		"unless told not to":                  {shop().backUp("monday"), only(ofBackup("monday", "wal")), "wal<monday", "--only leaves out data"},
		"a newer claim of the pod":            {shop().backUp("monday").create("index").run("db2", "ReplicaSet", "data", "index"), ofBackup("monday"), "refused", "PVC index belongs to the same pod"},
		"a half-failed backup":                {shop().backUp("monday", "uploads=failed"), ofBackup("monday"), "refused", "PVC uploads cannot go back: backup monday has no data"},
		"its whole part":                      {shop().backUp("monday", "uploads=failed"), ofBackup("monday", "data"), "data<monday wal<monday", ""},
		"data without its log":                {shop().backUp("monday", "wal=failed"), ofBackup("monday", "data"), "refused", "add --only"},
		"a claim that was left out by choice": {shop().backUp("monday", "uploads=skipped"), ofBackup("monday"), "data<monday wal<monday", "PVC uploads stays as it is"},
		"a file-system backup":                {shop().backUp("monday", "uploads=file-system"), ofBackup("monday", "uploads"), "refused", "only a Velero restore"},
		"a snapshot of Velero's own":          {shop().backUp("monday", "uploads=velero-csi"), ofBackup("monday", "uploads"), "uploads<monday", ""},
		"a copy of moved data":                {shop().backUp("monday", "uploads=data-mover"), as("old", ofBackup("monday", "uploads")), "old<monday", ""},
		"an operator's pod":                   {shop().run("vm", "VirtualMachineInstance", "uploads").backUp("monday"), ofBackup("monday", "uploads"), "uploads<monday", "only if the operator of VirtualMachineInstance vm"},
		"an operator's finalizer": {
			shop().backUp("monday").then(func(w *world) {
				w.live["uploads"].Finalizers = []string{"kubernetes.io/pvc-protection", "example.com/db"}
			}),
			ofBackup("monday", "uploads"), "uploads<monday", "has the finalizer example.com/db",
		},
		"a backup of an earlier namespace": {
			shop().backUp("monday").then(func(w *world) { w.backups[0].Contents.Namespaces = map[string]*corev1.Namespace{"shop": {}} }),
			ofBackup("monday", "uploads"), "uploads<monday", "is of an earlier namespace shop",
		},
		"a claim that has gone": {shop().backUp("monday").remove("uploads"), ofBackup("monday"), "data<monday wal<monday", "holdfast recover shop uploads --from-backup monday"},
		"by its name":           {shop().backUp("monday").remove("uploads"), ofBackup("monday", "uploads"), "refused", "holdfast recover shop uploads"},
		"a typo":                {shop().backUp("monday"), ofBackup("monday", "dta"), "error", "has no PVC dta"},
		"a claim that is going": {
			shop().backUp("monday").then(func(w *world) { w.live["wal"].DeletionTimestamp = &metav1.Time{} }), ofBackup("monday", "data"), "refused", "PVC wal is being deleted",
		},
		"another volume mode": {
			shop().backUp("monday").then(func(w *world) {
				w.backups[0].Contents.Claims[1].Record.Storage.VolumeMode = corev1.PersistentVolumeBlock
			}),
			ofBackup("monday"), "refused", "have the mode Block",
		},
		"a bare pod":  {shop().run("debug", "", "uploads").backUp("monday"), ofBackup("monday"), "data<monday uploads<monday wal<monday", "Pod debug is deleted, and nothing makes it again"},
		"a Job's pod": {shop().run("import", "Job", "uploads").backUp("monday"), ofBackup("monday", "uploads"), "uploads<monday", "only if it has retries left"},
		"a manifest that names its volume": {
			shop().backUp("monday").then(func(w *world) {
				w.live["uploads"].Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: `{"spec":{"volumeName":"v3"}}`}
			}), ofBackup("monday", "uploads"), "uploads<monday", "does not apply again",
		},
		"a second rollback": {shop().backUp("monday").swapped("uploads"), ofBackup("monday", "uploads"), "uploads<monday", "v3, then takes --from-volume"},

		"a schedule's newest":                 {shop().backUp("monday").backUp("tuesday"), nightly, "data<tuesday uploads<tuesday wal<tuesday", ""},
		"that has the data":                   {shop().backUp("monday").backUp("tuesday", "wal=failed"), nightly, "data<monday uploads<monday wal<monday", "tuesday is passed over"},
		"none has":                            {shop().backUp("monday", "data=failed").backUp("tuesday", "wal=failed"), nightly, "refused", "backup tuesday has no data"},
		"a schedule without backups":          {shop(), nightly, "error", "no backup of schedule nightly"},
		"before a time":                       {shop().backUp("monday").backUp("tuesday"), before(90 * time.Minute), "data<monday uploads<monday wal<monday", ""},
		"a backup that was running just then": {shop().backUp("monday").backUp("tuesday"), before(125 * time.Minute), "data<monday uploads<monday wal<monday", "tuesday started in time, but"},

		"a snapshot":                    {shop().snapshot("s", "uploads"), ofSnapshots("s"), "uploads<s", ""},
		"of one of a pod's claims":      {shop().snapshot("s", "data"), ofSnapshots("s"), "refused", "names no snapshot of it"},
		"one for each":                  {shop().snapshot("s", "data").snapshot("t", "wal"), ofSnapshots("s t"), "data<s wal<t", "up to 1h0m0s apart"},
		"two for one":                   {shop().snapshot("s", "data").snapshot("t", "data"), ofSnapshots("s t"), "error", "both of PVC data"},
		"of another claim":              {shop().snapshot("s", "data"), ofSnapshots("s", "uploads"), "uploads<s", "was taken of PVC data, and not of uploads"},
		"of an unknown claim":           {shop().snapshot("s", ""), ofSnapshots("s"), "error", "nothing says which PVC"},
		"a snapshot that is not ready":  {shop().snapshot("s", "uploads").then(func(w *world) { w.snapshots[0].Status = nil }), ofSnapshots("s"), "refused", "is not ready"},
		"a copy brings nothing along":   {shop().backUp("monday"), as("old", ofBackup("monday", "data")), "old<monday", ""},
		"a copy of a claim that's gone": {shop().backUp("monday").remove("uploads"), as("old", ofBackup("monday", "uploads")), "old<monday", ""},
		"a copy replaces nothing":       {shop().backUp("monday"), as("wal", ofBackup("monday", "data")), "refused", "--as replaces nothing"},
		"a copy of which":               {shop().backUp("monday"), as("old", ofBackup("monday")), "error", "Name one of these PVCs"},

		"undo takes the last swap":     {shop().swapped("uploads").swapped("data", "wal"), undo, "data<v1 wal<v2", ""},
		"or the named claim's":         {shop().swapped("data", "wal").swapped("uploads"), Request{Undo: true, Claims: []string{"wal"}}, "data<v1 wal<v2", ""},
		"one step":                     {shop().swapped("uploads").swapped("uploads"), undo, "uploads<v4", ""},
		"not half of what went apart":  {shop().swapped("data").swapped("wal"), undo, "refused", "PVC data belongs to the same pod, StatefulSet, group or custom resource as wal, and its volume was swapped at another time"},
		"unless both are named":        {shop().swapped("data").swapped("wal"), Request{Undo: true, Claims: []string{"data", "wal"}}, "data<v1 wal<v2", ""},
		"a claim that went back alone": {shop().swapped("data", "wal").swapped("wal"), undo, "wal<v5", ""},
		"an undo of an undo": {
			shop().swapped("uploads").then(func(w *world) {
				annotateWithJSON(w.volume("v4"), keys.Replaced, swap.History{Version: 1, VolumeUID: "v4", Replaced: "v3", Began: w.now, Origin: swap.Origin{Source: "trash"}})
			}), undo, "uploads<v3", "This reverses that",
		},
		"nothing to undo":                 {shop(), undo, "refused", "no rollback or recovery has replaced"},
		"no older volume for one purged":  {shop().swapped("data", "wal").swapped("data", "wal").then(func(w *world) { w.volume("v5").Name = "gone" }), undo, "refused", "v5 is no longer in the trash"},
		"nor one that another claim had":  {shop().swapped("uploads").then(func(w *world) { w.volume("v3").Spec.ClaimRef.Namespace = "bank" }), undo, "refused", "v3 is no longer in the trash"},
		"a history on a copied object":    {shop().swapped("uploads").then(func(w *world) { w.volume("v4").UID = "copy" }), undo, "refused", "no rollback"},
		"a claim that names another's":    {shop().swapped("uploads").then(func(w *world) { w.live["uploads"].UID = "squatter" }), undo, "refused", "no rollback"},
		"a volume by name":                {shop().swapped("uploads").swapped("uploads"), Request{Volumes: []string{"v3"}}, "uploads<v3", ""},
		"without that of its pod's other": {shop().swapped("data", "wal"), Request{Volumes: []string{"v1"}}, "refused", "names no volume of it"},
		"a volume that is in use":         {shop(), Request{Volumes: []string{"v3"}}, "error", "has no PersistentVolume v3"},
		"another namespace's": {
			shop().swapped("uploads").then(func(w *world) { w.volume("v3").Spec.ClaimRef.Namespace = "bank" }), Request{Volumes: []string{"v3"}}, "error", "has no PersistentVolume v3",
		},
		"a claim that has grown since": {
			shop().swapped("uploads").then(func(w *world) {
				w.live["uploads"].Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("2Gi")}
			}), undo, "uploads<v3", "has grown to 2Gi",
		},

		"a rerun keeps its backup and its claims": {shop().backUp("monday").reserved("data", ofNightly).backUp("tuesday"), nightly, "data<monday wal<monday", ""},
		"and needs no backup once all are noted":  {shop().reserved("data", ofNightly).reserved("wal", ofNightly).remove("data", "wal"), nightly, "data<monday wal<monday", ""},
		"and leaves a claim that is done":         {shop().backUp("monday").swapped("wal").reserved("data", ofNightly), nightly, "data<monday", ""},
		"another rollback must wait":              {shop().backUp("monday").reserved("data", ofNightly), ofBackup("monday", "uploads"), "refused", "Finish it first: " + ofNightly.Command},
		"also for a recovery":                     {shop().reserved("data", swap.Origin{}), undo, "refused", "Finish it first: holdfast recover shop"},
		"a rerun whose backup has gone":           {shop().reserved("data", ofNightly), nightly, "refused", "To finish it without wal, add --only"},
		"ends on request":                         {shop().reserved("data", ofNightly), only(nightly), "data<monday", "--only leaves out wal"},
		"a claim was deleted once it had arrived": {shop().reserved("data", ofNightly).reserved("wal", ofNightly).arrived("data").remove("data"), nightly, "data<monday wal<monday", ""},
		"a pod ran on half a swap":                {shop().reserved("data", ofNightly).reserved("wal", ofNightly).arrived("data"), nightly, "data<monday wal<monday", "Pod db has started on one volume that was swapped"},
		"a copy's name was taken meanwhile":       {shop().reserved("old", ofCopy).create("old"), as("old", ofBackup("monday", "data")), "refused", "--as replaces nothing"},
		"which holds up nothing else":             {shop().backUp("monday").reserved("old", ofCopy), ofBackup("monday", "uploads"), "uploads<monday", ""},
		"a copy need not":                         {shop().backUp("monday").reserved("data", ofNightly), as("old", ofBackup("monday", "data")), "old<monday", ""},
	} {
		t.Run(name, func(t *testing.T) {
			plan, err := test.world.plan(test.request)
			if test.want == "error" {
				require.ErrorContains(t, err, test.says)
				return
			}
			require.NoError(t, err)
			var claims []string
			for _, claim := range plan.Claims {
				claims = append(claims, claim.Name+"<"+claim.From)
			}
			got, said := strings.Join(claims, " "), plan.Warnings
			if plan.Result == Refused {
				got, said = "refused", plan.Problems
			}
			require.Equal(t, test.want, got, said)
			if test.says == "" {
				require.Empty(t, said)
			}
			require.Contains(t, strings.Join(said, "\n"), test.says)
		})
	}
}

func TestOnlyTheBytesGoBack(t *testing.T) {
	w := shop().backUp("monday")
	w.volume("v3").Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	w.live["uploads"].Labels["team"] = "sales"
	plan, err := w.plan(ofBackup("monday", "uploads"))
	require.NoError(t, err)
	require.Equal(t, corev1.PersistentVolumeReclaimRetain, plan.swaps[0].Snapshot.Volume.ReclaimPolicy)
	require.Equal(t, "sales", plan.swaps[0].Claim.Labels["team"])
}

func TestOnlyTheseClaimsOtherCopiesAreLeftovers(t *testing.T) {
	w := shop().backUp("monday").backUp("tuesday")
	leave := func(backup, claim string) string {
		plan, err := w.plan(only(ofBackup(backup, claim)))
		require.NoError(t, err)
		s := plan.swaps[0]
		name := s.TemporaryName()
		w.live[name] = snapshots.ClaimFrom("shop", name, "snapshot", "class", s.Snapshot.Storage)
		w.live[name].Annotations = map[string]string{keys.CopyOf: claim}
		return name
	}
	stale := leave("monday", "data")
	leave("tuesday", "wal")
	leave("monday", "uploads")
	w.live[swap.OpenPrefix+"x"] = w.live[stale]
	plan, err := w.plan(ofBackup("tuesday", "data"))
	require.NoError(t, err)
	require.Equal(t, []string{stale}, plan.leftovers)
}

func TestAPlanDoesNotOutliveWhatItSaw(t *testing.T) {
	for name, test := range map[string]struct {
		meanwhile func(*world)
		stands    bool
	}{
		"nothing happened":          {func(*world) {}, true},
		"another claim was swapped": {func(w *world) { w.swapped("data") }, true},
		"somebody else undid it":    {func(w *world) { w.swapped("uploads") }, false},
		"somebody else has begun":   {func(w *world) { w.reserved("uploads", swap.Origin{}) }, false},
		"the claim was deleted":     {func(w *world) { w.remove("uploads") }, false},
		"the volume was purged": {func(w *world) {
			w.volume("v3").Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete
		}, false},
	} {
		plan, err := shop().swapped("uploads").plan(Request{Undo: true})
		require.NoError(t, err)
		err = plan.stillStands(shop().swapped("uploads").then(test.meanwhile).facts)
		require.Equal(t, test.stands, err == nil, "%s: %v", name, err)
	}
}

func TestATimeNeedsItsZone(t *testing.T) {
	for text, want := range map[string]string{
		"2026-04-11T09:30:05Z": "2026-04-11T09:30:05Z", "2026-04-11 09:30+02:00": "2026-04-11T07:30:00Z", "90m": "2026-04-11T22:30:00Z", "2d": "2026-04-10T00:00:00Z",
		"2026-04-11T09:30": "", "2026-04-11": "", "09:30": "", "yesterday": "", "-1h": "", "0001-01-01T00:00:00Z": "",
	} {
		moment, err := ParseMoment(text, midnight)
		if want == "" {
			require.ErrorContains(t, err, "is no time", text)
			continue
		}
		require.Equal(t, want, moment.UTC().Format(time.RFC3339), text)
		require.NotContains(t, moment.Text, " ", "a command that has it needs no quotes")
	}
}
