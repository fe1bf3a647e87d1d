package node

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/holdfast-dev/holdfast/e2e/lab"
)

// WriteEnv writes a file that a shell on the host can source. Its kubectl, velero, holdfast and helm enter the node's network.
func (n *Node) WriteEnv(path string) error {
	folder := filepath.Join(n.Lab.Dir, "enter")
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	tools := n.Lab.Tools
	for _, program := range []string{"kubectl", "velero", "holdfast", "helm"} {
		if tools.Path(program) == "" {
			continue
		}
		script := fmt.Sprintf("#!/bin/sh\nNO_PROXY=%s exec %s --target %s --net %s \"$@\"\n",
			address, lab.Quote(tools.Path("nsenter")), os.Getenv(pidVariable), lab.Quote(tools.Path(program)))
		if err := os.WriteFile(filepath.Join(folder, program), []byte(script), 0o755); err != nil {
			return err
		}
	}
	return n.WriteEnvFor(path, folder)
}
