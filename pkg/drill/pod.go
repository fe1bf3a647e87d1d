package drill

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/holdfast-dev/holdfast/internal/velero/archive"
)

// This file makes the pod of a check from a pod in the backup. A tenant wrote that pod, and the rules of its own namespace
// admitted it. Neither holds in the scratch namespace, so the new pod starts empty and gets only the fields that are named here.
// TestACheckGetsNoPowerAndNoCredentialFromItsPod guards that.

// sparePath is where a claim goes whose own path, in another container, is taken.
const sparePath = "/holdfast/"

// podCopy is the spec of a pod like an original, with one container that has no command yet.
type podCopy struct {
	corev1.PodSpec
	// withheld names the original's volumes and variables that it lacks.
	withheld []string
}

// copyPod takes restored for the names of the claims that the scratch namespace has. image replaces the pod's own, unless it is "".
func copyPod(original *corev1.Pod, restored []string, image string) podCopy {
	main := mainContainer(original, restored)
	copied := podCopy{PodSpec: corev1.PodSpec{
		SecurityContext: podSecurity(original, main), ImagePullSecrets: original.Spec.ImagePullSecrets,
		// Without these it would leave its sandbox, or the nodes that it was kept to.
		RuntimeClassName: original.Spec.RuntimeClassName, HostUsers: original.Spec.HostUsers,
		NodeSelector: original.Spec.NodeSelector, Tolerations: original.Spec.Tolerations,
		Resources: original.Spec.Resources, EnableServiceLinks: new(false),
	}}
	if affinity := original.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		copied.Affinity = &corev1.Affinity{NodeAffinity: affinity.NodeAffinity}
	}
	container := corev1.Container{
		Image: image, SecurityContext: containerSecurity(original, main),
		Resources: corev1.ResourceRequirements{Requests: withoutDevices(main.Resources.Requests), Limits: withoutDevices(main.Resources.Limits)},
	}
	if image == "" {
		container.Image, container.ImagePullPolicy, container.WorkingDir = main.Image, main.ImagePullPolicy, main.WorkingDir
	}
	copied.Containers = []corev1.Container{container}
	copied.copyEnvironment(original, main)
	copied.copyMounts(original, main, restored)
	for _, other := range slices.Concat(original.Spec.Containers, original.Spec.InitContainers) {
		copied.addClaimsOf(original, other, restored)
	}
	return copied
}

// claimOf returns the claim behind one of a pod's volumes, or "".
func claimOf(spec *corev1.PodSpec, volume string) string {
	for _, found := range spec.Volumes {
		if found.Name == volume && found.PersistentVolumeClaim != nil {
			return found.PersistentVolumeClaim.ClaimName
		}
	}
	return ""
}

// pathsOfClaims returns where a container has each claim.
func pathsOfClaims(spec *corev1.PodSpec, container corev1.Container) map[string][]string {
	paths := map[string][]string{}
	add := func(volume, at string) {
		if claim := claimOf(spec, volume); claim != "" {
			paths[claim] = append(paths[claim], at)
		}
	}
	for _, mount := range container.VolumeMounts {
		add(mount.Name, mount.MountPath)
	}
	for _, device := range container.VolumeDevices {
		add(device.Name, device.DevicePath)
	}
	return paths
}

// mainContainer is the one with the most of the claims. Among equals it is kubectl's default, or else the first.
func mainContainer(pod *corev1.Pod, restored []string) corev1.Container {
	rank := func(container corev1.Container) int {
		paths := pathsOfClaims(&pod.Spec, container)
		maps.DeleteFunc(paths, func(claim string, _ []string) bool { return !slices.Contains(restored, claim) })
		if container.Name == pod.Annotations["kubectl.kubernetes.io/default-container"] {
			return 2*len(paths) + 1
		}
		return 2 * len(paths)
	}
	return slices.MaxFunc(pod.Spec.Containers, func(a, b corev1.Container) int { return cmp.Compare(rank(a), rank(b)) })
}

