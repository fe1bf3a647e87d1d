package story

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/manual"
	"github.com/holdfast-dev/holdfast/e2e/toolchain"
)

// Share makes tests share an install that the caller started, in place of the one that Main starts.
func Share(install *lab.Velero) { shared = install }

// InCheckout returns the absolute path of a file in the checkout.
func InCheckout(t testing.TB, path string) string {
	t.Helper()
	checkout, err := toolchain.Checkout()
	require.NoError(t, err)
	return filepath.Join(checkout, path)
}

// Follow runs the first block of commands under a heading of the install page, and returns what they printed.
func (c *Cluster) Follow(heading, image string) string {
	c.T.Helper()
	steps, err := manual.InstallSteps(heading)
	require.NoError(c.T, err)
	return c.Type(steps, image)
}

// Type runs lines as a script at the checkout's root, with $IMAGE set. Nobody answers a question.
func (c *Cluster) Type(lines, image string) string {
	c.T.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	said, err := c.Shell(ctx, image, "exec </dev/null\n"+lines)
	require.NoError(c.T, err)
	return said
}
