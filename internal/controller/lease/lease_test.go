package lease

import (
	"testing"

	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/holdfast-dev/holdfast/internal/kube"
)

var account = authenticationv1.UserInfo{Username: "system:serviceaccount:velero:holdfast", UID: "1"}

func TestOnlyAnAccountOfTheLeasesNamespaceBecomesItsOwner(t *testing.T) {
	for name, test := range map[string]struct {
		user      authenticationv1.UserInfo
		namespace string
		owns      bool
	}{
		"the pod's namespace":     {account, "", true},
		"the same one, by name":   {account, "velero", true},
		"another namespace":       {account, "kube-system", false},
		"a person":                {authenticationv1.UserInfo{Username: "velero:holdfast", UID: "1"}, "velero", false},
		"an impersonated account": {authenticationv1.UserInfo{Username: account.Username}, "velero", false},
	} {
		t.Run(name, func(t *testing.T) {
			c := fake.NewClientBuilder().WithScheme(kube.NewScheme()).Build()
			require.NoError(t, tie(t.Context(), c, test.user, test.namespace, "turns"))
			var leases coordinationv1.LeaseList
			require.NoError(t, c.List(t.Context(), &leases))
			if !test.owns {
				require.Empty(t, leases.Items)
				return
			}
			require.Equal(t, "velero/turns", kube.Name(&leases.Items[0]))
			require.Equal(t, []metav1.OwnerReference{{APIVersion: "v1", Kind: "ServiceAccount", Name: "holdfast", UID: "1"}}, leases.Items[0].OwnerReferences)
		})
	}
}

func TestALeaseInUseKeepsItsHolderAndItsOtherOwners(t *testing.T) {
	held := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: "velero", Name: "turns", OwnerReferences: []metav1.OwnerReference{{Name: "other", UID: "2"}}},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("older")},
	}
	c := fake.NewClientBuilder().WithScheme(kube.NewScheme()).WithObjects(held).Build()
	for range 2 {
		require.NoError(t, tie(t.Context(), c, account, "", "turns"))
	}
	after, err := kube.Find[coordinationv1.Lease](t.Context(), c, "velero", "turns")
	require.NoError(t, err)
	require.Equal(t, held.Spec, after.Spec)
	require.Len(t, after.OwnerReferences, 2)
}

func TestOnlyTheControllersLeasesHaveItsNames(t *testing.T) {
	require.True(t, IsName(Name("kube-volume-cleaner", "", "true")))
	for _, name := range []string{"holdfast", "holdfast-drill-abc", "my-" + Name("a"), Name("a") + "0"} {
		require.False(t, IsName(name), name)
	}
}
