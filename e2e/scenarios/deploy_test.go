package scenarios

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/e2e/story"
)

const usersImage = "your.example.com/holdfast:v2"

// sidecarOverlay is the install page's, with another tag.
const sidecarOverlay = `
resources: [velero.yaml]
components: [deploy/sidecar]
images:
  - {name: registry.example.com/holdfast, newName: your.example.com/holdfast, newTag: v2}
`

// The cluster has no node, so no controller starts. Pod Security still judges each pod that is made.
func TestTheManifestsApplyUnderTheRestrictedProfile(t *testing.T) {
	t.Parallel()
	cluster := story.NewCluster(t)
	for _, name := range []string{"velero", "openshift-adp"} {
		cluster.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}}})
	}
	on := func(t *testing.T) *story.Cluster { return &story.Cluster{Cluster: cluster.Cluster, T: t} }

	t.Run("OADP's controller", func(t *testing.T) {
		on(t).Must("kubectl", "apply", "-k", story.InCheckout(t, "deploy/oadp"))
		requirePodAdmitted(on(t), "openshift-adp", story.Get[appsv1.Deployment](on(t), "openshift-adp", "holdfast").Spec.Template.Spec)
		requireCanI(on(t), "openshift-adp:holdfast", "yes", "patch volumesnapshotcontents", "update leases -n openshift-adp")
	})
	t.Run("the controller", func(t *testing.T) {
		on(t).Must("kubectl", "apply", "-k", story.InCheckout(t, "deploy/controller"))
		requirePodAdmitted(on(t), "velero", story.Get[appsv1.Deployment](on(t), "velero", "holdfast").Spec.Template.Spec)
		requireCanI(on(t), "velero:holdfast", "yes", "patch volumesnapshotcontents", "update leases -n velero")
	})
	t.Run("the drill", func(t *testing.T) {
		on(t).Follow("A nightly drill", usersImage)
		pod := story.Get[batchv1.CronJob](on(t), "velero", "holdfast-drill").Spec.JobTemplate.Spec.Template.Spec
		require.Equal(t, usersImage, pod.Containers[0].Image)
		require.Subset(t, pod.Containers[0].Args, []string{"--all-namespaces", "--from-latest"})
		requirePodAdmitted(on(t), "velero", pod)
		requireCanI(on(t), "velero:holdfast-drill", "yes", "create restores.velero.io -n velero", "create networkpolicies -n holdfast-drill-any")
		requireCanI(on(t), "velero:holdfast-drill", "no", "list secrets -n shop", "delete persistentvolumeclaims -n shop", "delete backups.velero.io -n velero")
	})
	t.Run("the sidecar as a component", func(t *testing.T) {
		overlay := t.TempDir()
		stock := on(t).Must("velero", "install", "--dry-run", "--output=yaml", "--no-secret", "--no-default-backup-location", "--use-volume-snapshots=false", "--image=velero.example/velero:v1")
		require.NoError(t, os.WriteFile(filepath.Join(overlay, "velero.yaml"), []byte(stock), 0o644))
		require.NoError(t, os.WriteFile(filepath.Join(overlay, "kustomization.yaml"), []byte(sidecarOverlay), 0o644))
		require.NoError(t, os.CopyFS(filepath.Join(overlay, "deploy"), os.DirFS(story.InCheckout(t, "deploy"))))
		on(t).Must("kubectl", "create", "serviceaccount", "velero", "--namespace=velero")
		// Velero's own Namespace would lift the profile.
		for manifest := range strings.SplitSeq(on(t).Must("kubectl", "kustomize", overlay), "\n---\n") {
			if strings.Contains(manifest, "\nkind: Deployment\n") {
				on(t).Apply("%s", manifest)
			}
		}

		pod := story.Get[appsv1.Deployment](on(t), "velero", "velero").Spec.Template.Spec
		require.Len(t, pod.Containers, 2)
		require.Equal(t, "velero.example/velero:v1", pod.Containers[0].Image, "Velero stays first")
		require.Equal(t, usersImage, pod.Containers[1].Image)
		pod.Containers = pod.Containers[1:]
		requirePodAdmitted(on(t), "velero", pod)
	})
}

func requirePodAdmitted(cluster *story.Cluster, namespace string, spec corev1.PodSpec) {
	cluster.T.Helper()
	cluster.Create(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: story.Unique("pod")}, Spec: spec})
}

func requireCanI(cluster *story.Cluster, account, answer string, actions ...string) {
	cluster.T.Helper()
	for _, action := range actions {
		args := append([]string{"auth", "can-i", "--as=system:serviceaccount:" + account}, strings.Fields(action)...)
		story.Eventually(cluster.T, func(t require.TestingT) {
			require.Equal(t, answer+"\n", cluster.Try("", "kubectl", args...).Stdout, "may %s %s?", account, action)
		})
	}
}
