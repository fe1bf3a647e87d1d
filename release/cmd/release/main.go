// Command release builds Holdfast's image. `make image` is its interface.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/holdfast-dev/holdfast/release"
	"github.com/holdfast-dev/holdfast/release/image"
)

const defaultPlatforms = "linux/amd64,linux/arm64"

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func run() error {
	if len(os.Args) != 3 || os.Args[1] != "image" {
		return errors.New("usage: release image CHECKOUT")
	}
	platforms, err := release.ParsePlatforms(cmp.Or(os.Getenv("PLATFORMS"), defaultPlatforms))
	if err != nil {
		return err
	}
	checkout, err := filepath.Abs(os.Args[2])
	if err != nil {
		return err
	}
	folder := cmp.Or(os.Getenv("DIST"), "dist")
	if !filepath.IsAbs(folder) {
		folder = filepath.Join(checkout, folder)
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	build := release.Build{Checkout: checkout, Version: os.Getenv("VERSION"), Commit: os.Getenv("COMMIT"), Progress: os.Stderr}
	return buildImage(ctx, build, folder, platforms)
}

func buildImage(ctx context.Context, build release.Build, folder string, platforms []release.Platform) (err error) {
	// A mistyped name is refused before the build, which takes minutes.
	var destination name.Tag
	reference := os.Getenv("IMAGE")
	if reference != "" {
		if destination, err = release.ParseDestination(reference); err != nil {
			return err
		}
	}
	index, err := build.Image(ctx, platforms...)
	if err != nil {
		return err
	}
	archive := filepath.Join(folder, "holdfast-image.tar")
	if err := image.WriteArchive(archive, map[string]v1.ImageIndex{cmp.Or(reference, "localhost/holdfast:dev"): index}); err != nil {
		return err
	}
	fmt.Println("Wrote", archive)
	if reference == "" {
		fmt.Println("Nothing was pushed. To push: make image IMAGE=registry.example.com/holdfast:v1")
		return nil
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	if err := release.Push(ctx, destination, index); err != nil {
		return err
	}
	fmt.Printf("Pushed %s@%s\n", destination, digest)
	return nil
}
