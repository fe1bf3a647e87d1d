package swap

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-dev/holdfast/pkg/snapshots"
	"github.com/holdfast-dev/holdfast/pkg/trash"
)

func gibibytes(n int64) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(n<<30, resource.BinarySI)}
}

func pendingClaim(name string, uid types.UID) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: uid}}
	claim.Spec.Resources.Requests, claim.Status.Phase = gibibytes(1), corev1.ClaimPending
	return claim
}

// provisionFor binds a claim to a new volume with policy Delete.
func provisionFor(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv-" + string(claim.UID), UID: claim.UID}}
	volume.Spec.Capacity, volume.Spec.PersistentVolumeReclaimPolicy = gibibytes(1), corev1.PersistentVolumeReclaimDelete
	bind(volume, claim)
	return volume
}

func bind(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) {
	volume.Spec.ClaimRef, volume.Status.Phase = &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}, corev1.VolumeBound
	claim.Spec.VolumeName, claim.Status.Phase = volume.Name, corev1.ClaimBound
}

func putUnderMarks(volume *corev1.PersistentVolume, pin trash.Pin) {
	marks, _ := trash.Current(volume)
	marks.Pin, marks.Window.Duration = pin, time.Hour
	marks.Write(volume)
	volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
}

func volumeInTrash(claim string) *corev1.PersistentVolume {
	volume := provisionFor(pendingClaim(claim, types.UID("lost-"+claim)))
	putUnderMarks(volume, "")
	volume.Status.Phase = corev1.VolumeReleased
	return volume
}

func podOn(name, node string, claims ...string) corev1.Pod {
	pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}, Spec: corev1.PodSpec{NodeName: node}}
	for _, claim := range claims {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}})
	}
	return pod
}

func TestTheNextStepOfASwap(t *testing.T) {
	// Each case starts from a wanted volume in the trash and no claim, and lists what has happened since.
	type event = func(*facts)
	var (
		pending   = func(f *facts) { f.live = pendingClaim("orders", "blank") }
		blank     = func(f *facts) { pending(f); f.present = provisionFor(f.live) }
		protected = func(f *facts) { putUnderMarks(f.present, "") }
		pinned    = func(f *facts) { putUnderMarks(f.present, trash.PinReplaced) }
		reserved  = func(f *facts) {
			f.wanted.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "shop", Name: "orders"}
			f.writeNote(f.wanted)
		}
		terminating = func(f *facts) { f.live.DeletionTimestamp = &metav1.Time{} }
		mounted     = func(f *facts) { f.pods = []corev1.Pod{podOn("web", "node", "orders"), podOn("other", "node", "cache")} }
		deletedWith = func(grace int64, finalizers ...string) event {
			return func(f *facts) {
				pod := &f.pods[0]
				pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds, pod.Finalizers = &metav1.Time{}, &grace, finalizers
			}
		}
		tooLarge  = func(f *facts) { f.live.Spec.Resources.Requests = gibibytes(2) }
		arrived   = func(f *facts) { pending(f); bind(f.wanted, f.live); f.present = f.wanted }
		temporary = func(f *facts) {
			f.holder = pendingClaim("holdfast-swap-1", "temporary")
			f.wanted = provisionFor(f.holder)
			f.Volume = f.wanted.DeepCopy()
		}
		moving = func(f *facts) { putUnderMarks(f.wanted, trash.PinMoving); f.writeNote(f.wanted) }
		names  = func(volume string) event { return func(f *facts) { f.live.Spec.VolumeName = volume } }
	)
	for name, c := range map[string]struct {
		events []event
		stage  stage
		action action
		pin    trash.Pin
	}{
		"no claim has the name":        {nil, bindingEarly, reserve, ""},
		"and the volume is reserved":   {[]event{reserved}, binding, createClaim, ""},
		"by a person, without a note":  {[]event{func(f *facts) { f.wanted.Spec.ClaimRef.UID = "" }}, bindingEarly, reserve, ""},
		"it is not Released yet":       {[]event{func(f *facts) { f.wanted.Status.Phase = corev1.VolumeBound }}, securingVolumes, wait, ""},
		"the claim has it":             {[]event{arrived}, finished, nothing, ""},
		"the claim does not know yet":  {[]event{arrived, names("")}, binding, nudgeClaim, ""},
		"a blank claim has the name":   {[]event{blank}, securingVolumes, pinVolume, trash.PinReplaced},
		"protection can be turned off": {[]event{blank, protected, reserved}, securingVolumes, pinVolume, trash.PinReplaced},
		"the blank volume is pinned":   {[]event{blank, pinned}, securingVolumes, reserve, ""},
		"and the wanted one reserved":  {[]event{blank, pinned, reserved, mounted}, deletingClaims, deleteClaim, ""},
		"the pin's Retain was undone": {
			[]event{blank, pinned, reserved, func(f *facts) { f.present.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete }},
			securingVolumes, pinVolume, trash.PinReplaced,
		},
		"a pod keeps the claim":           {[]event{blank, pinned, reserved, terminating, mounted}, deletingPods, deletePods, ""},
		"and its volume from destruction": {[]event{blank, reserved, terminating, mounted}, securingVolumes, pinVolume, trash.PinReplaced},
		"the pod is stopping":             {[]event{blank, pinned, reserved, terminating, mounted, deletedWith(30)}, binding, wait, ""},
		"its deletion stopped half way":   {[]event{blank, pinned, reserved, terminating, mounted, deletedWith(0)}, deletingPods, deletePods, ""},
		"a finalizer keeps it":            {[]event{blank, pinned, reserved, terminating, mounted, deletedWith(0, "batch.kubernetes.io/job-tracking")}, binding, wait, ""},
		"the next pod waits for a node":   {[]event{blank, pinned, reserved, terminating, mounted, func(f *facts) { f.pods[0].Spec.NodeName = "" }}, binding, wait, ""},

		"a Pending claim would bind at once": {[]event{pending}, bindingEarly, reserve, ""},
		"and can now":                        {[]event{pending, reserved}, bindingEarly, nudgeClaim, ""},
		"CDI would import into one":          {[]event{pending, func(f *facts) { importInto(f.live) }}, deletingClaims, deleteClaim, ""},
		"until it has gone":                  {[]event{pending, func(f *facts) { importInto(f.live) }, terminating}, binding, wait, ""},
		"one asks for too much":              {[]event{pending, tooLarge, reserved}, deletingClaims, deleteClaim, ""},
		"one is a block device":              {[]event{pending, func(f *facts) { f.live.Spec.VolumeMode = new(corev1.PersistentVolumeBlock) }, reserved}, deletingClaims, deleteClaim, ""},
		"one is a placeholder":               {[]event{pending, names(snapshots.NoVolume), reserved}, deletingClaims, deleteClaim, ""},
		"one is about to bind another":       {[]event{blank, func(f *facts) { f.present.Spec.ClaimRef = nil }, reserved}, deletingClaims, wait, ""},
		"one names another tenant's volume":  {[]event{blank, func(f *facts) { bind(f.present, pendingClaim("theirs", "theirs")) }, reserved}, deletingClaims, deleteClaim, ""},

		"its own claim is being deleted": {[]event{arrived, terminating, mounted}, securingVolumes, pinVolume, trash.PinRescued},
		"and the volume is safe":         {[]event{arrived, terminating, mounted, pinned}, deletingPods, deletePods, ""},

		"a temporary claim has it": {[]event{temporary}, securingVolumes, pinVolume, trash.PinMoving},
		"and can let it go":        {[]event{temporary, moving}, securingVolumes, deleteClaim, ""},
		"and has":                  {[]event{temporary, moving, blank, pinned, func(f *facts) { f.holder, f.wanted.Status.Phase = nil, corev1.VolumeReleased }}, securingVolumes, reserve, ""},

		"it was destroyed":           {[]event{blank, func(f *facts) { f.wanted = nil }}, securingVolumes, giveUp, ""},
		"it is being destroyed":      {[]event{blank, func(f *facts) { f.wanted.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete }}, securingVolumes, giveUp, ""},
		"it is another of that name": {[]event{func(f *facts) { f.wanted.UID = "another" }}, securingVolumes, giveUp, ""},
		"it was given to another":    {[]event{func(f *facts) { f.wanted.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "bank", Name: "orders"} }}, securingVolumes, giveUp, ""},
	} {
		t.Run(name, func(t *testing.T) {
			f := facts{Swap: &Swap{Claim: pendingClaim("orders", ""), Volume: volumeInTrash("orders")}, wanted: volumeInTrash("orders")}
			for _, happen := range c.events {
				happen(&f)
			}
			got := decide(f)
			require.Equal(t, []any{c.stage, c.action, c.pin}, []any{got.stage, got.action, got.pin}, got.reason)
			if c.action == deletePods {
				require.Equal(t, f.pods[:1], got.pods)
			}
		})
	}
}

