// Package filters applies a Backup's or a Restore's filters to what Velero never shows a plugin:
// VolumeSnapshots, and claims that dropped out of a backup.
package filters

import (
	"fmt"
	"io"
	"slices"

	"github.com/sirupsen/logrus"
	"github.com/vmware-tanzu/velero/pkg/discovery"
	"github.com/vmware-tanzu/velero/pkg/util/collections"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clientdiscovery "k8s.io/client-go/discovery"

	"github.com/holdfast-dev/holdfast/internal/kube"
)

const (
	snapshotsResource   = "volumesnapshots.snapshot.storage.k8s.io"
	contentsResource    = "volumesnapshotcontents.snapshot.storage.k8s.io"
	dataVolumesResource = "datavolumes.cdi.kubevirt.io"
	claimsResource      = "persistentvolumeclaims"
	podsResource        = "pods"
	volumesResource     = "persistentvolumes"
)

// Filter is what one Backup or Restore includes.
type Filter struct {
	// These say whether that kind passes the resource filters.
	Snapshots, Claims, DataVolumes, Pods bool
	// ClaimsExcluded says that claims are excluded by name, rather than just not included.
	ClaimsExcluded bool
	// ConfigMaps is set for a Restore, and volumes for a Backup.
	ConfigMaps, volumes bool

	// resources is set for a Restore.
	resources  *collections.IncludesExcludes
	namespaces *collections.IncludesExcludes
	general    rule
	// policies replace the general rule, by resource.
	policies map[string][]namespaceRule
}

// rule selects objects by labels and names.
type rule struct {
	// selectors are alternatives. None selects everything.
	selectors []labels.Selector
	names     *collections.IncludesExcludes
}

// IncludesNamespace reports whether a namespace, by its name at backup time, is included.
func (f *Filter) IncludesNamespace(name string) bool { return f.namespaces.ShouldInclude(name) }

// IncludesSnapshot reports whether a VolumeSnapshot is included.
func (f *Filter) IncludesSnapshot(namespace, name string, set labels.Set) bool {
	return f.Snapshots && f.selects(snapshotsResource, namespace, name, set)
}

// IncludesClaim reports whether a claim is included by itself. An included pod brings others in too.
func (f *Filter) IncludesClaim(namespace, name string, set labels.Set) bool {
	return f.Claims && f.selects(claimsResource, namespace, name, set)
}

// IncludesPod reports whether a pod is included.
func (f *Filter) IncludesPod(namespace, name string, set labels.Set) bool {
	return f.Pods && f.selects(podsResource, namespace, name, set)
}

func (f *Filter) selects(resource, namespace, name string, set labels.Set) bool {
	chosen := f.ruleFor(resource, namespace)
	if !f.IncludesNamespace(namespace) || chosen == nil || chosen.names != nil && !chosen.names.ShouldInclude(name) {
		return false
	}
	return chosen.matches(set)
}

// IncludesVolume reports whether a Backup includes a PersistentVolume by itself. An included claim brings its own in too.
func (f *Filter) IncludesVolume(set labels.Set) bool { return f.volumes && f.general.matches(set) }

func (r rule) matches(set labels.Set) bool {
	return len(r.selectors) == 0 || slices.ContainsFunc(r.selectors, func(s labels.Selector) bool { return s.Matches(set) })
}

func newRule(one *metav1.LabelSelector, alternatives []*metav1.LabelSelector) (rule, error) {
	var made rule
	for _, selector := range append([]*metav1.LabelSelector{one}, alternatives...) {
		if selector == nil {
			continue
		}
		parsed, err := metav1.LabelSelectorAsSelector(selector)
		if err != nil {
			return made, fmt.Errorf("reading a label selector: %w", err)
		}
		made.selectors = append(made.selectors, parsed)
	}
	return made, nil
}

func globs(included, excluded []string) *collections.IncludesExcludes {
	return collections.NewIncludesExcludes().Includes(included...).Excludes(excluded...)
}

// resolver reads lists of resources as Velero does, with short names and globs.
type resolver func() (discovery.Helper, error)

func newResolver(client clientdiscovery.AggregatedDiscoveryInterface) resolver {
	return kube.Once(func() (discovery.Helper, error) {
		// Velero has already warned of API groups that do not answer.
		silent := logrus.New()
		silent.SetOutput(io.Discard)
		return discovery.NewHelper(client, silent)
	})
}

func (r resolver) resolve(included, excluded []string) (*collections.IncludesExcludes, error) {
	if len(included)+len(excluded) == 0 {
		return globs(nil, nil), nil
	}
	if slices.Contains(excluded, "*") {
		return globs(nil, []string{"*"}), nil
	}
	helper, err := r()
	if err != nil {
		return nil, fmt.Errorf("resolving the resource filters: %w", err)
	}
	return collections.GetResourceIncludesExcludes(helper, included, excluded), nil
}
