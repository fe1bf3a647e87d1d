//go:build node

package nodetests

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/e2e/node"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

// drillReport is what the tests read of a drill's JSON.
type drillReport struct {
	Result, Reason, Backup string
	Claims, Snapshots      int
	BytesRead              bool
	Checks                 []drillCheck
}

type drillCheck struct {
	Claim, Pod, Image, Result string
	Paths, Output             []string
}

// runCronJob runs the shipped drill now, with more arguments. Other tests' namespaces are none of its business.
func runCronJob(shop *story.Space, args ...string) (job *batchv1.Job, report drillReport) {
	shop.T.Helper()
	job = &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: "velero", Name: story.Unique("drill")}}
	job.Spec = story.Get[batchv1.CronJob](shop.Cluster, "velero", "holdfast-drill").Spec.JobTemplate.Spec
	container := &job.Spec.Template.Spec.Containers[0]
	container.Args = slices.Concat(container.Args, args, []string{"--selector", corev1.LabelMetadataName + "=" + shop.Name})
	shop.Create(job)
	job = story.Await(shop.Cluster, "velero", job.Name, func(job *batchv1.Job) bool { return job.Status.Succeeded+job.Status.Failed > 0 })

	log := shop.Must("kubectl", "logs", "--namespace=velero", "job/"+job.Name)
	shop.T.Log(log)
	// Progress and the last word go to standard error, which the log has too.
	log = regexp.MustCompile(`(?m)^( *[\d.]+s  |holdfast: ).*$`).ReplaceAllString(log, "")
	var summary struct{ Drills []drillReport }
	require.NoError(shop.T, json.Unmarshal([]byte(log), &summary))
	require.Len(shop.T, summary.Drills, 1)
	return job, summary.Drills[0]
}

// startsDatabase also requires that the check has neither the pod's token nor its Secret.
const startsDatabase = `set -e
test "$(id -u):$HOLDFAST_POD" = 4242:db-0
test ! -e /var/run/secrets/kubernetes.io
test -z "$PASSWORD"
echo 'SELECT count(*) FROM orders' | postgres --single -c exit_on_error=on postgres | grep 'count = "1000"'`

// fussyPostgres is found only by who has its user, its paths and its subPaths. The image's own user cannot read its files.
const fussyPostgres = `
apiVersion: v1
kind: Secret
metadata: {name: db, namespace: %[1]s}
stringData: {password: sesame}
---
apiVersion: v1
kind: Pod
metadata: {name: db-0, namespace: %[1]s}
spec:
  securityContext: {runAsUser: 4242, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: db
      image: %[2]s
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      env:
        - {name: PGDATA, value: /var/lib/db/pg}
        - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: PASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}
      command:
        - sh
        - -ec
        - |
          initdb --waldir=/wal/pg --auth=trust --no-locale --no-sync
          echo 'CREATE TABLE orders AS SELECT generate_series(1, 1000)' | postgres --single postgres
          exec postgres -c listen_addresses= -c unix_socket_directories=/tmp -c autovacuum=off
      readinessProbe: {exec: {command: [pg_isready]}, periodSeconds: 1}
      volumeMounts:
        - {name: data, mountPath: /var/lib/db, subPathExpr: $(POD)}
        - {name: wal, mountPath: /wal, subPath: log}
        - {name: users, mountPath: /etc/passwd, subPath: passwd}
  volumes:
    - {name: data, persistentVolumeClaim: {claimName: data}}
    - {name: wal, persistentVolumeClaim: {claimName: wal}}
    - {name: users, configMap: {name: users}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: users, namespace: %[1]s}
data: {passwd: "postgres:x:4242:4242::/tmp:/bin/sh\n"}
`

func TestTheCronJobsDrillStartsADatabaseWithItsOwnRights(t *testing.T) {
	t.Parallel()
	shop := story.Namespace(t)
	shop.Must("kubectl", "label", "namespace", shop.Name, "pod-security.kubernetes.io/enforce=restricted")
	shop.NewClaim("data")
	wal := shop.NewClaim("wal")
	shop.NewClaim("uploads").Write("monday")
	shop.Snapshot("nightly", "uploads")
	shop.Apply(fussyPostgres, shop.Name, node.PostgresImage)
	shop.Follow("A nightly drill", node.HoldfastImage)

	job, report := runCronJob(shop)
	require.EqualValues(t, 1, job.Status.Failed)
	require.Equal(t, "NoBackup", report.Reason)

	awaitReady(shop.Cluster, shop.Name, "db-0")
	good := shop.Backup()
	verify := []string{"--verify-pod=db-*", "--verify-command", strings.ReplaceAll(startsDatabase, "$", "$$")}
	job, report = runCronJob(shop, verify...)
	require.EqualValues(t, 1, job.Status.Succeeded)
	require.Equal(t, drillReport{Result: "passed", Backup: good.Name, Claims: 3, Snapshots: 1, Checks: []drillCheck{
		{Claim: "data", Pod: "db-0", Image: node.PostgresImage, Result: "passed", Paths: []string{"/var/lib/db"}},
		{Claim: "uploads"},
		{Claim: "wal", Pod: "db-0", Image: node.PostgresImage, Result: "passed", Paths: []string{"/wal"}},
	}}, report)

	// Every claim of the next backup binds and has files, and the database cannot start from them.
	segments, err := filepath.Glob(filepath.Join(filepath.Dir(wal.File()), "log/pg/0*"))
	require.NoError(t, err)
	require.NotEmpty(t, segments)
	for _, segment := range segments {
		require.NoError(t, os.Remove(segment))
	}
	broken := shop.Backup()
	job, report = runCronJob(shop, verify...)
	require.EqualValues(t, 1, job.Status.Failed)
	require.Equal(t, []string{"CheckFailed", broken.Name}, []string{report.Reason, report.Backup})
	require.Contains(t, strings.Join(report.Checks[0].Output, "\n"), "could not locate a valid checkpoint record")
	require.Equal(t, "monday", shop.Claim("uploads").Read())
}

func TestAVerifyCommandReadsTheRestoredBytes(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]struct {
		bytes, says string
		code        int
	}{
		"it passes": {"monday", `"bytesRead": true`, 0},
		"it fails":  {"tuesday", "found monday", 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			shop := story.SharedVelero(t).NewNamespace()
			shop.NewClaim("orders").Write("monday")
			command := `found=$(cat /data/data); echo "found $found"; test "$found" = ` + want.bytes

			output := shop.Try("", "holdfast", "drill", shop.Name, "--verify-image", node.BusyboxImage, "--verify-command", command, "--output=json")
			require.Equal(t, want.code, output.Code, output.Stdout+output.Stderr)
			require.Contains(t, output.Stdout, want.says)
			var report struct{ Backup string }
			require.NoError(t, json.Unmarshal([]byte(output.Stdout), &report))
			require.NotEmpty(t, report.Backup)
			// The scratch namespace has the name of the drill's backup.
			require.NotContains(t, shop.Must("kubectl", "get", "namespaces,pv,vsc", "-o", "jsonpath={..name} {..namespace}"), report.Backup)
			require.Empty(t, shop.Stored())
		})
	}
}
