// Package kubevirt is what Holdfast knows of KubeVirt: which pods make up a running VM, how long its guest stays
// frozen, and which objects KubeVirt would act on again if they were restored. It does no I/O, and has none of
// KubeVirt's types, because KubeVirt may be absent.
package kubevirt

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Group is KubeVirt's own API group.
const Group = "kubevirt.io"

// RoleLabel is on every pod that KubeVirt makes.
const RoleLabel = "kubevirt.io"

// IsLauncher reports whether a pod runs a guest. It has the hooks that freeze and thaw it.
func IsLauncher(pod metav1.Object) bool { return hasRole(pod, "virt-launcher", InstanceKind.Kind) }

// IsAttachment reports whether a pod mounts hotplugged disks for the launcher that owns it.
func IsAttachment(pod metav1.Object) bool { return hasRole(pod, "hotplug-disk", "Pod") }

// IsMachinePod reports whether a pod is a launcher or an attachment pod.
func IsMachinePod(pod metav1.Object) bool { return IsLauncher(pod) || IsAttachment(pod) }

func hasRole(pod metav1.Object, role, ownerKind string) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return pod.GetLabels()[RoleLabel] == role && owner != nil && owner.Kind == ownerKind
}

// Machine is the pods of one running VM.
type Machine struct {
	Launcher    corev1.Pod
	Attachments []corev1.Pod
}

// MachineOf returns the running VM that a pod is part of, or nil. all has the pods of its namespace.
func MachineOf(pod metav1.Object, all []corev1.Pod) *Machine {
	launcher := pod.GetUID()
	if IsAttachment(pod) {
		launcher = metav1.GetControllerOfNoCopy(pod).UID
	}
	at := slices.IndexFunc(all, func(other corev1.Pod) bool { return other.UID == launcher && IsLauncher(&other) && isAlive(other) })
	if at < 0 {
		return nil
	}
	machine := &Machine{Launcher: all[at]}
	for _, other := range all {
		if IsAttachment(&other) && metav1.GetControllerOfNoCopy(&other).UID == launcher && isAlive(other) {
			machine.Attachments = append(machine.Attachments, other)
		}
	}
	return machine
}

// isAlive is false of the launcher that a migration leaves behind, which still names the VM's disks.
func isAlive(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

// Name is the VM's.
func (m Machine) Name() string { return metav1.GetControllerOfNoCopy(&m.Launcher).Name }

// Pods returns the launcher, and then the attachment pods.
func (m Machine) Pods() []corev1.Pod { return append([]corev1.Pod{m.Launcher}, m.Attachments...) }

// Disks returns the names of the VM's claims.
func (m Machine) Disks() []string { return claimsOf(m.Pods()...) }

// IsHotplugged reports whether one of the VM's claims is mounted only by an attachment pod.
func (m Machine) IsHotplugged(claim string) bool {
	return !slices.Contains(claimsOf(m.Launcher), claim)
}

func claimsOf(pods ...corev1.Pod) []string {
	var claims []string
	for _, pod := range pods {
		for _, volume := range pod.Spec.Volumes {
			if volume.PersistentVolumeClaim != nil {
				claims = append(claims, volume.PersistentVolumeClaim.ClaimName)
			}
		}
	}
	return claims
}

// defaultThaw is how long virt-freezer lets a guest stay frozen, in case no post hook comes.
const defaultThaw = 300 * time.Second

// thawFlag finds the flag in a JSON list of arguments, and in a shell's command line.
var thawFlag = regexp.MustCompile(`--unfreezeTimeoutSeconds\W+(\d+)`)

// ThawsAfter returns how long after its pre hook the guest thaws by itself. It is zero if that hook is not KubeVirt's, or sets no limit.
func (m Machine) ThawsAfter() time.Duration {
	command := m.Launcher.Annotations["pre.hook.backup.velero.io/command"]
	if !strings.Contains(command, "virt-freezer") {
		return 0
	}
	flag := thawFlag.FindStringSubmatch(command)
	if flag == nil {
		return defaultThaw
	}
	seconds, _ := strconv.ParseInt(flag[1], 10, 32) // virt-freezer refuses a larger number, and Velero reports that.
	return time.Duration(seconds) * time.Second
}
