// Package release builds Holdfast's image. GoReleaser builds the rest of a release: see the script dist.
// It is a module of its own, so that the product does not depend on registry clients.
package release

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"
)

const versionPackage = "github.com/holdfast-dev/holdfast/internal/version"

// Platform is a GOOS and a GOARCH.
type Platform struct{ OS, Architecture string }

// Host is the platform that this program runs on.
var Host = Platform{runtime.GOOS, runtime.GOARCH}

func (p Platform) String() string { return p.OS + "/" + p.Architecture }

// ParsePlatforms reads a list such as "linux/amd64,linux/arm64".
func ParsePlatforms(list string) ([]Platform, error) {
	var platforms []Platform
	for item := range strings.SplitSeq(list, ",") {
		system, architecture, _ := strings.Cut(strings.TrimSpace(item), "/")
		if system == "" || architecture == "" {
			return nil, fmt.Errorf("%q is no platform: write a list such as linux/amd64,linux/arm64", item)
		}
		platforms = append(platforms, Platform{system, architecture})
	}
	return platforms, nil
}

// Build is a checkout, and what `holdfast version` is to say of it.
type Build struct {
	Checkout        string
	Version, Commit string
	Progress        io.Writer
}

// compile builds static programs into output, which is a file or ends in a slash.
func (b Build) compile(ctx context.Context, platform Platform, output, packages string) error {
	if strings.ContainsAny(b.Version+b.Commit, " \t\n'\"/") {
		return fmt.Errorf("version %q or commit %q has a space, a quote or a slash", b.Version, b.Commit)
	}
	_, _ = fmt.Fprintln(b.Progress, "Building for", platform)
	flags := fmt.Sprintf("-ldflags=-s -w -X %[1]s.release=%[2]s -X %[1]s.commit=%[3]s", versionPackage, b.Version, b.Commit)
	command := exec.CommandContext(ctx, "go", "build", flags, "-o", output, packages)
	command.Dir = b.Checkout
	command.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOOS="+platform.OS, "GOARCH="+platform.Architecture)
	command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(os.Interrupt) }, 10*time.Second
	if said, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("building for %s: %w\n%s", platform, err, said)
	}
	return nil
}
