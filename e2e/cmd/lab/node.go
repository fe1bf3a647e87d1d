package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/holdfast-dev/holdfast/e2e/node"
	"github.com/holdfast-dev/holdfast/e2e/toolchain"
)

// nodeUp is up with a real node, on which Velero is a pod.
func nodeUp(ctx context.Context) error {
	if err := node.Check(); err != nil {
		return err
	}
	if value := os.Getenv("CNPG"); value != "" && value != "0" && value != "1" {
		return fmt.Errorf("CNPG is %q, and must be 0 or 1", value)
	}
	if _, err := toolchain.EnsureForNode(ctx, os.Stderr); err != nil {
		return err
	}
	return replaceDaemon(ctx, "node-serve")
}

// serveNode runs twice: as the daemon, and again inside the node's namespaces.
func serveNode(ctx context.Context) error {
	if !node.Inside() {
		return asDaemon(func(dir string) error { return node.Rerun(ctx, dir, node.Options{Operator: os.Getenv("CNPG") == "1"}) })
	}
	running, err := node.Start(ctx)
	if err != nil {
		return err
	}
	if err := running.WriteEnv(filepath.Join(running.Lab.Dir, "env")); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}
