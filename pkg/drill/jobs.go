package drill

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"unicode"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
)

// Where the user's check finds a claim.
const (
	mountPath  = "/data"
	devicePath = "/dev/data"
)

// mostOutputLines is how many of a failed check's last lines the report has. The kubelet keeps at most 2 KiB of them.
const mostOutputLines = 20

// confined is the least that any check runs under.
func confined() *corev1.SecurityContext {
	return &corev1.SecurityContext{AllowPrivilegeEscalation: new(false), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}}
}

// escapeDollars keeps the kubelet from expanding $(NAME) and halving $$.
func escapeDollars(text string) string { return strings.ReplaceAll(text, "$", "$$") }

// checkOfClaim is for one claim alone, since claims may be in different zones.
func (d *drill) checkOfClaim(claim archive.Claim) check {
	container := corev1.Container{Image: d.VerifyImage, SecurityContext: confined()}
	if ptr.Deref(claim.Spec.VolumeMode, "") == corev1.PersistentVolumeBlock {
		container.VolumeDevices = []corev1.VolumeDevice{{Name: "data", DevicePath: devicePath}}
	} else {
		container.VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: mountPath}}
	}
	return check{title: "the verify command on claim " + kube.Name(claim), spec: corev1.PodSpec{
		Containers: []corev1.Container{container},
		// The volume may be tied to a node that is set aside for the application.
		Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}},
		Volumes:     []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}}},
	}}
}

func (d *drill) job(planned check, name string) *batchv1.Job {
	spec := *planned.spec.DeepCopy()
	spec.RestartPolicy, spec.AutomountServiceAccountToken, spec.TerminationGracePeriodSeconds = corev1.RestartPolicyNever, new(false), ptr.To[int64](1)
	container := &spec.Containers[0]
	container.Name, container.TerminationMessagePolicy = "verify", corev1.TerminationMessageFallbackToLogsOnError
	container.Env = append(container.Env,
		corev1.EnvVar{Name: "HOLDFAST_NAMESPACE", Value: d.Namespace}, corev1.EnvVar{Name: "HOLDFAST_CLAIM", Value: strings.Join(planned.claims(), " ")})
	var meta metav1.ObjectMeta
	if planned.pod != "" {
		container.Env = append(container.Env, corev1.EnvVar{Name: "HOLDFAST_POD", Value: planned.pod})
		// A mesh's proxy would wait for a network that the pod does not have.
		meta.Labels, meta.Annotations = map[string]string{"sidecar.istio.io/inject": "false"}, map[string]string{"linkerd.io/inject": "disabled"}
	}
	if d.VerifyCommand != "" {
		container.Command = []string{"sh", "-c", escapeDollars(d.VerifyCommand)}
	}
	return &batchv1.Job{ObjectMeta: d.meta(d.name(), name), Spec: batchv1.JobSpec{BackoffLimit: new(int32), Template: corev1.PodTemplateSpec{ObjectMeta: meta, Spec: spec}}}
}

// runJob returns the last lines of output of a check that failed.
func (d *drill) runJob(ctx context.Context, name string, planned check) (output []string, err error) {
	if err := d.client.Create(ctx, d.job(planned, name)); err != nil {
		return nil, fmt.Errorf("creating the Job for %s: %w", planned.title, err)
	}
	err = kube.Until(ctx, func() (string, error) {
		var pods corev1.PodList
		if err := d.client.List(ctx, &pods, client.InNamespace(d.name()), client.MatchingLabels{batchv1.JobNameLabel: name}); err != nil {
			return "", err
		}
		if len(pods.Items) == 0 {
			return planned.title + ", which has no pod yet", d.podRefused(ctx, name, planned.title)
		}
		output = lastLines(failure(&pods.Items[0]))
		return judgePod(&pods.Items[0], planned.title)
	})
	return output, err
}

// failure returns how a pod's container ended, if that was badly.
func failure(pod *corev1.Pod) *corev1.ContainerStateTerminated {
	for _, container := range pod.Status.ContainerStatuses {
		if end := container.State.Terminated; end != nil && end.ExitCode != 0 {
			return end
		}
	}
	return nil
}

func lastLines(end *corev1.ContainerStateTerminated) []string {
	if end == nil {
		return nil
	}
	var lines []string
	for line := range strings.Lines(end.Message) {
		if line = strings.TrimRightFunc(line, unicode.IsSpace); line != "" {
			lines = append(lines, line)
		}
	}
	return lines[max(0, len(lines)-mostOutputLines):]
}

// lastWords fits the end of a check's output, which is where the cause usually is, on one line.
func lastWords(output []string) string {
	const most = 500
	text := []rune(strings.Join(strings.Fields(strings.Join(output, " ")), " "))
	if len(text) > most {
		return "..." + string(text[len(text)-most:])
	}
	return cmp.Or(string(text), "it printed nothing")
}

// judgePod says what the pod of the user's check is still waited for, or how it failed. Only the command's own failure is a loss.
func judgePod(pod *corev1.Pod, title string) (waitingFor string, err error) {
	end := failure(pod)
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		return "", nil
	case end != nil && (end.Reason == "StartError" || end.Reason == "ContainerCannotRun"):
		return "", fmt.Errorf("%s cannot start: %s. Its image must have sh. Check --verify-image", title, end.Message)
	case pod.Status.Phase == corev1.PodFailed && (end == nil || pod.Status.Reason != ""):
		// An eviction kills the command too.
		return "", fmt.Errorf("the pod of %s failed: %s %s", title, pod.Status.Reason, pod.Status.Message)
	case end != nil && end.Reason == "OOMKilled":
		return "", losses{fmt.Sprintf("%s ran out of memory: %s", title, lastWords(lastLines(end)))}
	case end != nil:
		return "", losses{fmt.Sprintf("%s exited with code %d: %s", title, end.ExitCode, lastWords(lastLines(end)))}
	}
	for _, container := range pod.Status.ContainerStatuses {
		if waiting := container.State.Waiting; kube.WaitsInVain(container.State) {
			return "", fmt.Errorf("%s cannot start: %s: %s. Check --verify-image", title, waiting.Reason, waiting.Message)
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return title + ", whose pod has no node: " + condition.Message, nil
		}
	}
	return title + ", whose pod is " + string(pod.Status.Phase), nil
}

// podRefused returns an error if an admission rule keeps a Job from making its pod.
func (d *drill) podRefused(ctx context.Context, job, title string) error {
	var events corev1.EventList
	err := d.client.List(ctx, &events, client.InNamespace(d.name()), client.MatchingFields{"involvedObject.name": job, "reason": "FailedCreate"})
	for _, event := range events.Items {
		// The namespace's service account may be a moment behind.
		if !strings.Contains(event.Message, "serviceaccount") {
			return fmt.Errorf("%s cannot start: %s", title, event.Message)
		}
	}
	return err
}
