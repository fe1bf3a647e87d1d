package cli

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/uninstall"
	"github.com/holdfast-dev/holdfast/pkg/keys"
)

func TestUninstallSucceedsOnlyIfNothingIsLeft(t *testing.T) {
	ignoreWrites := func(context.Context, client.WithWatch, client.Object, client.Patch, ...client.PatchOption) error {
		return nil
	}
	for name, test := range map[string]struct {
		agreed      consent
		funcs       interceptor.Funcs
		silent      map[string]string
		recovering  int
		says, fails string
		marked      bool
	}{
		"with consent":     {agreed: consent{yes: true}, says: "removed holdfast.dev/trash"},
		"a dry run":        {agreed: consent{yes: true, dryRun: true}, says: "remove holdfast.dev/trash", marked: true},
		"no answer":        {fails: "nothing was changed", marked: true},
		"a mark is back":   {agreed: consent{yes: true}, funcs: interceptor.Funcs{Patch: ignoreWrites}, fails: "not all is removed", marked: true},
		"an API is silent": {agreed: consent{yes: true}, silent: map[string]string{"example.com/v1": "down"}, fails: "example.com/v1 were not looked at"},
		"it is blocked":    {agreed: consent{yes: true}, recovering: 7, says: "  Namespace half-4\n  and 2 more", fails: "nothing was changed", marked: true},
	} {
		t.Run(name, func(t *testing.T) {
			objects := []client.Object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", UID: "1", Annotations: map[string]string{keys.Trash: "7d"}}}}
			for i := range test.recovering {
				objects = append(objects, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("half-", i), Annotations: map[string]string{keys.Recovering: "{}"}}})
			}
			cluster := fake.NewClientBuilder().WithScheme(kube.NewScheme()).WithObjects(objects...).WithInterceptorFuncs(test.funcs).Build()
			api := &kube.API{Resources: []metav1.APIResource{{Version: "v1", Kind: "Namespace", Verbs: metav1.Verbs{"list", "patch"}}}, Silent: test.silent}
			streams, _, stdout, _ := genericiooptions.NewTestIOStreams()

			err := testApp(streams, cluster).runUninstall(t.Context(), uninstall.Uninstaller{Client: cluster, API: api}, test.agreed)

			if test.fails == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, test.fails)
			}
			require.Contains(t, stdout.String(), test.says)
			shop, err := kube.Find[corev1.Namespace](t.Context(), cluster, "", "shop")
			require.NoError(t, err)
			require.Equal(t, test.marked, metav1.HasAnnotation(shop.ObjectMeta, keys.Trash))
		})
	}
}
