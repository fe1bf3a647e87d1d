package node

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// Main runs a package's tests on a node, and returns their exit code. After a failure it keeps the node's logs and says where.
func Main(options Options, runTests func(*Node) int) int {
	if !Inside() {
		return rerunInATemporaryFolder(options)
	}
	running, err := Start(context.Background())
	if err != nil {
		fmt.Fprintln(os.Stderr, "starting the node:", err)
		return 1
	}
	return runTests(running)
}

func rerunInATemporaryFolder(options Options) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := Check(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	dir, err := os.MkdirTemp("", "holdfast-node-")
	if err == nil {
		err = Rerun(ctx, dir, options)
	}
	if err != nil && ctx.Err() == nil {
		fmt.Fprintf(os.Stderr, "%v\nThe node's logs are in %s\n", err, dir)
		return 1
	}
	_ = os.RemoveAll(dir)
	if err != nil {
		return 1
	}
	return 0
}
