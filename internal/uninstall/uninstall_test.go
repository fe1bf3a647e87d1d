package uninstall

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/holdfast-dev/holdfast/internal/controller/lease"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/keys"
)

func uninstallerOf(funcs interceptor.Funcs, objects ...client.Object) Uninstaller {
	verbs := metav1.Verbs{"list", "patch"}
	return Uninstaller{
		Client: fake.NewClientBuilder().WithScheme(kube.NewScheme()).WithObjects(objects...).WithInterceptorFuncs(funcs).Build(),
		API: &kube.API{Resources: []metav1.APIResource{
			{Version: "v1", Kind: "Namespace", Verbs: verbs}, {Group: coordinationv1.GroupName, Version: "v1", Kind: "Lease", Verbs: verbs},
		}},
		VeleroNamespace: "velero",
	}
}

func protected(name string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, UID: "1", Annotations: map[string]string{keys.Trash: "7d", "team": "a"}}}
}

func annotationsOf(t *testing.T, u Uninstaller, name string) map[string]string {
	namespace, err := kube.Find[corev1.Namespace](t.Context(), u.Client, "", name)
	require.NoError(t, err)
	return namespace.Annotations
}

func TestAnObjectThatChangedIsUnmarkedOnlyIfItsVerdictHasNot(t *testing.T) {
	u := uninstallerOf(interceptor.Funcs{}, protected("edited"), protected("gone"), protected("recovering"))
	plan, err := u.Plan(t.Context())
	require.NoError(t, err)
	for name, key := range map[string]string{"edited": "owner", "recovering": keys.Recovering} {
		edited := protected(name)
		kube.Annotate(edited, key, "b")
		require.NoError(t, u.Client.Patch(t.Context(), edited, client.MergeFrom(protected(name))))
	}
	require.NoError(t, u.Client.Delete(t.Context(), protected("gone")))

	require.NoError(t, u.CarryOut(t.Context(), plan))

	require.Equal(t, []bool{true, true, false}, []bool{plan[0].Done, plan[1].Done, plan[2].Done})
	require.Equal(t, map[string]string{"team": "a", "owner": "b"}, annotationsOf(t, u, "edited"))
	require.Contains(t, plan[2].Error, "has changed since the plan")
	require.Contains(t, annotationsOf(t, u, "recovering"), keys.Trash)
}

func TestOnlyALeaseThatIsRenewedBlocks(t *testing.T) {
	for name, test := range map[string]struct {
		holder string
		renews bool
		wait   time.Duration
		action Action
	}{
		"renewed":   {"pod", true, time.Hour, Block},
		"abandoned": {"pod", false, 0, Delete},
		"given up":  {"", true, time.Hour, Delete},
	} {
		t.Run(name, func(t *testing.T) {
			held := &coordinationv1.Lease{
				ObjectMeta: metav1.ObjectMeta{Namespace: "velero", Name: lease.Name("job"), UID: "1"}, Spec: coordinationv1.LeaseSpec{HolderIdentity: &test.holder},
			}
			u := uninstallerOf(interceptor.Funcs{Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
				if test.renews && key.Name == held.Name {
					require.NoError(t, c.Update(ctx, held))
				}
				return c.Get(ctx, key, object)
			}}, held, protected("shop"))
			u.LeaseWait = test.wait

			plan, err := u.Plan(t.Context())
			require.NoError(t, err)
			require.Equal(t, test.action, plan[0].Action)
			err = u.CarryOut(t.Context(), plan)
			_, stillProtected := annotationsOf(t, u, "shop")[keys.Trash]
			require.Equal(t, test.action == Block, errors.Is(err, ErrBlocked))
			require.Equal(t, test.action == Block, stillProtected)
		})
	}
}

func TestAKindThatCannotBeListedIsNotTakenToBeClean(t *testing.T) {
	u := uninstallerOf(interceptor.Funcs{List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error {
		return apierrors.NewForbidden(corev1.Resource("namespaces"), "", errors.New("no"))
	}})
	_, err := u.Plan(t.Context())
	require.True(t, apierrors.IsForbidden(err))
}
