package scenarios

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-dev/holdfast/e2e/story"
)

// manifestsImage is the one that stands in the kustomize files.
const manifestsImage = "registry.example.com/holdfast:v1"

// manifests are objects by "Kind/name".
type manifests map[string]*unstructured.Unstructured

func parseManifests(t *testing.T, text string) manifests {
	t.Helper()
	parsed := manifests{}
	for document := range strings.SplitSeq("\n"+text, "\n---\n") {
		object := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte(document+"\n"), &object.Object))
		if object.Object != nil {
			parsed[object.GetKind()+"/"+object.GetName()] = object
		}
	}
	return parsed
}

func manifestOf[T any](t *testing.T, all manifests, key string) *T {
	t.Helper()
	require.Contains(t, all, key)
	typed := new(T)
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(all[key].Object, typed, true))
	return typed
}

// withoutWhatHelmAdds drops the release's labels, and the two fields that only the chart writes.
func (all manifests) withoutWhatHelmAdds() manifests {
	dropIfEmpty := func(object map[string]any, path ...string) {
		if left, _, _ := unstructured.NestedMap(object, path...); len(left) == 0 {
			unstructured.RemoveNestedField(object, path...)
		}
	}
	for _, object := range all {
		for _, label := range []string{"app.kubernetes.io/name", "app.kubernetes.io/instance", "app.kubernetes.io/managed-by", "helm.sh/chart"} {
			unstructured.RemoveNestedField(object.Object, "metadata", "labels", label)
		}
		dropIfEmpty(object.Object, "metadata", "labels")
		unstructured.RemoveNestedField(object.Object, "spec", "template", "metadata", "annotations", "checksum/rights")
		dropIfEmpty(object.Object, "spec", "template", "metadata", "annotations")
		if suspended, _, _ := unstructured.NestedBool(object.Object, "spec", "suspend"); !suspended {
			unstructured.RemoveNestedField(object.Object, "spec", "suspend")
		}
	}
	return all
}

// These only render the chart. The node's tests install it.
func TestTheChart(t *testing.T) {
	t.Parallel()
	story.Shared(t).NeedHelm()
	chart := story.InCheckout(t, "deploy")
	template := func(t *testing.T, values string, flags ...string) story.Output {
		return story.Shared(t).Try(values, "helm", append([]string{"template", "holdfast", chart, "--namespace=velero", "--set=image=" + manifestsImage, "--values=-"}, flags...)...)
	}
	render := func(t *testing.T, values string, flags ...string) manifests {
		output := template(t, values, flags...)
		require.Zero(t, output.Code, output.Stderr)
		return parseManifests(t, output.Stdout)
	}

	t.Run("has the objects and the rights of the kustomize files, in any namespace", func(t *testing.T) {
		overlay := t.TempDir()
		require.NoError(t, os.CopyFS(filepath.Join(overlay, "deploy"), os.DirFS(chart)))
		for _, namespace := range []string{"velero", "openshift-adp"} {
			all := "namespace: " + namespace + "\nresources: [deploy/controller, deploy/drill, deploy/monitoring]"
			require.NoError(t, os.WriteFile(filepath.Join(overlay, "kustomization.yaml"), []byte(all), 0o644))
			// kustomize would give the guard's policy a namespace, though it has none.
			text := story.Shared(t).Must("kubectl", "kustomize", overlay) + "---\n" + story.Shared(t).Must("kubectl", "kustomize", filepath.Join(chart, "guard"))
			want := parseManifests(t, text)
			require.Contains(t, want, "ClusterRole/holdfast-controller")
			require.Equal(t, want.withoutWhatHelmAdds(), render(t, "monitoring: {enabled: true}", "--namespace="+namespace).withoutWhatHelmAdds(),
				"deploy/values.yaml or deploy/templates must follow the kustomize files")
		}
	})
	t.Run("passes Helm's lint", func(t *testing.T) {
		story.Shared(t).Must("helm", "lint", "--strict", chart, "--set=image="+manifestsImage+",monitoring.enabled=true")
	})
	t.Run("leaves out each part that is off, with its rights", func(t *testing.T) {
		require.Empty(t, render(t, "{controller: {enabled: false}, guard: {enabled: false}, drill: {enabled: false}}"))
		some := render(t, "{drill: {enabled: false}, controller: {readBackups: false}, monitoring: {enabled: true, podMonitor: {enabled: false}, dashboard: {enabled: false}}}")
		require.Contains(t, some, "Deployment/holdfast")
		require.Contains(t, some, "PrometheusRule/holdfast")
		for _, key := range []string{"ClusterRole/holdfast-drill", "Role/holdfast-backups", "RoleBinding/holdfast-backups", "PodMonitor/holdfast", "ConfigMap/holdfast-dashboard"} {
			require.NotContains(t, some, key)
		}
	})
	t.Run("passes each value on", func(t *testing.T) { requireValuesArrive(t, render(t, everyValue)) })
	t.Run("names a value that is wrong", func(t *testing.T) {
		for set, named := range map[string]string{
			"image=": "image is required", "controler.enabled=false": "controler", "controller.trash=7 days": "trash", "controller.trash=7": "trash",
			"controller.replicas=-1": "replicas", "drill.schedule=nightly": "schedule", "guard.enabled=no": "enabled", "drill.extraArgs=--verify-pod": "extraArgs",
		} {
			output := template(t, "{}", "--set="+set)
			require.NotZero(t, output.Code, set)
			require.Contains(t, output.Stderr, named, set)
		}
	})
}