func TestAClaimIsMadeAgainAsItsManagerKnowsIt(t *testing.T) {
	volume := volumeInTrash("orders")
	s := &Swap{Claim: pendingClaim("orders", ""), Marks: map[string]string{"mark": "new"}}
	s.Claim.Labels = map[string]string{"app": "old", "team": "sales", "velero.io/restore-name": "earlier"}
	s.Claim.Annotations = map[string]string{"pv.kubernetes.io/bind-completed": "yes", snapshots.SelectedNode: "gone", "mark": "old"}
	s.Claim.Spec.Resources.Requests = gibibytes(20)

	placeholder := pendingClaim("orders", "placeholder")
	placeholder.Spec.VolumeName = snapshots.NoVolume
	s.adopt(placeholder)
	require.Equal(t, gibibytes(20), s.manifest(volume).Spec.Resources.Requests, "a placeholder's size is made up")

	live := pendingClaim("orders", "blank")
	live.Labels, live.OwnerReferences = map[string]string{"app": "new"}, []metav1.OwnerReference{{Name: "db"}}
	s.adopt(live)
	claim := s.manifest(volume)
	require.Equal(t, map[string]string{"app": "new", "team": "sales"}, claim.Labels)
	require.Equal(t, map[string]string{"mark": "new"}, claim.Annotations)
	require.Equal(t, live.OwnerReferences, claim.OwnerReferences)
	require.Equal(t, live.Spec.Resources, claim.Spec.Resources)
	require.Equal(t, volume.Name, claim.Spec.VolumeName)
}

const importPhase = "cdi.kubevirt.io/storage.pod.phase"

func importInto(claim *corev1.PersistentVolumeClaim) {
	claim.OwnerReferences = []metav1.OwnerReference{{APIVersion: "cdi.kubevirt.io/v1beta1", Kind: "DataVolume", Name: claim.Name, Controller: new(true)}}
	claim.Annotations = map[string]string{importPhase: "Running"}
}

func TestAClaimIsNotMadeAgainAsOneThatCDIHasYetToFill(t *testing.T) {
	s := &Swap{Claim: pendingClaim("disk", "")}
	s.Claim.Annotations = map[string]string{importPhase: "Succeeded"}
	live := pendingClaim("disk", "blank")
	importInto(live)
	s.adopt(live)
	require.Equal(t, map[string]string{importPhase: "Succeeded", "cdi.kubevirt.io/storage.populatedFor": "disk"}, s.manifest(volumeInTrash("disk")).Annotations)
}
