package drill

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-dev/holdfast/internal/velero/archive"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	object := new(T)
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), object))
	return object
}

// requireJobOf compares the whole pod, so that a field which is passed on without thought fails the test.
func requireJobOf(t *testing.T, original, want string, restored ...string) []string {
	t.Helper()
	d, _ := testDrill()
	d.VerifyPod, d.VerifyCommand = "*", "check $PGDATA"
	checks := d.checksOfPods([]*corev1.Pod{parse[corev1.Pod](t, original)}, restored)
	require.Len(t, checks, 1)
	wanted, err := yaml.Marshal(parse[corev1.PodSpec](t, want+`
restartPolicy: Never
automountServiceAccountToken: false
enableServiceLinks: false
terminationGracePeriodSeconds: 1`))
	require.NoError(t, err)
	got, err := yaml.Marshal(d.job(checks[0], "verify-1").Spec.Template.Spec)
	require.NoError(t, err)
	require.Equal(t, string(wanted), string(got))
	return d.report.Notes
}

func TestACheckGetsNoPowerAndNoCredentialFromItsPod(t *testing.T) {
	notes := requireJobOf(t, `
metadata: {name: db-0, namespace: shop, labels: {app: db}}
spec:
  serviceAccountName: admin
  automountServiceAccountToken: true
  hostNetwork: true
  hostPID: true
  hostIPC: true
  hostAliases: [{ip: 192.0.2.1, hostnames: [primary]}]
  nodeName: control-plane
  priorityClassName: system-node-critical
  securityContext: {sysctls: [{name: kernel.msgmax, value: "1"}], seLinuxOptions: {type: spc_t}, seccompProfile: {type: Unconfined}}
  initContainers: [{name: fetch, image: fetch}]
  containers:
    - name: db
      image: postgres
      command: [serve]
      args: [--primary]
      ports: [{containerPort: 5432, hostPort: 5432}]
      lifecycle: {postStart: {httpGet: {host: primary, port: 80}}}
      livenessProbe: {tcpSocket: {host: primary, port: 80}}
      resources: {limits: {memory: 1Gi, example.com/network-card: 1}}
      securityContext: {privileged: true, allowPrivilegeEscalation: true, procMount: Unmasked, appArmorProfile: {type: Unconfined}, capabilities: {add: [SYS_ADMIN, ALL, CHOWN]}}
      envFrom: [{secretRef: {name: archive}}]
      env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}]
      volumeMounts:
        - {name: data, mountPath: /data, mountPropagation: Bidirectional}
        - {name: node, mountPath: /host}
        - {name: share, mountPath: /share}
        - {name: inline, mountPath: /inline}
        - {name: tls, mountPath: /tls}
        - {name: token, mountPath: /token}
  volumes:
    - {name: data, persistentVolumeClaim: {claimName: data}}
    - {name: node, hostPath: {path: /}}
    - {name: share, nfs: {server: production, path: /}}
    - {name: inline, csi: {driver: vault}}
    - {name: tls, secret: {secretName: tls}}
    - {name: token, projected: {sources: [{serviceAccountToken: {path: token}}]}}
`, `
securityContext: {}
containers:
  - name: verify
    image: postgres
    command: [sh, -c, check $$PGDATA]
    terminationMessagePolicy: FallbackToLogsOnError
    resources: {limits: {memory: 1Gi}}
    securityContext: {allowPrivilegeEscalation: false, seccompProfile: {type: RuntimeDefault}, capabilities: {add: [CHOWN]}}
    env: [{name: HOLDFAST_NAMESPACE, value: shop}, {name: HOLDFAST_CLAIM, value: data}, {name: HOLDFAST_POD, value: db-0}]
    volumeMounts: [{name: data, mountPath: /data}]
volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]`, "data")
	require.Equal(t, []string{"The check of pod shop/db-0 does not get: the variables of Secret archive, $PASSWORD, /host, /share, /inline, /tls, /token."}, notes)
}