func podSecurity(pod *corev1.Pod, main corev1.Container) *corev1.PodSecurityContext {
	had, user := ptr.Deref(pod.Spec.SecurityContext, corev1.PodSecurityContext{}), archive.UserOf(pod, main)
	return &corev1.PodSecurityContext{
		RunAsUser: user.UID, RunAsGroup: user.GID, RunAsNonRoot: had.RunAsNonRoot,
		SupplementalGroups: user.Groups, SupplementalGroupsPolicy: had.SupplementalGroupsPolicy,
		FSGroup: user.FSGroup, FSGroupChangePolicy: had.FSGroupChangePolicy,
	}
}

// baselineCapabilities are those that the baseline Pod Security profile lets a container add.
var baselineCapabilities = []corev1.Capability{
	"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
}

// containerSecurity keeps what confined the container, and drops what set it free.
func containerSecurity(pod *corev1.Pod, main corev1.Container) *corev1.SecurityContext {
	ofPod, had := ptr.Deref(pod.Spec.SecurityContext, corev1.PodSecurityContext{}), ptr.Deref(main.SecurityContext, corev1.SecurityContext{})
	security := confined()
	security.RunAsNonRoot, security.ReadOnlyRootFilesystem = had.RunAsNonRoot, had.ReadOnlyRootFilesystem
	if had.Capabilities != nil {
		added := slices.DeleteFunc(slices.Clone(had.Capabilities.Add), func(name corev1.Capability) bool { return !slices.Contains(baselineCapabilities, name) })
		security.Capabilities = &corev1.Capabilities{Add: added, Drop: had.Capabilities.Drop}
	}
	if profile := cmp.Or(had.SeccompProfile, ofPod.SeccompProfile); profile != nil && profile.Type == corev1.SeccompProfileTypeLocalhost {
		security.SeccompProfile = profile
	}
	if profile := cmp.Or(had.AppArmorProfile, ofPod.AppArmorProfile); profile != nil && profile.Type != corev1.AppArmorProfileTypeUnconfined {
		security.AppArmorProfile = profile
	}
	return security
}

// withoutDevices leaves out GPUs and network cards, which a check has no use for.
func withoutDevices(resources corev1.ResourceList) corev1.ResourceList {
	resources = maps.Clone(resources)
	maps.DeleteFunc(resources, func(name corev1.ResourceName, _ resource.Quantity) bool { return strings.Contains(string(name), "/") })
	return resources
}

// copyEnvironment leaves out Secrets. With them a restored database could write to production's archive, and a check could print them.
func (c *podCopy) copyEnvironment(original *corev1.Pod, main corev1.Container) {
	container := &c.Containers[0]
	for _, from := range main.EnvFrom {
		if from.ConfigMapRef != nil {
			reference := &corev1.ConfigMapEnvSource{LocalObjectReference: from.ConfigMapRef.LocalObjectReference, Optional: new(true)}
			container.EnvFrom = append(container.EnvFrom, corev1.EnvFromSource{Prefix: from.Prefix, ConfigMapRef: reference})
		} else if from.SecretRef != nil {
			c.withheld = append(c.withheld, "the variables of Secret "+from.SecretRef.Name)
		}
	}
	for _, variable := range main.Env {
		if copied, allowed := copyVariable(original, variable); allowed {
			container.Env = append(container.Env, copied)
		} else {
			c.withheld = append(c.withheld, "$"+variable.Name)
		}
	}
}

var labelOrAnnotation = regexp.MustCompile(`^metadata\.(labels|annotations)\['(.+)'\]$`)

// copyVariable gives a field that names the pod its original's value: a subPathExpr finds the pod's folder by it.
func copyVariable(original *corev1.Pod, variable corev1.EnvVar) (copied corev1.EnvVar, allowed bool) {
	copied = *variable.DeepCopy()
	switch from := copied.ValueFrom; {
	case from == nil:
	case from.ConfigMapKeyRef != nil:
		from.ConfigMapKeyRef.Optional = new(true)
	case from.ResourceFieldRef != nil:
		from.ResourceFieldRef.ContainerName = ""
	case from.FieldRef != nil:
		if value, known := fieldOf(original, from.FieldRef.FieldPath); known {
			copied.Value, copied.ValueFrom = escapeDollars(value), nil
		}
	default:
		return corev1.EnvVar{}, false
	}
	return copied, true
}

