package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/holdfast-dev/holdfast/e2e/toolchain"
	"github.com/holdfast-dev/holdfast/release/image"
)

const (
	operatorImage     = "lab.example/cloudnative-pg:1"
	operatorNamespace = "cnpg-system"
)

func hasOperator(tools *toolchain.Toolchain) bool {
	return tools.Programs[toolchain.CloudNativePG] != ""
}

// operandImage is PostgresImage under a tag from which CloudNativePG can read the major version.
func operandImage() (string, error) {
	programs, err := PostgresProgram("")
	return "lab.example/postgres:" + filepath.Base(filepath.Dir(programs)), err
}

func addOperatorImages(specs map[string]image.Spec, tools *toolchain.Toolchain) error {
	operand, err := operandImage()
	if err != nil {
		return err
	}
	specs[operand] = specs[PostgresImage]
	// The operator finds out which architectures it supports by this path.
	manager := "operator/manager_" + runtime.GOARCH
	specs[operatorImage] = image.Spec{
		Files:  map[string]image.File{manager: {Program: tools.Path(toolchain.CloudNativePG)}, "manager": {Link: manager}},
		Config: v1.Config{Entrypoint: []string{"/manager"}},
	}
	return nil
}

var releasedImage = regexp.MustCompile(`\S+/cloudnative-pg/cloudnative-pg:\S+`)

// applyOperator applies CloudNativePG's own manifest, with the node's images. It comes before Velero, which sees a new CRD only after minutes.
func (n *Node) applyOperator(ctx context.Context) error {
	if !hasOperator(n.Lab.Tools) {
		return nil
	}
	released, readErr := os.ReadFile(n.Lab.Tools.ManifestOf(toolchain.CloudNativePG))
	operand, imageErr := operandImage()
	if err := errors.Join(readErr, imageErr); err != nil {
		return err
	}
	manifest := strings.NewReplacer(
		"imagePullPolicy: Always", "imagePullPolicy: Never",
		// A tenth of a core is too little for a build without optimisation.
		"limits:\n            cpu: 100m\n            memory: 200Mi", "limits: {}",
		// On a busy machine, its lease would run out and end it.
		"- --leader-elect\n", "- --leader-elect=false\n",
		"- name: OPERATOR_IMAGE_NAME\n", "- {name: POSTGRES_IMAGE_NAME, value: '"+operand+"'}\n        - name: OPERATOR_IMAGE_NAME\n",
	).Replace(releasedImage.ReplaceAllString(string(released), operatorImage))
	file := n.config("operator.yaml")
	if err := os.WriteFile(file, []byte(manifest), 0o644); err != nil {
		return err
	}
	return n.run(ctx, "kubectl", "create", "--validate=false", "--filename", file)
}

// awaitOperator returns when the operator's webhooks admit a Cluster.
func (n *Node) awaitOperator(ctx context.Context) error {
	if !hasOperator(n.Lab.Tools) {
		return nil
	}
	const cluster = "{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, metadata: {name: trial, namespace: default}, spec: {storage: {size: 1Gi}}}"
	file := n.config("trial.yaml")
	if err := os.WriteFile(file, []byte("---\n"+cluster), 0o644); err != nil {
		return err
	}
	var complaint error
	err := wait.PollUntilContextTimeout(ctx, time.Second, rolloutTimeout, true, func(context.Context) (bool, error) {
		complaint = n.run(ctx, "kubectl", "create", "--dry-run=server", "--validate=false", "--filename", file)
		return complaint == nil, nil
	})
	if err != nil {
		pods, _ := n.Command(ctx, "kubectl", "describe", "pods", "--namespace", operatorNamespace).CombinedOutput()
		return fmt.Errorf("waiting for CloudNativePG: %w\n%s", errors.Join(err, complaint), pods)
	}
	return nil
}
