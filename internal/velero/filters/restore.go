package filters

import (
	"context"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ForRestore returns a Restore's filter.
func ForRestore(ctx context.Context, c client.Reader, served discovery.AggregatedDiscoveryInterface, restore *velerov1.Restore) (*Filter, error) {
	spec, r := restore.Spec, newResolver(served)
	resources, err := r.resolve(spec.IncludedResources, spec.ExcludedResources)
	if err != nil {
		return nil, err
	}
	filter := &Filter{
		Snapshots: resources.ShouldInclude(snapshotsResource), Claims: resources.ShouldInclude(claimsResource),
		DataVolumes: resources.ShouldInclude(dataVolumesResource), Pods: resources.ShouldInclude(podsResource),
		ConfigMaps: resources.ShouldInclude("configmaps"),
		resources:  resources,
		namespaces: globs(spec.IncludedNamespaces, spec.ExcludedNamespaces),
	}
	if filter.general, err = newRule(spec.LabelSelector, spec.OrLabelSelectors); err != nil {
		return nil, err
	}
	policy, err := readPolicy(ctx, c, restore.Namespace, spec.ResourcePolicy)
	if err != nil {
		return nil, err
	}
	filter.policies, err = policy.rules(r)
	return filter, err
}

// IncludesResource reports whether a resource passes a Restore's lists of resources.
func (f *Filter) IncludesResource(resource schema.GroupResource) bool {
	return f.resources == nil || f.resources.ShouldInclude(resource.String())
}
