package protection

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/trash"
)

// MaxAge returns how old a namespace's newest backup may be, which is fallback unless it says. Zero means any age.
func MaxAge(namespace metav1.Object, fallback time.Duration) (time.Duration, error) {
	text, given := namespace.GetAnnotations()[keys.MaxAge]
	if !given {
		return fallback, nil
	}
	maxAge, err := trash.ParseWindow(text)
	if err != nil {
		return fallback, fmt.Errorf("%s on namespace %s: %w", keys.MaxAge, namespace.GetName(), err)
	}
	return maxAge, nil
}

// scratchPrefixes start the names of the namespaces in which a drill, a probe or a recovery works.
// The name decides, as it is all that is left of one that has gone.
var scratchPrefixes = []string{"holdfast-drill-", "holdfast-probe-", "holdfast-staging-"}

// IsScratchNamespace reports whether Holdfast made a namespace for its own work.
func IsScratchNamespace(name string) bool {
	return slices.ContainsFunc(scratchPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// IsSystemNamespace reports whether a namespace comes with the cluster or with Velero. Without claims, nobody expects a backup of it.
func IsSystemNamespace(name, veleroNamespace string) bool {
	return slices.Contains([]string{metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease, veleroNamespace}, name)
}
