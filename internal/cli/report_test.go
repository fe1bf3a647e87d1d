package cli

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/holdfast-dev/holdfast/internal/kube"
)

func TestAReportRefusesWhatWouldMakeItWrong(t *testing.T) {
	builder := fake.NewClientBuilder().WithScheme(kube.NewScheme())
	for _, name := range []string{"kube-system", "velero", "shop"} {
		builder.WithObjects(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	cluster := builder.Build()
	for line, said := range map[string]string{
		"report shpo":                      "there is no namespace shpo",
		"report No_No":                     "is no namespace name",
		"report --velero-namespace=valero": "Check --velero-namespace",
		"report --max-backups=0":           "--max-backups",
		"check shop -o html":               "only a report has",
		"controller --velero-namespace=":   "is not the name of one namespace",
	} {
		got := runLine(t, cluster, line)
		require.Equal(t, exitCannotRun, got.code, line)
		require.Contains(t, got.stderr, said, line)
		require.Empty(t, got.stdout, line)
	}
	got := runLine(t, cluster, "report --velero-namespace=velero")
	require.Equal(t, exitFine, got.code, got.stderr)
	require.Regexp(t, `^NAMESPACE .*\nshop +needs-attention .* It has no whole backup.\nNamespace velero has no Backup`, got.stdout)
}
