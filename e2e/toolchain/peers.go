package toolchain

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// The peers are outside programs that only `make test-peers` runs. Each is named after its module under e2e/tools.
const (
	// OldVelero is the oldest Velero that Holdfast supports.
	OldVelero = "velero-1.14"
	// EBSDriver is the AWS EBS CSI driver.
	EBSDriver = "ebs"
	// CloudNativePG is an operator for PostgreSQL. It runs only on a node.
	CloudNativePG = "cnpg"
)

type peer struct {
	name, module, file string
	// versionVariable is where the program's own release stamps its version.
	versionVariable string
	// unshared are the packages that no other tool has at that version. They are compiled without optimisation, which is
	// quicker. The rest have the other tools' versions and flags, and so come from Go's build cache.
	unshared []string
	// crds are folders of the module.
	crds []string
	// manifest is the module's file that installs the program, with %s for its version.
	manifest string
}

var peers = []peer{
	{
		name: OldVelero, module: "github.com/vmware-tanzu/velero", file: "velero", versionVariable: "pkg/buildinfo.Version",
		unshared: []string{"github.com/vmware-tanzu/...", "github.com/kopia/...", "k8s.io/...", "sigs.k8s.io/..."},
		crds:     []string{"config/crd/v1/bases", "config/crd/v2alpha1/bases"},
	},
	{
		name: EBSDriver, module: "github.com/kubernetes-sigs/aws-ebs-csi-driver", file: "cmd", versionVariable: "pkg/driver.driverVersion",
		unshared: []string{"github.com/aws/aws-sdk-go-v2/service/sagemaker/...", "github.com/kubernetes-sigs/aws-ebs-csi-driver/..."},
	},
}

var operator = peer{
	name: CloudNativePG, module: "github.com/cloudnative-pg/cloudnative-pg", file: "manager", versionVariable: "pkg/versions.buildVersion",
	unshared: []string{"github.com/cloudnative-pg/...", "github.com/jackc/..."},
	manifest: "releases/cnpg-%s.yaml",
}

// AddPeers adds the peers that need no node to a toolchain. They are built once.
func (t *Toolchain) AddPeers(ctx context.Context, progress io.Writer) error {
	for i, p := range peers {
		if err := t.addPeer(ctx, progress, p, fmt.Sprintf("Building peer %d of %d, once: %s", i+1, len(peers), p.name)); err != nil {
			return err
		}
	}
	return nil
}

// AddOperator adds CloudNativePG to a toolchain. It is built once.
func (t *Toolchain) AddOperator(ctx context.Context, progress io.Writer) error {
	return t.addPeer(ctx, progress, operator, "Building CloudNativePG, once")
}

func (t *Toolchain) addPeer(ctx context.Context, progress io.Writer, p peer, title string) error {
	b, err := newBuilder(progress)
	if err != nil {
		return err
	}
	source := filepath.Join(b.checkout, "e2e", "tools", p.name)
	pins, err := os.ReadFile(filepath.Join(source, "go.mod"))
	if err != nil {
		return err
	}
	version := sha256.Sum256(fmt.Append(pins, toolFlags, p))
	folder, err := b.cached(fmt.Sprintf("%s-%x", p.name, version[:6]), func(folder string) error {
		return b.step(title, func() error { return p.build(ctx, source, folder) })
	})
	if err != nil {
		return err
	}
	t.Programs[p.name] = filepath.Join(folder, p.file)
	return nil
}

const manifestFile = "install.yaml"

// ManifestOf returns the file that installs a peer.
func (t *Toolchain) ManifestOf(peer string) string {
	return filepath.Join(filepath.Dir(t.Path(peer)), manifestFile)
}

// CRDsOf returns the folder with a peer's CRD manifests.
func (t *Toolchain) CRDsOf(peer string) string {
	return filepath.Join(filepath.Dir(t.Path(peer)), "crds")
}

func (p peer) build(ctx context.Context, source, folder string) error {
	if _, err := run(ctx, source, "go", "mod", "download", p.module); err != nil {
		return err
	}
	listed, err := run(ctx, source, "go", "list", "-m", "-f", "{{.Version}} {{.Dir}}", p.module)
	if err != nil {
		return err
	}
	version, moduleFolder, _ := strings.Cut(listed, " ")
	args := []string{"build", fmt.Sprintf("%s -X %s/%s=%s", toolFlags, p.module, p.versionVariable, version)}
	for _, pattern := range p.unshared {
		args = append(args, "-gcflags="+pattern+"=-N -l -dwarf=false")
	}
	if _, err := run(ctx, source, "go", append(args, "-o", folder+"/", "tool")...); err != nil {
		return err
	}
	for _, crds := range p.crds {
		if err := os.CopyFS(filepath.Join(folder, "crds"), os.DirFS(filepath.Join(moduleFolder, crds))); err != nil {
			return err
		}
	}
	if p.manifest == "" {
		return nil
	}
	manifest, err := os.ReadFile(filepath.Join(moduleFolder, fmt.Sprintf(p.manifest, strings.TrimPrefix(version, "v"))))
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, manifestFile), manifest, 0o644)
}
