package filters

import (
	"slices"
	"strings"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
)

// preHookAnnotations declare a pod's own pre-backup hook. The one without a phase is the older form.
var preHookAnnotations = []string{"pre.hook.backup.velero.io/command", "hook.backup.velero.io/command"}

// podSpellings are the names that Velero's discovery resolves to pods.
var podSpellings = []string{podsResource, "pod", "po"}

// RunsPreHook reports whether a backup that reaches a pod runs a command in it before it takes the pod's claims.
func RunsPreHook(backup velerov1.BackupSpec, pod *corev1.Pod) bool {
	if LabelledOut(pod) {
		return false
	}
	if slices.ContainsFunc(preHookAnnotations, func(key string) bool { return pod.Annotations[key] != "" }) {
		return true
	}
	return slices.ContainsFunc(backup.Hooks.Resources, func(hook velerov1.BackupResourceHookSpec) bool {
		selector, err := newRule(hook.LabelSelector, nil)
		return len(hook.PreHooks) > 0 && HookIncludes(hook, pod.Namespace) && hookIncludesPods(hook) && err == nil && selector.matches(pod.Labels)
	})
}

func hookIncludesPods(hook velerov1.BackupResourceHookSpec) bool {
	resolve := func(typed []string) []string {
		resolved := slices.Clone(typed)
		for i, name := range typed {
			if slices.Contains(podSpellings, strings.ToLower(name)) {
				resolved[i] = podsResource
			}
		}
		return resolved
	}
	return globs(resolve(hook.IncludedResources), resolve(hook.ExcludedResources)).ShouldInclude(podsResource)
}
