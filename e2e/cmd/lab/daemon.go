package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/google/shlex"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/node"
	"github.com/holdfast-dev/holdfast/e2e/toolchain"
)

func labDir() (string, error) {
	checkout, err := toolchain.Checkout()
	return filepath.Join(checkout, ".lab"), err
}

func veleroOptions() (lab.VeleroOptions, error) {
	options := lab.VeleroOptions{EnableCSI: os.Getenv("CSI") == "1", WithoutPlugin: os.Getenv("PLUGIN") == "0"}
	for _, name := range []string{"CSI", "PLUGIN", "GROUP_API"} {
		if value := os.Getenv(name); value != "" && value != "0" && value != "1" {
			return options, fmt.Errorf("%s is %q, and must be 0 or 1", name, value)
		}
	}
	var err error
	if options.Args, err = shlex.Split(os.Getenv("VELERO_ARGS")); err != nil {
		return options, fmt.Errorf("reading VELERO_ARGS: %w", err)
	}
	return options, nil
}

// up leaves a new lab running in the background, in place of any that this checkout had.
func up(ctx context.Context) error {
	if _, err := veleroOptions(); err != nil {
		return err
	}
	if _, err := toolchain.Ensure(ctx, os.Stderr); err != nil {
		return err
	}
	return replaceDaemon(ctx, "serve")
}

func replaceDaemon(ctx context.Context, command string) error {
	if err := down(ctx); err != nil {
		return err
	}
	dir, err := labDir()
	if err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, "Starting Kubernetes, the CSI driver and Velero")
	if err := startDaemon(ctx, dir, command); err != nil {
		return err
	}
	fmt.Println("The lab is up. Use it with: . .lab/env")
	return nil
}

func startDaemon(ctx context.Context, dir, command string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(dir, "lab.log"))
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	daemon := exec.Command(self, command)
	daemon.Stdout, daemon.Stderr, daemon.SysProcAttr = log, log, &syscall.SysProcAttr{Setsid: true}
	if err := errors.Join(daemon.Start(), log.Close()); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- daemon.Wait() }()
	for {
		select {
		case err := <-exited:
			output, _ := os.ReadFile(log.Name())
			return fmt.Errorf("the lab did not start: %w\n%s", err, output)
		case <-ctx.Done():
			_ = daemon.Process.Signal(syscall.SIGTERM)
			<-exited
			return ctx.Err()
		case <-time.After(100 * time.Millisecond):
			if _, err := os.Stat(filepath.Join(dir, "env")); err == nil {
				return nil
			}
		}
	}
}

// asDaemon keeps the pid file locked while run runs, so a stale pid is never signalled.
func asDaemon(run func(dir string) error) error {
	dir, err := labDir()
	if err != nil {
		return err
	}
	pidFile, err := os.Create(filepath.Join(dir, "pid"))
	if err != nil {
		return err
	}
	defer func() { _ = pidFile.Close() }()
	if err := syscall.Flock(int(pidFile.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	if _, err := pidFile.WriteString(strconv.Itoa(os.Getpid())); err != nil {
		return err
	}
	return run(dir)
}

// serve runs the lab until it is signalled.
func serve(ctx context.Context) error {
	return asDaemon(func(dir string) error { return serveIn(ctx, dir) })
}

func serveIn(ctx context.Context, dir string) error {
	options, err := veleroOptions()
	if err != nil {
		return err
	}
	tools, err := toolchain.Ensure(ctx, os.Stderr)
	if err != nil {
		return err
	}
	var clusterOptions []lab.ClusterOption
	if os.Getenv("GROUP_API") == "0" {
		clusterOptions = append(clusterOptions, lab.WithoutGroupAPI)
	}
	velero, err := lab.StartDefault(ctx, dir, tools, options, clusterOptions...)
	if err != nil {
		return err
	}
	defer velero.Cluster.Lab.Stop()
	if err := velero.Cluster.WriteEnv(filepath.Join(dir, "env")); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// down ends this checkout's lab, if it has one, and removes its files.
func down(ctx context.Context) error {
	dir, err := labDir()
	if err != nil {
		return err
	}
	if err := stopDaemon(ctx, filepath.Join(dir, "pid")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// A node that was killed could not do this itself.
	if err := node.RemoveCgroups(dir); err != nil {
		return err
	}
	return os.RemoveAll(dir)
}

func stopDaemon(ctx context.Context, path string) error {
	pidFile, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = pidFile.Close() }()
	ended := func(context.Context) (bool, error) {
		return syscall.Flock(int(pidFile.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil, nil
	}
	if gone, _ := ended(ctx); gone {
		return nil
	}
	var pid int
	if _, err := fmt.Fscan(pidFile, &pid); err != nil {
		return fmt.Errorf("reading %s: %w", path, err)
	}
	if err := syscall.Kill(pid, syscall.SIGTERM); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, ended)
}
