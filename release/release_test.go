package release

import (
	"archive/tar"
	"crypto/x509"
	"debug/elf"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/require"
)

// runMake builds for this machine only: another platform takes minutes.
func runMake(t *testing.T, dist string, args ...string) (string, error) {
	t.Helper()
	command := exec.Command("make", append([]string{"-C", "..", "DIST=" + dist, "PLATFORMS=" + Host.String(), "VERSION=v1.2.3", "COMMIT=abc123", "IMAGE="}, args...)...)
	command.Env = append(os.Environ(), "DOCKER_CONFIG="+t.TempDir())
	said, err := command.CombinedOutput()
	return string(said), err
}

func requireStamped(t *testing.T, program string) {
	t.Helper()
	said, err := exec.Command(program, "version").Output()
	require.NoError(t, err)
	require.Contains(t, string(said), "holdfast v1.2.3, commit abc123,")
}

func TestMakeImagePushesAnImageThatRuns(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	reference, dist := strings.TrimPrefix(server.URL, "http://")+"/team/holdfast:v1", t.TempDir()
	said, err := runMake(t, dist, "image", "IMAGE="+reference)
	require.NoError(t, err, said)
	require.FileExists(t, filepath.Join(dist, "holdfast-image.tar"))

	tag, err := name.NewTag(reference)
	require.NoError(t, err)
	pushed, err := remote.Get(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: Host.Architecture}))
	require.NoError(t, err)
	require.Contains(t, said, "@"+pushed.Digest.String())
	pulled, err := pushed.Image()
	require.NoError(t, err)
	config, err := pulled.ConfigFile()
	require.NoError(t, err)
	require.Equal(t, "65532:65532", config.Config.User)

	root := unpack(t, pulled)
	requireStamped(t, filepath.Join(root, "holdfast"))
	for _, path := range []string{"holdfast", config.Config.Entrypoint[0]} {
		program, err := elf.Open(filepath.Join(root, path))
		require.NoError(t, err)
		require.Nil(t, program.Section(".interp"), "%s is static", path)
		require.NoError(t, program.Close())
	}
	roots, err := os.ReadFile(filepath.Join(root, "etc/ssl/certs/ca-certificates.crt"))
	require.NoError(t, err)
	require.True(t, x509.NewCertPool().AppendCertsFromPEM(roots))
}

func unpack(t *testing.T, image v1.Image) (root string) {
	root = t.TempDir()
	files := tar.NewReader(mutate.Extract(image))
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return root
		}
		require.NoError(t, err)
		path := filepath.Join(root, header.Name)
		if header.Typeflag == tar.TypeDir {
			require.NoError(t, os.MkdirAll(path, 0o755))
			continue
		}
		data, err := io.ReadAll(files)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, data, header.FileInfo().Mode()))
	}
}

func TestADestinationNeedsARegistryAndATag(t *testing.T) {
	for _, reference := range []string{"holdfast:v1", "team/holdfast:v1", "registry.example.com/holdfast", "registry.example.com/Hold fast:v1"} {
		_, err := ParseDestination(reference)
		require.ErrorContains(t, err, "name a registry, a repository and a tag", reference)
	}
	_, err := ParseDestination("registry.example.com/holdfast:v1")
	require.NoError(t, err)
}