const everyValue = `
imagePullPolicy: Always
imagePullSecrets: [{name: registry}]
commonLabels: {team: storage}
controller:
  replicas: 2
  trash: 7d
  maxAge: 1d2h
  retention: {enabled: false, deleteAfter: 1.5h}
  noDelete: true
  extraArgs: [--metrics-bind-address=127.0.0.1:8086, "--label-selector=tier in (a, b)"]
  resources: {limits: {memory: 1Gi}}
  env: [{name: GOGC, value: "50"}]
  volumes: [{name: ca, secret: {secretName: ca}}]
  volumeMounts: [{name: ca, mountPath: /ca}]
  podLabels: {tier: "1", app.kubernetes.io/component: mine}
  podAnnotations: {note: "{{ not a template }}"}
  nodeSelector: {pool: system}
  tolerations: [{operator: Exists}]
  affinity: {podAntiAffinity: {}}
  priorityClassName: high
drill:
  schedule: "@weekly"
  timeZone: Europe/Berlin
  suspend: true
  maxAge: 8d
  selector: tier=gold
  extraArgs: [--verify-command, "test -e '/data/a: b' # c"]
monitoring:
  enabled: true
  labels: {release: prometheus}
  alerts: {docsURL: "https://git.example.com/holdfast/blob/main/"}
  dashboard: {annotations: {grafana_folder: Storage}}
`

func requireValuesArrive(t *testing.T, all manifests) {
	for key, object := range all {
		require.Equal(t, "storage", object.GetLabels()["team"], key)
	}
	deployment := manifestOf[appsv1.Deployment](t, all, "Deployment/holdfast")
	pod, controller := deployment.Spec.Template, deployment.Spec.Template.Spec.Containers[0]
	require.EqualValues(t, 2, *deployment.Spec.Replicas)
	require.Subset(t, controller.Args, []string{
		"--leader-elect", "--trash=7d", "--max-age=1d2h", "--retention=false", "--delete-after=1.5h", "--no-delete",
		"--metrics-bind-address=127.0.0.1:8086", "--label-selector=tier in (a, b)",
	})
	require.NotContains(t, controller.Args, "--metrics-bind-address=:8086")
	require.Equal(t, corev1.PullAlways, controller.ImagePullPolicy)
	require.Equal(t, "1Gi", controller.Resources.Limits.Memory().String())
	require.NotZero(t, controller.Resources.Requests.Cpu().MilliValue(), "the manifest's request stays")
	require.Contains(t, controller.Env, corev1.EnvVar{Name: "GOGC", Value: "50"})
	require.Contains(t, controller.VolumeMounts, corev1.VolumeMount{Name: "ca", MountPath: "/ca"})
	require.True(t, slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == "ca" }))
	require.Subset(t, pod.Labels, deployment.Spec.Selector.MatchLabels)
	require.Subset(t, pod.Labels, map[string]string{"tier": "1", "team": "storage"})
	require.Equal(t, "{{ not a template }}", pod.Annotations["note"])
	require.Equal(t, map[string]string{"pool": "system", corev1.LabelOSStable: "linux"}, pod.Spec.NodeSelector)
	require.Len(t, pod.Spec.Tolerations, 1)
	require.NotNil(t, pod.Spec.Affinity.PodAntiAffinity)
	require.Equal(t, "high", pod.Spec.PriorityClassName)

	cron := manifestOf[batchv1.CronJob](t, all, "CronJob/holdfast-drill").Spec
	drill := cron.JobTemplate.Spec.Template.Spec
	require.Equal(t, "@weekly in Europe/Berlin", cron.Schedule+" in "+*cron.TimeZone)
	require.True(t, *cron.Suspend)
	require.Equal(t, []corev1.LocalObjectReference{{Name: "registry"}}, drill.ImagePullSecrets)
	require.Subset(t, drill.Containers[0].Args, []string{"--from-latest", "--max-age=8d", "--selector=tier=gold", "test -e '/data/a: b' # c"})
	require.NotContains(t, drill.Containers[0].Args, "--max-age=26h")

	require.Equal(t, "prometheus", all["PodMonitor/holdfast"].GetLabels()["release"])
	rules, err := all["PrometheusRule/holdfast"].MarshalJSON()
	require.NoError(t, err)
	require.Contains(t, string(rules), `"runbook_url":"https://git.example.com/holdfast/blob/main/docs/runbook.md#`)
	require.NotContains(t, string(rules), `"runbook_url":"docs/`)
	require.Equal(t, "Storage", all["ConfigMap/holdfast-dashboard"].GetAnnotations()["grafana_folder"])
}
