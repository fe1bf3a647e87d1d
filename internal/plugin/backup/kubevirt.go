package backup

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/kubevirt"
	"github.com/holdfast-dev/holdfast/pkg/datavolumes"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// machines is what a backup knows of running VMs.
type machines struct {
	// pods has KubeVirt's, by namespace.
	pods kube.Memo[string, []corev1.Pod]
	// frozenSince has, by launcher, when the first of its disks had its turn. No plugin is told of the pre hook, which came just before.
	frozenSince kube.SyncMap[types.UID, time.Time]
}

// PodsOfSameMachine names the pods that Velero must back up in one block with an item. A hotplugged disk is mounted by
// a pod of its own, which shares no claim with the launcher, and so would have its turn outside the launcher's hooks.
func (s *Session) PodsOfSameMachine(ctx context.Context, item *unstructured.Unstructured) []string {
	if item.GetKind() != "Pod" {
		return nil
	}
	machine := s.machineOf(ctx, item)
	if machine == nil {
		return nil
	}
	var names []string
	for _, pod := range machine.Pods() {
		if pod.UID != item.GetUID() {
			names = append(names, pod.Name)
		}
	}
	return names
}

// machineOf returns the running VM that a pod is part of, or nil.
func (s *Session) machineOf(ctx context.Context, pod metav1.Object) *kubevirt.Machine {
	if !kubevirt.IsMachinePod(pod) {
		return nil
	}
	namespace := pod.GetNamespace()
	pods, err := s.machines.pods.Get(namespace, func() ([]corev1.Pod, error) {
		return kube.ListAll(ctx, s.Client, func(list *corev1.PodList) []corev1.Pod { return list.Items }, client.InNamespace(namespace), client.HasLabels{kubevirt.RoleLabel})
	})
	if err != nil {
		s.warnOnce(namespace, "The VMs' disks in namespace %s may be snapshotted while their guests are not frozen: listing pods: %v. Back up again", namespace, err)
	}
	return kubevirt.MachineOf(pod, pods)
}

// diskFacts is what a backup knows of a running VM's disk.
type diskFacts struct {
	machine kubevirt.Machine
	// frozen says that this backup runs the hooks of the VM's launcher.
	frozen bool
	// outsideFreeze says that the disk has its turn before or after those hooks.
	outsideFreeze bool
	// frozenFor is how long ago the first of the VM's disks had its turn.
	frozenFor time.Duration
}

// gatherDisk returns nil for a claim that no running VM has.
func (s *Session) gatherDisk(ctx context.Context, claim *corev1.PersistentVolumeClaim) *diskFacts {
	gatherer, gathererErr := s.gatherer(ctx, claim.Namespace)
	settings, settingsErr := s.settings()
	if gathererErr != nil || settingsErr != nil || s.finalizing() {
		return nil // A bound claim's own record has either error.
	}
	for _, pod := range gatherer.Pods(claim) {
		machine := s.machineOf(ctx, &pod)
		if machine == nil {
			continue
		}
		facts := &diskFacts{machine: *machine, frozen: s.hasHooks(machine.Launcher) && s.choosesPod(machine.Launcher)}
		// A process that was started halfway may not have heard of the block that Velero is working on.
		hasNoBlocks := !s.heardPlan.Load() && !settings.restarted
		facts.outsideFreeze = hasNoBlocks && machine.IsHotplugged(claim.Name)
		if since, known := s.machines.frozenSince.Load(machine.Launcher.UID); known {
			facts.frozenFor = time.Since(since)
		}
		return facts
	}
	return nil
}

// cutWithOtherDisks is called in a claim's turn. It starts on all disks of its VM, so that the guest is frozen for as long as the slowest takes.
func (s *Session) cutWithOtherDisks(ctx context.Context, claim *corev1.PersistentVolumeClaim) {
	disk := s.gatherDisk(ctx, claim)
	if disk == nil || !disk.frozen || disk.outsideFreeze || !s.machines.frozenSince.StoreFirst(disk.machine.Launcher.UID, time.Now()) {
		return
	}
	for _, name := range slices.DeleteFunc(disk.machine.Disks(), func(name string) bool { return name == claim.Name }) {
		if other, planned := s.plannedClaims.LoadAndDelete(claim.Namespace + "/" + name); planned {
			go s.cutAhead(ctx, other)
		}
	}
}

// warnOfDisk is called as soon as a claim's snapshot has been taken, by Holdfast or by Velero.
func (s *Session) warnOfDisk(ctx context.Context, claim *corev1.PersistentVolumeClaim, cover records.Cover) {
	if disk := s.gatherDisk(ctx, claim); disk != nil {
		if flaw := disk.flaw(cover); flaw != "" {
			s.warnOnce(claim.Namespace, "%s, a disk of VM %s, %s", kube.Name(claim), disk.machine.Name(), flaw)
		}
	}
}

// flaw says why a disk's copy is less than the user takes it for, or is "".
func (f diskFacts) flaw(cover records.Cover) string {
	const unfrozen = ", so it may be as after a power cut, and of another moment than the VM's other disks. "
	thaw := f.machine.ThawsAfter()
	switch {
	case cover == records.CoverFileSystem:
		return "is in a file-system backup. That comes back only with its pod, which kubevirt-velero-plugin leaves out of a restore. Have the disk snapshotted"
	case !f.frozen:
		return ""
	case f.outsideFreeze:
		return "is hotplugged, and Velero 1.14 snapshots such a disk outside the guest's freeze" + unfrozen + "Upgrade Velero, or stop the VM for its backup"
	case thaw > 0 && f.frozenFor > thaw:
		return "took longer to snapshot than the " + thaw.String() + " after which its guest thaws by itself" + unfrozen + "Check the driver, and back up again"
	}
	return ""
}

// overruleKubeVirtPlugin takes that plugin's mark off a disk that the backup counts as finished. At a restore the plugin runs
// first, and would drop the claim before Holdfast sees it. Its DataVolume would then wait for it for ever.
func (s *Session) overruleKubeVirtPlugin(ctx context.Context, item *unstructured.Unstructured, record records.Claim) {
	if record.DataVolume != records.DataVolumeUnfinished && s.handsOff(ctx, kube.ClaimKind, item) == "" {
		datavolumes.ClearInProgress(item)
	}
}