func TestACheckHasItsPodsPathsUserAndConfinement(t *testing.T) {
	const kept = `
runtimeClassName: gvisor
hostUsers: false
nodeSelector: {pool: tenants}
tolerations: [{key: databases, operator: Exists}]
imagePullSecrets: [{name: registry}]
`
	notes := requireJobOf(t, `
metadata: {name: db-0, namespace: shop, labels: {shard: $7}}
status: {containerStatuses: [{name: db, user: {linux: {uid: 70, gid: 71}}}]}
spec:`+strings.ReplaceAll(kept, "\n", "\n  ")+`
  securityContext: {runAsNonRoot: true, fsGroup: 72, supplementalGroups: [73], seccompProfile: {type: Localhost, localhostProfile: strict}}
  containers:
    - {name: exporter, image: exporter, volumeMounts: [{name: audit, mountPath: /data, readOnly: true}]}
    - name: db
      image: postgres
      workingDir: /data
      securityContext: {readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
      envFrom: [{configMapRef: {name: settings}}]
      env:
        - {name: PGDATA, value: /data/pg}
        - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: SHARD, valueFrom: {fieldRef: {fieldPath: "metadata.labels['shard']"}}}
        - {name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
      volumeDevices: [{name: raw, devicePath: /dev/raw}]
      volumeMounts:
        - {name: data, mountPath: /data, subPathExpr: $(POD)}
        - {name: data, mountPath: /old, subPath: old, readOnly: true}
        - {name: cache, mountPath: /cache}
        - {name: settings, mountPath: /etc/db}
  volumes:
    - {name: audit, persistentVolumeClaim: {claimName: audit}}
    - {name: data, persistentVolumeClaim: {claimName: data}}
    - {name: raw, persistentVolumeClaim: {claimName: raw}}
    - {name: cache, persistentVolumeClaim: {claimName: not-restored}}
    - {name: settings, configMap: {name: settings}}
`, kept+`
securityContext: {runAsUser: 70, runAsGroup: 71, runAsNonRoot: true, fsGroup: 72, supplementalGroups: [73]}
containers:
  - name: verify
    image: postgres
    workingDir: /data
    command: [sh, -c, check $$PGDATA]
    terminationMessagePolicy: FallbackToLogsOnError
    securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}, seccompProfile: {type: Localhost, localhostProfile: strict}}
    envFrom: [{configMapRef: {name: settings, optional: true}}]
    env:
      - {name: PGDATA, value: /data/pg}
      - {name: POD, value: db-0}
      - {name: SHARD, value: $$7}
      - {name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
      - {name: HOLDFAST_NAMESPACE, value: shop}
      - {name: HOLDFAST_CLAIM, value: audit data raw}
      - {name: HOLDFAST_POD, value: db-0}
    volumeDevices: [{name: raw, devicePath: /dev/raw}]
    volumeMounts:
      - {name: data, mountPath: /data, subPathExpr: $(POD)}
      - {name: data, mountPath: /old, subPath: old, readOnly: true}
      - {name: cache, mountPath: /cache}
      - {name: settings, mountPath: /etc/db}
      - {name: audit, mountPath: /holdfast/audit/data, readOnly: true}
volumes:
  - {name: data, persistentVolumeClaim: {claimName: data}}
  - {name: cache, emptyDir: {}}
  - {name: settings, configMap: {name: settings, optional: true}}
  - {name: raw, persistentVolumeClaim: {claimName: raw}}
  - {name: audit, persistentVolumeClaim: {claimName: audit}}`, "audit", "data", "raw")
	require.Empty(t, notes)
}

func podWith(name string, phase corev1.PodPhase, claims ...string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{Containers: make([]corev1.Container, 1)}, Status: corev1.PodStatus{Phase: phase}}
	for _, claim := range claims {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim, VolumeSource: source})
		pod.Spec.Containers[0].VolumeMounts = append(pod.Spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: claim, MountPath: "/" + claim})
	}
	return pod
}

func TestWhichPodsGetACheck(t *testing.T) {
	pods := []*corev1.Pod{
		podWith("db-0", corev1.PodRunning, "data", "wal"), podWith("create-db", corev1.PodSucceeded, "data", "wal"), podWith("archiver", corev1.PodRunning, "wal"),
		podWith("web-b", corev1.PodRunning, "uploads"), podWith("web-a", corev1.PodRunning, "uploads"), podWith("web-cache", corev1.PodRunning, "not-restored"),
	}
	for pattern, want := range map[string]string{
		"db-0": "[db-0], 8 at once", "web-*": "[web-a], 8 at once", "*": "[archiver db-0 web-a], 1 at once", "create-db": "[create-db], 8 at once", "db": "[], 8 at once",
	} {
		d, _ := testDrill()
		d.VerifyPod = pattern
		checks := d.checksOfPods(pods, []string{"data", "wal", "uploads"})
		var names []string
		for _, planned := range checks {
			names = append(names, planned.pod)
		}
		require.Equal(t, want, fmt.Sprintf("%v, %d at once", names, checksAtOnce(checks)), pattern)
	}
}

func TestAClaimShowsTheWorstOfItsChecks(t *testing.T) {
	d, _ := testDrill()
	d.VerifyPod, d.backup = "*", backupAt("monday", 0)
	d.report.Checks = []Check{{Claim: "data", Backup: "monday"}, {Claim: "wal", Backup: "monday"}}
	checks := d.checksOfPods([]*corev1.Pod{podWith("archiver", corev1.PodRunning, "wal"), podWith("db-0", corev1.PodRunning, "data", "wal")}, []string{"data", "wal"})
	d.enter(checks[0], Failed, []string{"torn"})
	d.enter(checks[1], Passed, nil)
	require.Equal(t, []Check{
		{Claim: "data", Backup: "monday", Pod: "db-0", Paths: []string{"/data"}, Result: Passed},
		{Claim: "wal", Backup: "monday", Pod: "archiver", Paths: []string{"/wal"}, Result: Failed, Output: []string{"torn"}},
	}, d.report.Checks)
}

func TestTheScratchNamespaceOfAPodsCheckIsClosed(t *testing.T) {
	for level, want := range map[string]string{"": "", "restricted": "restricted", "privileged": "baseline"} {
		d, _ := testDrill()
		d.VerifyPod = "db-0"
		original := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{podSecurityLabel: level, "istio-injection": "enabled"}}}
		d.contents = &archive.Contents{Namespaces: map[string]*corev1.Namespace{"shop": original}}
		require.NoError(t, d.makeScratch(t.Context()))

		namespace, policy := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: scratch}}, &networkingv1.NetworkPolicy{ObjectMeta: d.meta(scratch, "deny-all")}
		require.True(t, exists(t, d, namespace) && exists(t, d, policy))
		require.Equal(t, want, namespace.Labels[podSecurityLabel])
		require.NotContains(t, namespace.Labels, "istio-injection")
		require.Equal(t, *parse[networkingv1.NetworkPolicySpec](t, "{podSelector: {}, policyTypes: [Ingress, Egress]}"), policy.Spec)
	}
}
