package node

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/holdfast-dev/holdfast/e2e/toolchain"
	"github.com/holdfast-dev/holdfast/release"
	"github.com/holdfast-dev/holdfast/release/image"
)

// The images that a node has. It can pull no other.
const (
	// HoldfastImage is what `make image` builds, with the version HoldfastVersion.
	HoldfastImage   = "lab.example/holdfast:" + HoldfastVersion
	HoldfastVersion = "lab"
	// BusyboxImage has sh and the usual commands, and runs as user 65532.
	BusyboxImage = "lab.example/busybox:1"
	// PostgresImage has this machine's PostgreSQL beside busybox, and runs as PostgresUser.
	PostgresImage = "lab.example/postgres:1"
	PostgresUser  = 999

	// openImage is BusyboxImage under the name that holdfast open uses by default.
	openImage     = "docker.io/library/busybox:1.37"
	sandboxImage  = "lab.example/sandbox:1"
	veleroImage   = "lab.example/velero:v1.18.3"
	s3PluginImage = "lab.example/velero-plugin-for-aws:1"
)

func writeImages(ctx context.Context, tools *toolchain.Toolchain, archive string) error {
	checkout, err := toolchain.Checkout()
	if err != nil {
		return err
	}
	holdfast, err := release.Build{Checkout: checkout, Version: HoldfastVersion, Progress: io.Discard}.Image(ctx, release.Host)
	if err != nil {
		return err
	}
	specs, err := labImages(ctx, tools)
	if err != nil {
		return err
	}
	if hasOperator(tools) {
		if err := addOperatorImages(specs, tools); err != nil {
			return err
		}
	}
	images := map[string]v1.ImageIndex{HoldfastImage: holdfast}
	for name, spec := range specs {
		spec.Architecture = runtime.GOARCH
		if images[name], err = image.Index(spec); err != nil {
			return err
		}
	}
	return image.WriteArchive(archive, images)
}

func labImages(ctx context.Context, tools *toolchain.Toolchain) (map[string]image.Spec, error) {
	busybox := image.File{Program: tools.Path("busybox")}
	commands, err := exec.CommandContext(ctx, busybox.Program, "--list").Output()
	if err != nil {
		return nil, fmt.Errorf("listing busybox's commands: %w", err)
	}
	shell := map[string]image.File{}
	for _, command := range strings.Fields(string(commands)) {
		shell["bin/"+command] = image.File{Link: "busybox"}
	}
	shell["bin/busybox"] = busybox
	postgres, err := postgresImage(ctx, shell)
	if err != nil {
		return nil, err
	}
	withShell := image.Spec{Files: shell, Config: v1.Config{Cmd: []string{"sh"}, Env: []string{"PATH=/bin"}}}
	return map[string]image.Spec{
		BusyboxImage: withShell, openImage: withShell, PostgresImage: postgres,
		sandboxImage: {Files: map[string]image.File{"sleep": busybox}, Config: v1.Config{Entrypoint: []string{"/sleep", "inf"}}},
		// Another user than the plugin's, as in Velero's own image.
		veleroImage: {
			Files:  map[string]image.File{"velero": {Program: tools.Path("velero")}},
			Config: v1.Config{User: "1002:1000", Env: []string{"HOME=/tmp", "AWS_EC2_METADATA_DISABLED=true"}},
		},
		s3PluginImage: {
			Files:  map[string]image.File{"cp": busybox, "velero-plugin-for-aws": {Program: tools.Path("velero-plugin-for-aws")}},
			Config: v1.Config{Entrypoint: []string{"/cp", "/velero-plugin-for-aws", "/target/"}},
		},
	}, nil
}
