//go:build node

package nodetests

import (
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/holdfast-dev/holdfast/e2e/story"
)

// The chart's test has the steps before and after this one.
func TestUninstallingWithoutHelmLeavesNoObjectAndNoLease(t *testing.T) {
	cluster := story.Shared(t)
	follow(t, "As a sidecar")
	story.Eventually(t, func(t require.TestingT) {
		require.Contains(t, installed(cluster), "lease.coordination.k8s.io/holdfast-")
	})

	follow(t, "2, without Helm")

	pod := story.Get[appsv1.Deployment](cluster, "velero", "velero").Spec.Template.Spec
	pod.InitContainers = nil
	require.NotContains(t, pod.String(), "holdfast")
	story.Eventually(t, func(t require.TestingT) { require.NotContains(t, installed(cluster), "holdfast") })
}

// installed names the objects of the kinds that an install makes.
func installed(cluster *story.Cluster) string {
	cluster.T.Helper()
	return cluster.Must("kubectl", "get", "--namespace=velero", "--output=name", "serviceaccounts,secrets,roles,rolebindings,clusterroles,clusterrolebindings,"+
		"deployments,cronjobs,leases,validatingadmissionpolicies,validatingadmissionpolicybindings")
}
