package owners

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func TestAClaimTemplateKeepsOnlyOwnersThatAllLive(t *testing.T) {
	parse := func(templates string) *unstructured.Unstructured {
		set := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte("{kind: StatefulSet, spec: {volumeClaimTemplates: "+templates+"}}"), set))
		return set
	}
	lives := func(ref metav1.OwnerReference) bool { return ref.UID == "live" }
	set := parse(`[{metadata: {name: a, ownerReferences: [{uid: old}, {uid: live}]}}, {metadata: {name: b, ownerReferences: [{uid: live}]}}, {metadata: {name: c}}, odd]`)
	require.Equal(t, []metav1.OwnerReference{{UID: "old"}, {UID: "live"}}, DropFromClaimTemplates(set, lives))
	require.Equal(t, parse(`[{metadata: {name: a}}, {metadata: {name: b, ownerReferences: [{uid: live}]}}, {metadata: {name: c}}, odd]`), set)
	require.Empty(t, DropFromClaimTemplates(parse("null"), lives))
}
