//go:build peers

package operators

import (
	"context"
	"fmt"
	"os/exec"
	"strings"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/e2e/node"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

// cluster is what docs/operators.md recommends. The rest, from postgresUID on, suits the node's image or saves time.
const cluster = `
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata: {name: db, namespace: %[1]s}
spec:
  instances: 2
  inheritedMetadata:
    labels: {velero.io/volume-group: db}
  storage: {size: 1Gi, storageClass: %[2]s}
  walStorage: {size: 1Gi, storageClass: %[2]s}
  postgresUID: %[3]d
  postgresGID: %[3]d
  bootstrap:
    initdb:
      walSegmentSize: 1
      postInitApplicationSQL:
        - CREATE TABLE orders (id uuid PRIMARY KEY DEFAULT gen_random_uuid())
        - ALTER TABLE orders OWNER TO app
  postgresql:
    parameters: {shared_buffers: 16MB, wal_retrieve_retry_interval: 1s}
  monitoring: {disableDefaultQueries: true}
  smartShutdownTimeout: 3
  # A cut pauses the pods, which on a busy machine must not cost the primary its role.
  primaryLease: {leaseDurationSeconds: 90, renewDeadlineSeconds: 60, retryPeriodSeconds: 1}
  probes:
    startup: {periodSeconds: 1}
    readiness: {periodSeconds: 1, failureThreshold: 30}
`

var claims = []string{"db-1", "db-1-wal", "db-2", "db-2-wal"}

// database is the Cluster db, as an application and its SRE see it.
type database struct {
	*story.Space
	program string
	// password is read once. An application that keeps it elsewhere must still get in afterwards.
	password string
}

func newDatabase(space *story.Space) *database {
	space.T.Helper()
	psql, err := node.PostgresProgram("psql")
	require.NoError(space.T, err)
	space.Apply(cluster, space.Name, space.StorageClass(storagev1.VolumeBindingWaitForFirstConsumer), node.PostgresUser)
	secret := story.Await(space.Cluster, space.Name, "db-app", func(*corev1.Secret) bool { return true })
	return &database{Space: space, program: psql, password: string(secret.Data["password"])}
}

// psql connects through a Service, whose address is another after each restore.
func (d *database) psql(ctx context.Context, service string, args ...string) (*exec.Cmd, error) {
	var found corev1.Service
	if err := d.Client.Get(ctx, client.ObjectKey{Namespace: d.Name, Name: service}, &found); err != nil {
		return nil, err
	}
	address := fmt.Sprintf("host=%s dbname=app user=app connect_timeout=2 gssencmode=disable", found.Spec.ClusterIP)
	command := d.Command(ctx, d.program, append([]string{"-XAtqw", "-v", "ON_ERROR_STOP=1", address}, args...)...)
	command.Env = append(command.Env, "PGPASSWORD="+d.password)
	return command, nil
}

func (d *database) query(t require.TestingT, service, query string) []string {
	command, err := d.psql(d.T.Context(), service, "-c", query)
	require.NoError(t, err)
	said, err := command.CombinedOutput()
	require.NoError(t, err, string(said))
	return strings.Fields(string(said))
}

func (d *database) rows(t require.TestingT, service string) map[string]bool {
	rows := map[string]bool{}
	for _, id := range d.query(t, service, "SELECT id FROM orders") {
		rows[id] = true
	}
	return rows
}

// awaitHealthy waits until the operator says so, and has both instances on claims that it owns.
func (d *database) awaitHealthy() {
	d.T.Helper()
	story.Eventually(d.T, func(t require.TestingT) {
		live := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "postgresql.cnpg.io/v1", "kind": "Cluster"}}
		require.NoError(t, d.Client.Get(d.T.Context(), client.ObjectKey{Namespace: d.Name, Name: "db"}, live))
		phase, _, _ := unstructured.NestedString(live.Object, "status", "phase")
		ready, _, _ := unstructured.NestedInt64(live.Object, "status", "readyInstances")
		healthy, _, _ := unstructured.NestedStringSlice(live.Object, "status", "healthyPVC")
		require.Equal(t, []any{"Cluster in healthy state", int64(2), claims}, []any{phase, ready, healthy})
		for _, name := range claims {
			var claim corev1.PersistentVolumeClaim
			require.NoError(t, d.Client.Get(d.T.Context(), client.ObjectKey{Namespace: d.Name, Name: name}, &claim))
			require.True(t, metav1.IsControlledBy(&claim, live), "the Cluster does not own PVC %s", name)
		}
	})
}

// awaitWorking waits until the cluster is healthy, takes new rows, and has a replica that follows. It returns the primary's rows.
func (d *database) awaitWorking(w *writer) (rows map[string]bool) {
	d.T.Helper()
	d.awaitHealthy()
	w.awaitMore()
	story.Eventually(d.T, func(t require.TestingT) { rows = d.rows(t, "db-rw") })
	story.Eventually(d.T, func(t require.TestingT) {
		require.Equal(t, []string{"t"}, d.query(t, "db-ro", "SELECT pg_is_in_recovery()"))
		copied := d.rows(t, "db-ro")
		for id := range rows {
			require.True(t, copied[id], "the replica lacks row %s", id)
		}
		// Read last, as the writer goes on.
		latest := d.rows(t, "db-rw")
		for id := range copied {
			require.True(t, latest[id], "the replica has row %s, which the primary lacks", id)
		}
	})
	return rows
}