func fieldOf(pod *corev1.Pod, field string) (value string, known bool) {
	if match := labelOrAnnotation.FindStringSubmatch(field); match != nil {
		return map[string]map[string]string{"labels": pod.Labels, "annotations": pod.Annotations}[match[1]][match[2]], true
	}
	value, known = map[string]string{
		"metadata.name": pod.Name, "metadata.namespace": pod.Namespace, "metadata.uid": string(pod.UID), "spec.nodeName": pod.Spec.NodeName,
	}[field]
	return value, known
}

// copyVolume allows restored claims, ConfigMaps and empty folders. Any other source is a credential, or is on the node or in production.
func copyVolume(volume corev1.Volume, restored []string) (source corev1.VolumeSource, allowed bool) {
	switch {
	case volume.PersistentVolumeClaim != nil && slices.Contains(restored, volume.PersistentVolumeClaim.ClaimName):
		source.PersistentVolumeClaim = volume.PersistentVolumeClaim
	case volume.ConfigMap != nil:
		source.ConfigMap = volume.ConfigMap.DeepCopy()
		source.ConfigMap.Optional = new(true)
	case volume.EmptyDir != nil:
		source.EmptyDir = volume.EmptyDir
	case volume.Ephemeral != nil, volume.PersistentVolumeClaim != nil:
		// After a real recovery these would be empty too.
		source.EmptyDir = &corev1.EmptyDirVolumeSource{}
	default:
		return source, false
	}
	return source, true
}

// addVolume reports whether the copy may have one of the original's volumes.
func (c *podCopy) addVolume(original *corev1.Pod, name string, restored []string) bool {
	isNamed := func(volume corev1.Volume) bool { return volume.Name == name }
	at := slices.IndexFunc(original.Spec.Volumes, isNamed)
	if at < 0 {
		return false
	}
	source, allowed := copyVolume(original.Spec.Volumes[at], restored)
	if allowed && !slices.ContainsFunc(c.Volumes, isNamed) {
		c.Volumes = append(c.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	}
	return allowed
}

func (c *podCopy) copyMounts(original *corev1.Pod, main corev1.Container, restored []string) {
	container := &c.Containers[0]
	for _, mount := range main.VolumeMounts {
		if c.addVolume(original, mount.Name, restored) {
			container.VolumeMounts = append(container.VolumeMounts, withoutPropagation(mount))
		} else {
			c.withheld = append(c.withheld, mount.MountPath)
		}
	}
	for _, device := range main.VolumeDevices {
		if slices.Contains(restored, claimOf(&original.Spec, device.Name)) && c.addVolume(original, device.Name, restored) {
			container.VolumeDevices = append(container.VolumeDevices, device)
		} else {
			c.withheld = append(c.withheld, device.DevicePath)
		}
	}
}

func withoutPropagation(mount corev1.VolumeMount) corev1.VolumeMount {
	return corev1.VolumeMount{Name: mount.Name, MountPath: mount.MountPath, SubPath: mount.SubPath, SubPathExpr: mount.SubPathExpr, ReadOnly: mount.ReadOnly}
}

// addClaimsOf adds the claims that another container has, and that the copy still lacks.
func (c *podCopy) addClaimsOf(original *corev1.Pod, other corev1.Container, restored []string) {
	container := &c.Containers[0]
	had := pathsOfClaims(&c.PodSpec, *container)
	add := func(volume string) bool {
		claim := claimOf(&original.Spec, volume)
		return slices.Contains(restored, claim) && had[claim] == nil && c.addVolume(original, volume, restored)
	}
	for _, mount := range other.VolumeMounts {
		if add(mount.Name) {
			mount = withoutPropagation(mount)
			// The expression is about the other container's variables.
			mount.MountPath, mount.SubPathExpr = c.freePath(mount.MountPath, mount.Name), ""
			container.VolumeMounts = append(container.VolumeMounts, mount)
		}
	}
	for _, device := range other.VolumeDevices {
		if add(device.Name) {
			device.DevicePath = c.freePath(device.DevicePath, device.Name)
			container.VolumeDevices = append(container.VolumeDevices, device)
		}
	}
}

func (c *podCopy) freePath(wanted, volume string) string {
	taken := slices.ContainsFunc(c.Containers[0].VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.MountPath == wanted }) ||
		slices.ContainsFunc(c.Containers[0].VolumeDevices, func(device corev1.VolumeDevice) bool { return device.DevicePath == wanted })
	if taken {
		return path.Join(sparePath, volume, wanted)
	}
	return wanted
}
