package check

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func mounted(claim string) corev1.Volume {
	return corev1.Volume{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}}
}

// databaseOnTwoClaims has the pod db, which writes to data and wal, and the claim cache, which it does not mount.
func databaseOnTwoClaims() instantFacts {
	facts := instantFacts{pods: []corev1.Pod{{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db", Labels: map[string]string{"app": "db"}},
		Spec:       corev1.PodSpec{Volumes: []corev1.Volume{mounted("wal"), mounted("data"), {Name: "scratch"}}},
	}}}
	for _, name := range []string{"data", "wal", "cache"} {
		facts.claims = append(facts.claims, &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}, Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound},
		})
	}
	return facts
}

func TestAPodWithSeveralClaimsNeedsAGroupOrAHook(t *testing.T) {
	const (
		group    = "velero.io/volume-group"
		excluded = "velero.io/exclude-from-backup"
		preHook  = "pre.hook.backup.velero.io/command"
	)
	type edit = func(*instantFacts)
	type hookSpec = velerov1.BackupResourceHookSpec
	labelled := func(key string, values ...string) edit {
		return func(f *instantFacts) {
			for i, value := range values {
				f.claims[i].Labels = map[string]string{key: value}
			}
		}
	}
	annotated := func(key, command string) edit {
		return func(f *instantFacts) { f.pods[0].Annotations = map[string]string{key: command} }
	}
	commands := []velerov1.BackupResourceHook{{Exec: &velerov1.ExecHook{Command: []string{"sync"}}}}
	hook := func(spec hookSpec) edit {
		if spec.PostHooks == nil {
			spec.PreHooks = commands
		}
		return func(f *instantFacts) { f.backup.Hooks.Resources = append(f.backup.Hooks.Resources, spec) }
	}
	app := func(name string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
	}
	ownKey := func(f *instantFacts) { f.backup.VolumeGroupSnapshotLabelKey = "example.com/set" }
	alsoCache := func(f *instantFacts) { f.pods[0].Spec.Volumes = append(f.pods[0].Spec.Volumes, mounted("cache")) }
	launcher := func(f *instantFacts) {
		f.pods = append(f.pods, corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "launcher", Annotations: map[string]string{preHook: "freeze"}}})
	}
	owned := func(f *instantFacts) {
		f.pods[0].OwnerReferences = []metav1.OwnerReference{{Kind: "Pod", UID: "launcher"}}
	}

	const noted = "pod shop/db has neither a volume group nor a pre-backup hook, so its PVCs data, wal are"
	for name, test := range map[string]struct {
		edits []edit
		want  string
	}{
		"neither":                         {nil, noted},
		"one group":                       {[]edit{labelled(group, "db", "db")}, ""},
		"two groups":                      {[]edit{labelled(group, "db", "logs")}, noted},
		"one claim in a group":            {[]edit{labelled(group, "db")}, noted},
		"a third claim outside the group": {[]edit{labelled(group, "db", "db"), alsoCache}, "PVCs cache, data, wal are"},
		"an empty value is no group":      {[]edit{labelled(group, "", "")}, "the label velero.io/volume-group,"},
		"the backup's key":                {[]edit{ownKey, labelled("example.com/set", "db", "db")}, ""},
		"not the backup's key":            {[]edit{ownKey, labelled(group, "db", "db")}, "the label example.com/set,"},

		"an annotation":           {[]edit{annotated(preHook, "sync")}, ""},
		"the older annotation":    {[]edit{annotated("hook.backup.velero.io/command", "sync")}, ""},
		"an empty command":        {[]edit{annotated(preHook, "")}, noted},
		"only a post annotation":  {[]edit{annotated("post.hook.backup.velero.io/command", "sync")}, noted},
		"an excluded pod's hook":  {[]edit{annotated(preHook, "sync"), func(f *instantFacts) { f.pods[0].Labels[excluded] = "true" }}, noted},
		"the hook of its owner":   {[]edit{launcher, owned}, ""},
		"the hook of another pod": {[]edit{launcher}, noted},

		"a hook for all":               {[]edit{hook(hookSpec{})}, ""},
		"a hook that selects it":       {[]edit{hook(hookSpec{LabelSelector: app("web")}), hook(hookSpec{LabelSelector: app("db"), IncludedNamespaces: []string{"sh*"}})}, ""},
		"a hook for other labels":      {[]edit{hook(hookSpec{LabelSelector: app("web")})}, noted},
		"a selector that is invalid":   {[]edit{hook(hookSpec{LabelSelector: app("no value")})}, noted},
		"a hook for another namespace": {[]edit{hook(hookSpec{IncludedNamespaces: []string{"bank"}})}, noted},
		"a hook for the kind Pod":      {[]edit{hook(hookSpec{IncludedResources: []string{"Pod"}})}, ""},
		"a hook for StatefulSets":      {[]edit{hook(hookSpec{IncludedResources: []string{"statefulsets"}})}, noted},
		"a hook that excludes pods":    {[]edit{hook(hookSpec{ExcludedResources: []string{"po"}})}, noted},
		"only a post hook":             {[]edit{hook(hookSpec{PostHooks: commands})}, noted},

		"one claim twice":     {[]edit{func(f *instantFacts) { f.pods[0].Spec.Volumes[0] = mounted("data") }}, ""},
		"a read-only claim":   {[]edit{func(f *instantFacts) { f.pods[0].Spec.Volumes[0].PersistentVolumeClaim.ReadOnly = true }}, ""},
		"an excluded claim":   {[]edit{labelled(excluded, "true")}, ""},
		"an unbound claim":    {[]edit{func(f *instantFacts) { f.claims[0].Status.Phase = corev1.ClaimPending }}, ""},
		"a missing claim":     {[]edit{func(f *instantFacts) { f.claims = f.claims[1:] }}, ""},
		"a pod that finished": {[]edit{func(f *instantFacts) { f.pods[0].Status.Phase = corev1.PodSucceeded }}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			facts := databaseOnTwoClaims()
			for _, edit := range test.edits {
				edit(&facts)
			}
			notes := judgeInstants(facts)
			if test.want == "" {
				require.Empty(t, notes)
				return
			}
			require.Len(t, notes, 1)
			require.Contains(t, notes[0], test.want)
		})
	}
}

func TestManyPodsWithoutAGroupAreCounted(t *testing.T) {
	facts := databaseOnTwoClaims()
	for i := range 19 {
		replica := facts.pods[0]
		replica.Name = fmt.Sprint("db-", i)
		facts.pods = append(facts.pods, replica)
	}
	notes := judgeInstants(facts)
	require.Len(t, notes, 6)
	require.Contains(t, notes[5], "15 more pods in namespace shop ")
}
