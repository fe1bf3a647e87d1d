package check

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/finalizers"
)

// scanFinalizers reports on a namespace's objects and on the Namespace itself. A scan lists every kind, so all namespaces share one.
func (c *Checker) scanFinalizers(ctx context.Context, namespace string) (finalizers.Report, error) {
	if c.allFinalizers == nil {
		return c.Scanner.All(ctx, namespace)
	}
	byNamespace, err := c.allFinalizers()
	if apierrors.IsForbidden(err) {
		// The account may still have its rights in each namespace.
		c.allFinalizers = nil
		return c.Scanner.All(ctx, namespace)
	}
	return finalizers.Report{Items: byNamespace[namespace].Items, Silent: byNamespace[""].Silent}, err
}

// scanAllFinalizers has the APIs that do not answer under "".
func (c *Checker) scanAllFinalizers(ctx context.Context) (map[string]finalizers.Report, error) {
	// The cluster's own kinds hold up no namespace's deletion, and a scan passes over a kind that cannot be listed.
	api, scanner := *c.Scanner.API, c.Scanner
	api.Resources, scanner.API = slices.Clone(api.Resources), &api
	for i, resource := range api.Resources {
		if !resource.Namespaced && (resource.Group != "" || resource.Kind != kube.NamespaceKind.Kind) {
			api.Resources[i].Verbs = nil
		}
	}
	scanned, err := scanner.All(ctx, "")
	byNamespace := map[string]finalizers.Report{"": {Silent: scanned.Silent}}
	for _, finding := range scanned.Items {
		namespace := finding.Namespace
		if namespace == "" {
			// A Namespace's dependents may be of the kinds that were passed over.
			if finding.Finalizer == metav1.FinalizerDeleteDependents || finding.Finalizer == metav1.FinalizerOrphanDependents {
				continue
			}
			namespace = finding.Name
		}
		byNamespace[namespace] = finalizers.Report{Items: append(byNamespace[namespace].Items, finding)}
	}
	return byNamespace, err
}
