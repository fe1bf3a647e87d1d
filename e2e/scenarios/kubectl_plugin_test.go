package scenarios

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/manual"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

func TestKubectlRunsHoldfastAsAPluginWithHelpAndCompletion(t *testing.T) {
	t.Parallel()
	shop := story.Namespace(t)
	shop.NewClaim("orders").Write("monday")
	// krew makes this link, and the install page has the user make the others.
	krew := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(krew, "bin"), 0o755))
	require.NoError(t, os.Symlink(shop.Lab.Tools.Path("holdfast"), filepath.Join(krew, "bin", "kubectl-holdfast")))
	links, err := manual.InstallSteps("Completion under kubectl")
	require.NoError(t, err)
	typed := func(lines string) string {
		said, err := shop.Shell(t.Context(), "", "export KREW_ROOT="+lab.Quote(krew)+"; PATH=$KREW_ROOT/bin:$PATH\n"+lines)
		require.NoError(t, err)
		return said
	}
	typed(links)

	require.Contains(t, typed("kubectl holdfast protect --help"), "\n  kubectl holdfast protect shop --for 7d\n")
	require.Regexp(t, `orders .* 7d +protected`, typed("kubectl holdfast protect -n "+shop.Name+" --for 7d --dry-run"))
	require.Equal(t, "2\n", typed("kubectl holdfast chekc 2>/dev/null || echo $?"))
	// A shell's completion of kubectl calls this.
	require.Contains(t, typed("kubectl __complete holdfast roll"), "rollback\t")
	require.Contains(t, typed("kubectl __complete holdfast recover "+shop.Name+" ''"), "orders\n")
}
