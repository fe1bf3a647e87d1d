//go:build node

package nodetests

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/holdfast-dev/holdfast/e2e/manual"
	"github.com/holdfast-dev/holdfast/e2e/node"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

// olderImage is Holdfast's image under another tag, to upgrade from.
const olderImage = "lab.example/holdfast:older"

// operatorsCRD stands in for one of the Prometheus Operator's, and takes any fields.
const operatorsCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]s}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

// The drill and the uninstall cover the whole cluster, so this needs one in which no other test has left data. Its file's name makes it the first.
func TestTheInstallPageFromNothingToProtectedAndBack(t *testing.T) {
	velero := story.SharedVelero(t)
	velero.NeedHelm()
	velero.Must("ctr", "--namespace=k8s.io", "images", "tag", node.HoldfastImage, olderImage)
	velero.CLI("plugin", "remove", node.HoldfastImage)
	t.Cleanup(func() { putThePluginBack(t) })
	shop := velero.Space("shop")
	shop.Make()
	startDatabase(shop)
	pages := execute(shop, "db-0", "sha256sum", "/data/pages")
	awaitReady(shop.Cluster, shop.Name, "db-1")
	nightly := shop.Snapshot("nightly", "data-db-0")

	steps := []struct {
		name string
		run  func(*story.Space)
	}{
		{"it protects a namespace", protectAsThePageSays},
		{"the drill passes on that backup", func(shop *story.Space) {
			require.Contains(shop.T, shop.Follow("Running the drill now", ""), `"backup": "nightly-`)
		}},
		{"an upgrade keeps the values, and adds monitoring", upgradeAsThePageSays},
		{"uninstalling refuses while it is at work", requireUninstallRefuses},
		{"uninstalling leaves nothing", uninstallAsThePageSays},
	}
	for _, step := range steps {
		if !t.Run(step.name, func(t *testing.T) { step.run(story.SharedVelero(t).Space(shop.Name)) }) {
			return
		}
	}

	require.Equal(t, pages, execute(shop, "db-0", "sha256sum", "/data/pages"))
	require.Equal(t, corev1.PersistentVolumeReclaimDelete, shop.Claim("data-db-0").Volume().Spec.PersistentVolumeReclaimPolicy)
	shop.AwaitStored(nightly)
	require.EqualValues(t, "Delete", shop.Content("nightly").Spec.DeletionPolicy)
	shop.StartDelete()
}

func protectAsThePageSays(shop *story.Space) {
	t := shop.T
	blocks, err := manual.Blocks("docs/install.md", "From nothing to protected", "sh")
	require.NoError(t, err)
	// The first block builds the image and the CLI, which the node has.
	said := shop.Type(blocks[1], olderImage)
	t.Log(said)
	require.NotContains(t, said, "WARNING")
	require.Contains(t, said, "No data would be lost.")
	awaitTracked(shop, "data-db-0")

	shop.Must("holdfast", "protect", shop.Name, "--guard")
	story.Eventually(t, func(t require.TestingT) {
		require.Contains(t, shop.Try("", "kubectl", "delete", "namespace", shop.Name, "--dry-run=server").Stderr, "is guarded against deletion")
	})
}

