package node

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
)

// pauseForCuts makes each cut one instant, as a disk's snapshot is. The driver copies file by file, and a database that
// wrote meanwhile would not start from the copy.
func (n *Node) pauseForCuts(ctx context.Context) error {
	// A paused container takes no exec, so a backup hook beside a cut would fail. Only the operator's tests need this.
	if !hasOperator(n.Lab.Tools) {
		return nil
	}
	var oneAtATime sync.Mutex
	n.Lab.Storage.AroundCuts(func(namespace string, cut func() error) error {
		oneAtATime.Lock()
		defer oneAtATime.Unlock()
		return n.whilePaused(ctx, namespace, cut)
	})
	return nil
}

func (n *Node) whilePaused(ctx context.Context, namespace string, cut func() error) (err error) {
	filter := fmt.Sprintf(`labels."io.kubernetes.pod.namespace"==%q,labels."io.cri-containerd.kind"==container`, namespace)
	containers, err := n.Command(ctx, "ctr", "--namespace", containerdNamespace, "containers", "list", "--quiet", filter).Output()
	if err != nil {
		return fmt.Errorf("listing the containers of namespace %s: %w", namespace, err)
	}
	for _, container := range strings.Fields(string(containers)) {
		pauseErr := n.run(ctx, "ctr", "--namespace", containerdNamespace, "tasks", "pause", container)
		// A container that has ended has no task.
		if pauseErr != nil && strings.Contains(pauseErr.Error(), "not found") {
			continue
		}
		if pauseErr != nil {
			return pauseErr
		}
		defer func() {
			err = errors.Join(err, n.run(ctx, "ctr", "--namespace", containerdNamespace, "tasks", "resume", container))
		}()
	}
	return cut()
}
