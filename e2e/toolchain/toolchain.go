// Package toolchain finds or builds the programs that the lab runs, and caches
// them by version outside the checkout.
package toolchain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
)

// Programs maps a program's name to its path.
type Programs map[string]string

// Toolchain is everything that a lab is made of.
type Toolchain struct {
	Programs Programs
	// SnapshotCRDs is the folder with external-snapshotter's CRD manifests.
	SnapshotCRDs string
}

// Path returns where a program is, or "" if there is none. An absolute path stands for itself.
func (t *Toolchain) Path(program string) string {
	if filepath.IsAbs(program) {
		return program
	}
	return t.Programs[program]
}

type builder struct {
	checkout string
	cache    string
	progress io.Writer
}

func newBuilder(progress io.Writer) (builder, error) {
	checkout, err := Checkout()
	if err != nil {
		return builder{}, err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return builder{}, err
	}
	b := builder{checkout: checkout, cache: filepath.Join(cache, "holdfast"), progress: progress}
	return b, os.MkdirAll(b.cache, 0o755)
}

// Ensure returns the toolchain, with Holdfast built from the checkout around the working folder.
func Ensure(ctx context.Context, progress io.Writer) (*Toolchain, error) {
	return ensure(ctx, progress, controlPlanePrograms)
}

// EnsureForNode is Ensure with the programs of Kubernetes that a node needs.
func EnsureForNode(ctx context.Context, progress io.Writer) (*Toolchain, error) {
	return ensure(ctx, progress, slices.Concat(controlPlanePrograms, nodePrograms))
}

func ensure(ctx context.Context, progress io.Writer, kubernetes []string) (*Toolchain, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("the lab needs Linux: Kubernetes releases its control plane for no other system")
	}
	b, err := newBuilder(progress)
	if err != nil {
		return nil, err
	}
	tools := &Toolchain{Programs: Programs{}}
	if err := b.addKubernetes(ctx, tools, kubernetes); err != nil {
		return nil, err
	}
	for _, add := range []func(context.Context, *Toolchain) error{b.addHelm, b.addGoTools, b.addHoldfast} {
		if err := add(ctx, tools); err != nil {
			return nil, err
		}
	}
	return tools, nil
}

// Checkout returns the root of the Holdfast checkout around the working folder.
func Checkout() (string, error) {
	folder, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if exists(filepath.Join(folder, "e2e", "tools")) {
			return folder, nil
		}
	}
	return "", errors.New("run the lab from inside a Holdfast checkout")
}

// cached returns the cache's folder of that name, which fill makes if it is missing.
// The folder appears whole or not at all, so an interrupted build is never used.
func (b builder) cached(name string, fill func(folder string) error) (string, error) {
	folder := filepath.Join(b.cache, name)
	if exists(folder) {
		return folder, nil
	}
	staged, err := os.MkdirTemp(b.cache, "staged-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(staged) }()
	if err := fill(staged); err != nil {
		return "", err
	}
	if err := os.Rename(staged, folder); err != nil && !exists(folder) {
		return "", fmt.Errorf("caching %s: %w", name, err)
	}
	return folder, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
