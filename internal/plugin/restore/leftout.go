package restore

import (
	"slices"
	"strings"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/keys"
)

// isLeftOut reports whether the Restore lists an item, or the claim of a volume, in keys.LeaveOutClaims or keys.LeaveOutPods.
// A recovery has given such a claim other bytes, and a restored pod brings its claims past Velero's filters.
func isLeftOut(restore *velerov1.Restore, archived *unstructured.Unstructured) bool {
	lists := func(key, name string) bool {
		return name != "" && slices.Contains(strings.Split(restore.Annotations[key], ","), name)
	}
	switch archived.GroupVersionKind().GroupKind() {
	case kube.ClaimKind:
		return lists(keys.LeaveOutClaims, archived.GetName())
	case kube.VolumeKind:
		claim, _, _ := unstructured.NestedString(archived.Object, "spec", "claimRef", "name")
		return lists(keys.LeaveOutClaims, claim)
	case schema.GroupKind{Kind: "Pod"}:
		return lists(keys.LeaveOutPods, archived.GetName())
	}
	return false
}
