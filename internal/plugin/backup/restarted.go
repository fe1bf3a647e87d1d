package backup

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// earlierCutPatience is short, as a pod may be frozen meanwhile.
const earlierCutPatience = 2 * time.Second

// dropEarlierCuts frees what a plugin process that died in this backup had cut of a claim, and that this one has cut again.
// If it fails, those snapshots go with the backup.
func (s *Session) dropEarlierCuts(ctx context.Context, claim *corev1.PersistentVolumeClaim, recorded *records.Storage) {
	if recorded == nil || !recorded.Cut || s.finalizing() {
		return
	}
	settings, err := s.settings()
	if err != nil || !settings.restarted {
		return
	}
	released, err := s.Ledger.ReleaseEarlierCuts(ctx, s.hold.ID, client.ObjectKeyFromObject(claim), holds.Handle{Driver: recorded.Driver, ID: recorded.Handle})
	if err == nil && len(released) > 0 {
		only := holds.Among(released)
		_, err = s.Ledger.Settle(ctx, holds.SettleOptions{Only: only, Await: only, Patience: earlierCutPatience, Report: holds.LogSteps(s.Log)})
	}
	if err != nil {
		s.logIn(claim.Namespace).Infof("%s: a spare snapshot may stay until this backup is deleted: %v", kube.Name(claim), err)
	}
}
