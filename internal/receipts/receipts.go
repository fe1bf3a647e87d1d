// Package receipts lets the controller tell the plugin which of a deleted backup's snapshots it has taken on.
//
// The controller is often done before Velero has downloaded the backup and called the plugin. The plugin would then find
// records of snapshots that have no content, as it does in another cluster, and make a content for each only to destroy it.
// A receipt is an Event on the Backup. Without one the plugin does that needless work, and nothing worse.
package receipts

import (
	"context"
	"fmt"
	"slices"
	"strings"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/keys"
)

// mostInOne keeps an Event's annotation below the API server's limit of 256 KiB.
const mostInOne = 5000

// Receipt has a digest of each handle.
type Receipt map[string]bool

// Has reports whether the controller found the backup's hold on a snapshot, and so sees to it.
func (r Receipt) Has(handle holds.Handle) bool { return r[digest(handle)] }

func digest(handle holds.Handle) string {
	return kube.Digest(handle.Driver, handle.ID, fmt.Sprint(handle.IsGroup))
}

// Write must come before the holds go: whoever then misses a hold finds the receipt.
func Write(ctx context.Context, c client.Writer, backup *velerov1.Backup, handles map[holds.Handle]bool) error {
	var digests []string
	for handle := range handles {
		digests = append(digests, digest(handle))
	}
	slices.Sort(digests)
	for some := range slices.Chunk(digests, mostInOne) {
		event := &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Namespace: backup.Namespace, GenerateName: "holdfast-released-", Annotations: map[string]string{keys.Released: strings.Join(some, ",")}},
			InvolvedObject: corev1.ObjectReference{APIVersion: velerov1.SchemeGroupVersion.String(), Kind: "Backup", Namespace: backup.Namespace, Name: backup.Name, UID: backup.UID},
			Type:           corev1.EventTypeNormal, Reason: "ReleasingSnapshots", Message: fmt.Sprintf("The controller is releasing %d snapshots that this backup took", len(some)),
			Source: corev1.EventSource{Component: "holdfast"}, FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(), Count: 1,
		}
		if err := c.Create(ctx, event); err != nil {
			return fmt.Errorf("recording an Event on Backup %s: %w", kube.Name(backup), err)
		}
	}
	return nil
}

// Read joins a Backup's receipts. They are in Velero's namespace, where no tenant can write.
func Read(ctx context.Context, c client.Reader, backup *velerov1.Backup) (Receipt, error) {
	var events corev1.EventList
	if err := c.List(ctx, &events, client.InNamespace(backup.Namespace), client.MatchingFields{"involvedObject.uid": string(backup.UID)}); err != nil {
		return nil, fmt.Errorf("listing the Events of Backup %s: %w", kube.Name(backup), err)
	}
	receipt := Receipt{}
	for _, event := range events.Items {
		for digest := range strings.SplitSeq(event.Annotations[keys.Released], ",") {
			receipt[digest] = true
		}
	}
	return receipt, nil
}