func upgradeAsThePageSays(shop *story.Space) {
	t := shop.T
	for kind, plural := range map[string]string{"PodMonitor": "podmonitors", "PrometheusRule": "prometheusrules"} {
		shop.Apply(operatorsCRD, kind, plural)
		story.Await(shop.Cluster, "", plural+".monitoring.coreos.com", func(crd *apiextensionsv1.CustomResourceDefinition) bool {
			return len(crd.Status.Conditions) > 1 && crd.Status.Conditions[1].Status == apiextensionsv1.ConditionTrue
		})
	}
	shop.Must("helm", "upgrade", "holdfast", story.InCheckout(t, "deploy"), "--namespace=velero", "--reuse-values", "--set=monitoring.enabled=true,controller.trash=3d")

	steps, err := manual.InstallSteps("Upgrade")
	require.NoError(t, err)
	shop.Type("OLD_IMAGE="+olderImage+"\n"+steps, node.HoldfastImage)
	require.NoError(t, running.AwaitVelero(t.Context()))

	require.NotContains(t, shop.Must("kubectl", "get", "deployments,cronjobs", "--namespace=velero", "--output=yaml"), olderImage)
	shop.Must("kubectl", "get", "--namespace=velero", "podmonitor/holdfast", "prometheusrule/holdfast", "configmap/holdfast-dashboard")
	// Only a controller that has the new flag, and has taken the Lease over, protects this volume.
	other := shop.Velero.NewNamespace()
	claim := other.NewClaim("new")
	story.Await(shop.Cluster, "", claim.Volume().Name, func(volume *corev1.PersistentVolume) bool {
		return volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain
	})
	// The uninstall then has a volume in the trash too.
	other.Remove(claim.Object())
	require.NotContains(t, shop.Must("kubectl", "logs", "--namespace=velero", "deployment/holdfast"), "the right to")
}

func requireUninstallRefuses(shop *story.Space) {
	output := shop.Try("", "holdfast", "uninstall", "--yes")
	shop.T.Log(output.Stdout, output.Stderr)
	require.Equal(shop.T, 1, output.Code)
	for _, why := range []string{"a controller or a drill is running", "a backup holds its snapshot", "holdfast trash uninstall"} {
		require.Contains(shop.T, output.Stdout, why)
	}
	require.Contains(shop.T, story.Get[corev1.Namespace](shop.Cluster, "", shop.Name).Labels, "holdfast.dev/guard")
}

func uninstallAsThePageSays(shop *story.Space) {
	t := shop.T
	shop.Follow("1. Let the backups go", "")
	shop.Follow("2. Remove the chart", "")
	story.Eventually(t, func(t require.TestingT) { require.NotContains(t, installed(shop.Cluster), "holdfast") })
	t.Log(shop.Follow("3. Remove the marks and the plugin", node.HoldfastImage))

	require.NotContains(t, story.Get[appsv1.Deployment](shop.Cluster, "velero", "velero").Spec.Template.Spec.String(), "holdfast")
	// Events and Velero's answers expire by themselves, and the node lists the images that it has.
	var kinds []string
	for kind := range strings.FieldsSeq(shop.Must("kubectl", "api-resources", "--verbs=list,patch", "--output=name")) {
		if name, _, _ := strings.Cut(kind, "."); !strings.Contains(" events nodes serverstatusrequests downloadrequests ", " "+name+" ") {
			kinds = append(kinds, kind)
		}
	}
	everything := func(output string) string {
		return shop.Must("kubectl", "get", strings.Join(kinds, ","), "--all-namespaces", "--output="+output)
	}
	story.Eventually(t, func(t require.TestingT) {
		for line := range strings.Lines(everything(`jsonpath={range .items[*]}{.kind} {.metadata.name} {.metadata.labels} {.metadata.annotations}{"\n"}{end}`)) {
			// The lab's driver has holdfast in its name, and the test's own StatefulSet asks for retention.
			require.NotRegexp(t, `^\w+ holdfast|"holdfast\.dev/|"holdfast"|\.kube-volume-cleaner\.io/|controller-id`, line)
		}
	})
}

// putThePluginBack leaves Velero as the other tests need it, however far this one got.
func putThePluginBack(t *testing.T) {
	velero := story.SharedVelero(t)
	for _, image := range []string{olderImage, node.HoldfastImage} {
		velero.Try("", "velero", "plugin", "remove", image)
	}
	line, err := manual.PluginAdd()
	require.NoError(t, err)
	velero.Type(line, node.HoldfastImage)
	require.NoError(t, running.AwaitVelero(context.Background()))
}
