//go:build node

package nodetests

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/holdfast-dev/holdfast/e2e/story"
)

func TestTheControllersDeploymentWorksAndServesWhatTheAlertsRead(t *testing.T) {
	shop := story.Namespace(t)
	startDatabase(shop)
	follow(t, "As its own Deployment")
	t.Cleanup(func() {
		shop.Must("kubectl", "delete", "--namespace=velero", "deployment/holdfast", "--cascade=foreground")
	})
	awaitTracked(shop, "data-db-0")

	alerts, err := os.ReadFile(story.InCheckout(t, "deploy/monitoring/alerts.yaml"))
	require.NoError(t, err)
	wanted := regexp.MustCompile(`holdfast_\w+`).FindAllString(string(alerts), -1)
	require.NotEmpty(t, wanted)
	target := shop.Must("kubectl", "get", "pods", "--namespace=velero", "--selector=app.kubernetes.io/component=controller",
		`--output=jsonpath={.items[0].metadata.name}:{.items[0].spec.containers[0].ports[?(@.name=="holdfast-http")].containerPort}`)
	scrape := func() string {
		return shop.Must("kubectl", "get", "--raw", "/api/v1/namespaces/velero/pods/"+target+"/proxy/metrics")
	}
	metrics := scrape()
	for _, metric := range wanted {
		// Those of a namespace come and go with its troubles, which a scenario brings about.
		if !strings.HasPrefix(metric, "holdfast_namespace_") {
			require.Contains(t, metrics, "\n"+metric+" ")
		}
	}

	// The pod finds Velero's namespace, and reaches the bucket.
	shop.Backup()
	story.Eventually(t, func(t require.TestingT) {
		require.Contains(t, scrape(), `holdfast_namespace_claims_without_backup{namespace="`+shop.Name+`"} 0`)
		require.Regexp(t, `last_whole_backup_timestamp_seconds\{namespace="`+shop.Name+`"\} 1`, scrape())
	})
}
