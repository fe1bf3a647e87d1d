package kubevirt

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

// parse reads the fields of an object. No fields are no object.
func parse(t *testing.T, fields string) *unstructured.Unstructured {
	t.Helper()
	if fields == "" {
		return nil
	}
	object := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte("{"+fields+"}"), &object.Object))
	return object
}

// pod has its name as its UID.
func pod(name, role, ownerKind, owner string, claims ...string) corev1.Pod {
	made := corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Name: name, UID: types.UID(name), Labels: map[string]string{"kubevirt.io": role},
		OwnerReferences: []metav1.OwnerReference{{Kind: ownerKind, Name: owner, UID: types.UID(owner), Controller: new(true)}},
	}}
	for _, claim := range claims {
		made.Spec.Volumes = append(made.Spec.Volumes, corev1.Volume{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}})
	}
	return made
}

func TestAMachineIsALiveLauncherAndThePodsThatItOwns(t *testing.T) {
	launcher := pod("launcher", "virt-launcher", "VirtualMachineInstance", "db", "root")
	attachment := pod("attachment", "hotplug-disk", "Pod", "launcher", "data")
	replaced := pod("replaced", "hotplug-disk", "Pod", "launcher", "unplugged")
	replaced.DeletionTimestamp = &metav1.Time{}
	migratedFrom := pod("migrated-from", "virt-launcher", "VirtualMachineInstance", "db", "root")
	migratedFrom.Status.Phase = corev1.PodSucceeded
	leftBehind := pod("left-behind", "hotplug-disk", "Pod", "migrated-from", "data")
	lookAlike := pod("look-alike", "virt-launcher", "ReplicaSet", "web")
	all := []corev1.Pod{attachment, leftBehind, replaced, lookAlike, migratedFrom, launcher}

	for _, member := range []corev1.Pod{launcher, attachment} {
		machine := MachineOf(&member, all)
		require.Equal(t, &Machine{Launcher: launcher, Attachments: []corev1.Pod{attachment}}, machine)
		require.Equal(t, "db", machine.Name())
		require.Equal(t, []string{"root", "data"}, machine.Disks())
		require.True(t, machine.IsHotplugged("data"))
		require.False(t, machine.IsHotplugged("root"))
	}
	for _, other := range []corev1.Pod{migratedFrom, leftBehind, lookAlike} {
		require.Nil(t, MachineOf(&other, all), other.Name)
	}
}

func TestAGuestThawsWhenItsHookSays(t *testing.T) {
	for command, want := range map[string]time.Duration{
		`["/usr/bin/virt-freezer", "--freeze", "--name", "db", "--namespace", "shop"]`:          300 * time.Second,
		`["/usr/bin/virt-freezer", "--freeze", "--unfreezeTimeoutSeconds", "60"]`:               time.Minute,
		`["/usr/bin/virt-freezer","--freeze","--unfreezeTimeoutSeconds=600"]`:                   10 * time.Minute,
		`["sh", "-c", "virt-freezer --unfreezeTimeoutSeconds  45 --freeze || true"]`:            45 * time.Second,
		`["/usr/bin/virt-freezer", "--freeze", "--unfreezeTimeoutSeconds", "0", "--name", "7"]`: 0,
		`["/bin/sync"]`: 0,
		``:              0,
	} {
		machine := Machine{Launcher: corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"pre.hook.backup.velero.io/command": command}}}}
		require.Equal(t, want, machine.ThawsAfter(), command)
	}
}

type outcome string

const (
	restored outcome = "restored"
	leftOut  outcome = "left out"
	warnedOf outcome = "left out with a warning"
)

func outcomeOf(omission Omission) outcome {
	switch {
	case omission.Reason == "":
		return restored
	case omission.Missed:
		return warnedOf
	}
	return leftOut
}

func TestWhatKubeVirtMakesOrWouldCarryOutAgainIsLeftOut(t *testing.T) {
	const (
		aPod     = "apiVersion: v1, kind: Pod, "
		instance = "apiVersion: kubevirt.io/v1, kind: VirtualMachineInstance, "
		restore  = "apiVersion: snapshot.kubevirt.io/v1beta1, kind: VirtualMachineRestore, "
		clone    = "apiVersion: clone.kubevirt.io/v1beta1, kind: VirtualMachineClone, "
	)
	ownedBy := func(kind string) string { return "ownerReferences: [{kind: " + kind + ", name: db, controller: true}]" }
	for name, test := range map[string]struct {
		archived string
		want     outcome
	}{
		"a launcher":                  {aPod + "metadata: {labels: {kubevirt.io: virt-launcher}, " + ownedBy("VirtualMachineInstance") + "}", leftOut},
		"an attachment pod":           {aPod + "metadata: {labels: {kubevirt.io: hotplug-disk}, " + ownedBy("Pod") + "}", leftOut},
		"a pod with only the label":   {aPod + "metadata: {labels: {kubevirt.io: virt-launcher}}", restored},
		"one of KubeVirt's own pods":  {aPod + "metadata: {labels: {kubevirt.io: virt-api}, " + ownedBy("ReplicaSet") + "}", restored},
		"a VM":                        {"apiVersion: kubevirt.io/v1, kind: VirtualMachine", restored},
		"a VM's instance":             {instance + "metadata: {" + ownedBy("VirtualMachine") + "}", leftOut},
		"an instance without a VM":    {instance + "metadata: {}", restored},
		"a migration":                 {"apiVersion: kubevirt.io/v1, kind: VirtualMachineInstanceMigration", leftOut},
		"a finished rollback":         {restore + "status: {complete: true}", leftOut},
		"an unfinished rollback":      {restore + "status: {complete: false}", warnedOf},
		"a rollback without a status": {restore + "spec: {}", warnedOf},
		"a finished clone":            {clone + "status: {phase: Succeeded}", leftOut},
		"an unfinished clone":         {clone + "status: {phase: RestoreInProgress}", warnedOf},
		"another project's kind":      {"apiVersion: harvesterhci.io/v1beta1, kind: VirtualMachineRestore", restored},
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, test.want, outcomeOf(Omit(parse(t, test.archived)))) })
	}
}

