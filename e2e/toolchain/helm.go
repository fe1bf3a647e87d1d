package toolchain

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
)

// noWayToGetIt is the exit code of release/tool on a machine that has neither the program nor micromamba.
const noWayToGetIt = 3

// addHelm leaves Helm out on such a machine. Only the chart's tests need it.
func (b builder) addHelm(ctx context.Context, tools *Toolchain) error {
	return b.step("Installing Helm", func() error {
		path, err := run(ctx, b.checkout, filepath.Join(b.checkout, "release", "tool"), "helm")
		if exit, ended := errors.AsType[*exec.ExitError](err); ended && exit.ExitCode() == noWayToGetIt {
			return nil
		}
		tools.Programs["helm"] = path
		return err
	})
}
