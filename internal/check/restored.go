package check

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// findClaimsWithoutData names the restored claims that did not get their data. A late-binding claim can show that long after its restore has ended.
func (c *Checker) findClaimsWithoutData(ctx context.Context, report *Report, claims []*corev1.PersistentVolumeClaim) error {
	for _, claim := range claims {
		if !snapshots.OwedData(claim) {
			continue
		}
		// check ran with fewer rights before it had this finding, and still must.
		inspector := snapshots.Inspector{Client: c.Client, OnDenied: func(string) {}}
		if claim.Status.Phase == corev1.ClaimBound {
			// Nothing about it is changing, so the lists that all namespaces share will do.
			inspector.Client = c.library.Client
		}
		facts, err := inspector.Claim(ctx, claim.Namespace, claim.Name, snapshots.Origin{})
		if err != nil {
			return err
		}
		verdict := snapshots.JudgeClaim(facts, time.Now())
		if verdict.State == snapshots.StateFailed && facts.Claim != nil && snapshots.OwedData(facts.Claim) {
			report.find("RestoredWithoutData", claim.Namespace, "%s", snapshots.WithoutDataMessage(facts.Claim, verdict))
		}
	}
	return nil
}