func TestAnInstanceLosesOnlyTheLabelsThatKubeVirtRefuses(t *testing.T) {
	item := parse(t, "metadata: {labels: {kubevirt.io/nodeName: a, kubevirt.io/migrationTargetNodeName: b, kubevirt.io/domain: db}}")
	FixInstance(item)
	require.Equal(t, map[string]string{"kubevirt.io/domain": "db"}, item.GetLabels())
}

func TestAContentComesBackOnlyIfKubeVirtHasNothingToTake(t *testing.T) {
	taken := parse(t, "status: {creationTime: monday}")
	require.Equal(t, restored, outcomeOf(OmitContent(taken, nil)))
	require.Equal(t, leftOut, outcomeOf(OmitContent(taken, []string{"root"})))
	require.Equal(t, leftOut, outcomeOf(OmitContent(parse(t, "status: {readyToUse: false}"), nil)))
}

func TestAContentFollowsTheNamespaceMapping(t *testing.T) {
	in := func(namespace string) *unstructured.Unstructured {
		metadata := "{metadata: {namespace: " + namespace + "}}"
		return parse(t, "spec: {source: {virtualMachine: "+metadata+"}, volumeBackups: [{volumeSnapshotName: root, persistentVolumeClaim: "+metadata+"}, {volumeName: cdrom}, junk]}")
	}
	item := in("shop")
	FixContent(item, "twin")
	require.Equal(t, in("twin"), item)
	require.Equal(t, []string{"root"}, VolumeSnapshots(item))
}

func TestASnapshotsNameNeverStandsForAnotherMoment(t *testing.T) {
	const (
		succeeded = "metadata: {uid: old}, status: {phase: Succeeded, virtualMachineSnapshotContentName: monday}"
		content   = "metadata: {name: monday}"
		disarmed  = "metadata: {uid: new}, spec: {failureDeadline: 1ns}, "
	)
	for name, test := range map[string]struct {
		archived, live, content string
		missing                 []string
		want                    outcome
		needsStatus, failure    bool
	}{
		"whole":                         {archived: succeeded, content: content, want: restored, needsStatus: true},
		"still being taken":             {archived: "status: {phase: InProgress, virtualMachineSnapshotContentName: monday}", content: content, want: warnedOf},
		"failed":                        {archived: "status: {phase: Failed}", want: warnedOf},
		"no status":                     {archived: "spec: {}", want: warnedOf},
		"no content":                    {archived: succeeded, want: warnedOf},
		"a VolumeSnapshot is missing":   {archived: succeeded, content: content, missing: []string{"root"}, want: warnedOf},
		"the original exists":           {archived: "metadata: {uid: old}", live: "metadata: {uid: old}", want: leftOut},
		"restored before":               {archived: succeeded, live: disarmed + "status: {virtualMachineSnapshotContentName: monday}", content: content, want: leftOut},
		"an earlier restore broke off":  {archived: succeeded, live: disarmed + "status: {phase: Failed}", content: content, want: leftOut, needsStatus: true},
		"GitOps has asked for it again": {archived: succeeded, live: "metadata: {uid: new}", content: content, want: leftOut, failure: true},
		"a namesake was restored":       {archived: succeeded, live: disarmed + "status: {virtualMachineSnapshotContentName: tuesday}", content: content, want: leftOut, failure: true},
	} {
		t.Run(name, func(t *testing.T) {
			plan := PlanSnapshot(SnapshotFacts{Archived: parse(t, test.archived), Live: parse(t, test.live), Content: parse(t, test.content), Missing: test.missing})
			require.Equal(t, test.want, outcomeOf(plan.Omission))
			require.Equal(t, test.needsStatus, plan.NeedsStatus)
			require.Equal(t, test.failure, plan.Failure)
		})
	}
}

func TestTheRestoredStatusIsTheOldOneWithoutTheOldVM(t *testing.T) {
	ofSnapshot, ofContent := RestoredStatus(parse(t, "status: {phase: Succeeded, creationTime: monday, readyToUse: false, sourceUID: old, indications: [GuestAgent]}"))
	require.Equal(t, parse(t, "phase: Succeeded, creationTime: monday, readyToUse: true, error: null, indications: [GuestAgent]").Object, ofSnapshot)
	require.Equal(t, parse(t, "creationTime: monday, readyToUse: true, error: null").Object, ofContent)
}
