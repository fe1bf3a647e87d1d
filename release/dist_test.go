package release

import (
	"crypto/sha256"
	"debug/buildinfo"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"
)

// need returns where a program is. It skips the test on a machine that has neither the program nor micromamba.
func need(t *testing.T, program string) string {
	t.Helper()
	path, err := exec.Command("./tool", program).Output()
	if exit, ended := errors.AsType[*exec.ExitError](err); ended {
		if exit.ExitCode() == 3 {
			t.Skipf("NOT RUN: %s", exit.Stderr)
		}
		require.NoError(t, err, string(exit.Stderr))
	}
	require.NoError(t, err)
	return strings.TrimSpace(string(path))
}

func runIn(t *testing.T, folder, program string, args ...string) string {
	t.Helper()
	command := exec.Command(program, args...)
	command.Dir = folder
	said, err := command.CombinedOutput()
	require.NoError(t, err, string(said))
	return string(said)
}

func read(t *testing.T, path ...string) []byte {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return text
}

func TestMakeDistWritesAWholeRelease(t *testing.T) {
	for _, program := range []string{"goreleaser", "syft", "helm"} {
		need(t, program)
	}
	dist, platform := filepath.Join(t.TempDir(), "my dist"), "-"+Host.OS+"-"+Host.Architecture
	require.NoError(t, os.Mkdir(dist, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dist, "holdfast-image.tar"), nil, 0o644))
	said, err := runMake(t, dist, "dist", "DOWNLOAD_URL=https://example.com/v1.2.3/")
	require.NoError(t, err, said)
	require.FileExists(t, filepath.Join(dist, "holdfast-image.tar"), "what make image wrote stays")
	requireStamped(t, filepath.Join(dist, "holdfast"+platform))
	programs := []string{"holdfast" + platform}
	if Host.OS == "linux" {
		programs = append(programs, "velero-plugin-holdfast"+platform)
	}

	t.Run("the checksums hold, and cover each download", func(t *testing.T) {
		want := []string{"holdfast-1.2.3.tgz: OK", "holdfast" + platform + ".tar.gz: OK"}
		for _, program := range programs {
			want = append(want, program+": OK", program+".spdx.json: OK")
		}
		require.ElementsMatch(t, want, strings.Split(strings.TrimSpace(runIn(t, dist, "sha256sum", "--check", "SHA256SUMS")), "\n"))
	})
	t.Run("each SBOM has every module that its program was built from", func(t *testing.T) {
		for _, program := range programs {
			requireSBOM(t, filepath.Join(dist, program))
		}
	})
	t.Run("the krew manifest leads to the program", func(t *testing.T) { requireKrewManifest(t, dist) })
	t.Run("the chart has the release's version, and the manifests that it reads", func(t *testing.T) {
		chart := t.TempDir()
		runIn(t, chart, "tar", "-xzf", filepath.Join(dist, "holdfast-1.2.3.tgz"), "--strip-components=1")
		require.Contains(t, string(read(t, chart, "Chart.yaml")), "\nappVersion: v1.2.3\n")
		require.Equal(t, read(t, "../deploy/rbac/controller.yaml"), read(t, chart, "rbac/controller.yaml"))
	})
	t.Run("a build that failed vouches for nothing", func(t *testing.T) {
		said, err := runMake(t, dist, "dist", "PLATFORMS=linux/abacus")
		require.Error(t, err)
		require.Contains(t, said, "abacus")
		require.NoFileExists(t, filepath.Join(dist, "SHA256SUMS"))
	})
}

func requireSBOM(t *testing.T, program string) {
	var sbom struct {
		Packages []struct{ Name, VersionInfo string }
	}
	require.NoError(t, json.Unmarshal(read(t, program+".spdx.json"), &sbom))
	listed := map[string]string{}
	for _, module := range sbom.Packages {
		listed[module.Name] = module.VersionInfo
	}
	built, err := buildinfo.ReadFile(program)
	require.NoError(t, err)
	require.NotEmpty(t, built.Deps)
	for _, module := range built.Deps {
		require.Equal(t, module.Version, listed[module.Path], module.Path)
	}
}

func requireKrewManifest(t *testing.T, dist string) {
	var manifest struct {
		Metadata struct{ Name string }
		Spec     struct {
			Version   string
			Platforms []struct {
				Bin, URI, SHA256 string
				Selector         struct {
					MatchLabels map[string]string `yaml:"matchLabels"`
				}
			}
		}
	}
	require.NoError(t, yaml.Unmarshal(read(t, dist, "holdfast.yaml"), &manifest))
	require.Equal(t, "holdfast", manifest.Metadata.Name)
	require.Equal(t, "v1.2.3", manifest.Spec.Version)
	require.Len(t, manifest.Spec.Platforms, 1)
	download := manifest.Spec.Platforms[0]
	require.Equal(t, map[string]string{"os": Host.OS, "arch": Host.Architecture}, download.Selector.MatchLabels)
	archive := strings.TrimPrefix(download.URI, "https://example.com/v1.2.3/")
	require.Equal(t, download.SHA256, fmt.Sprintf("%x", sha256.Sum256(read(t, dist, archive))))

	unpacked := t.TempDir()
	runIn(t, unpacked, "tar", "-xzf", filepath.Join(dist, archive))
	require.FileExists(t, filepath.Join(unpacked, "LICENSE"))
	link := filepath.Join(unpacked, "kubectl-"+manifest.Metadata.Name)
	require.NoError(t, os.Symlink(download.Bin, link))
	require.Contains(t, runIn(t, unpacked, link, "--help"), "kubectl holdfast [command]")
}

func TestMakeDistRefusesBadInputBeforeItBuilds(t *testing.T) {
	for variable, complaint := range map[string]string{"PLATFORMS=linux": "is no list of platforms", "VERSION=v1 beta": "has more than letters"} {
		said, err := runMake(t, t.TempDir(), "dist", variable)
		require.Error(t, err)
		require.Contains(t, said, complaint)
	}
}

func TestTheWorkflowsPassActionlint(t *testing.T) {
	actionlint := need(t, "actionlint")
	// actionlint checks the workflows' scripts too, if it finds the shellcheck that came with it.
	t.Setenv("PATH", filepath.Dir(actionlint)+string(filepath.ListSeparator)+os.Getenv("PATH"))
	require.Empty(t, runIn(t, "..", actionlint, ".github/workflows/ci.yaml", ".github/workflows/release.yaml"))
}
