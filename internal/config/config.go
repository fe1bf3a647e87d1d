// Package config reads the plugin's optional ConfigMap.
package config

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/owners"
	"github.com/holdfast-dev/holdfast/pkg/finalizers"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/overrides"
	"github.com/holdfast-dev/holdfast/pkg/retention"
)

const (
	// Name is the ConfigMap's name in Velero's namespace. It may also have any name, and Velero's labels for a plugin's configuration.
	Name        = "holdfast"
	veleroLabel = "velero.io/plugin-config"
	// HookErrorTimeoutKey sets Config.HookErrorTimeout.
	HookErrorTimeoutKey     = "hook-error-timeout"
	defaultHookErrorTimeout = time.Minute
)

var knownKeys = []string{"strip", "keep", "owners", "disabled-resources", "concurrency", HookErrorTimeoutKey, owners.SwitchKey, owners.AlsoKey, owners.ExceptKey}

// The bounds on the API calls, and on the cuts, that the plugin has under way at once.
const (
	defaultConcurrency = 16
	maxConcurrency     = 256
)

// Config is the ConfigMap's content.
type Config struct {
	Finalizers  finalizers.Rules
	Disabled    overrides.Disabled
	Owners      owners.Rules
	Concurrency int
	// HookErrorTimeout is how long a pod stays between its backup hooks while storage refuses a snapshot.
	HookErrorTimeout time.Duration
}

// Load reads the configuration. With an error, it still returns one that is safe to use.
func Load(ctx context.Context, c client.Reader, veleroNamespace string) (Config, error) {
	found, err := find(ctx, c, veleroNamespace)
	if err != nil {
		return Config{Finalizers: finalizers.KeepAll(), Owners: owners.Rules{Unreadable: true}, Concurrency: defaultConcurrency, HookErrorTimeout: defaultHookErrorTimeout},
			fmt.Errorf("reading Holdfast's ConfigMap in namespace %s: %w", veleroNamespace, err)
	}
	if found == nil {
		return Parse(nil)
	}
	parsed, err := Parse(found.Data)
	if err != nil {
		err = fmt.Errorf("ConfigMap %s: %w", kube.Name(found), err)
	}
	return parsed, err
}

func find(ctx context.Context, c client.Reader, namespace string) (*corev1.ConfigMap, error) {
	found, err := kube.Find[corev1.ConfigMap](ctx, c, namespace, Name)
	if err != nil {
		return nil, err
	}
	var labelled corev1.ConfigMapList
	if err := c.List(ctx, &labelled, client.InNamespace(namespace), client.HasLabels{veleroLabel}); err != nil {
		return nil, err
	}
	for i, candidate := range labelled.Items {
		ours := slices.ContainsFunc(slices.Collect(maps.Keys(candidate.Labels)), func(key string) bool { return strings.HasPrefix(key, keys.Prefix) })
		if !ours || candidate.Name == Name {
			continue
		}
		if found != nil {
			return nil, fmt.Errorf("%s and %s are both for Holdfast. Delete one", found.Name, candidate.Name)
		}
		found = &labelled.Items[i]
	}
	return found, nil
}

// Parse reads a ConfigMap's data. After any error no finalizer is stale and nothing is relinked,
// as a mistyped key may have been keep or relink-except.
func Parse(data map[string]string) (Config, error) {
	values := map[string]string{}
	var errs []error
	for _, typed := range slices.Sorted(maps.Keys(data)) {
		key := strings.TrimSuffix(strings.ToLower(typed), ".yaml")
		if _, twice := values[key]; twice || !slices.Contains(knownKeys, key) {
			errs = append(errs, fmt.Errorf("key %q is unknown or repeated: the keys are %s", typed, strings.Join(knownKeys, ", ")))
		}
		values[key] = data[typed]
	}
	rules, rulesErr := finalizers.ParseRules(values["strip"], values["keep"], values["owners"])
	disabled, disabledErr := overrides.ParseDisabled(values["disabled-resources"])
	if disabledErr != nil {
		disabledErr = fmt.Errorf("disabled-resources: %w", disabledErr)
	}
	concurrency, concurrencyErr := parseConcurrency(values["concurrency"])
	hookErrorTimeout, timeoutErr := parseHookErrorTimeout(values[HookErrorTimeoutKey])
	relink, relinkErr := owners.ParseRules(values[owners.SwitchKey], values[owners.AlsoKey], values[owners.ExceptKey])
	err := errors.Join(append(errs, rulesErr, disabledErr, concurrencyErr, timeoutErr, relinkErr)...)
	if err != nil {
		rules, relink.Unreadable = finalizers.KeepAll(), true
	}
	return Config{Finalizers: rules, Disabled: disabled, Owners: relink, Concurrency: concurrency, HookErrorTimeout: hookErrorTimeout}, err
}

func parseConcurrency(text string) (int, error) {
	words, err := overrides.SplitList(text)
	if err == nil && len(words) == 0 {
		return defaultConcurrency, nil
	}
	n, err := strconv.Atoi(strings.Join(words, ","))
	if err != nil || n < 1 || n > maxConcurrency {
		return defaultConcurrency, fmt.Errorf("concurrency: %.40q is no number from 1 to %d", text, maxConcurrency)
	}
	return n, nil
}

func parseHookErrorTimeout(text string) (time.Duration, error) {
	if overrides.Clean(text) == "" {
		return defaultHookErrorTimeout, nil
	}
	timeout, err := retention.ParseDuration(text)
	if err != nil {
		return defaultHookErrorTimeout, fmt.Errorf("%s: %w", HookErrorTimeoutKey, err)
	}
	// To a Cutter zero means no limit, where the person asked for the strictest one.
	return max(timeout, time.Nanosecond), nil
}
