package recovery

import (
	"context"
	"fmt"
	"slices"
	"time"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/internal/velero/phases"
	"github.com/holdfast-dev/holdfast/internal/velero/restores"
	"github.com/holdfast-dev/holdfast/internal/volumes"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// restore runs one Restore to its end, and returns what did not come back.
func (r *Recoverer) restore(ctx context.Context, p *Plan, restore restorePlan) ([]string, error) {
	// A Restore's name becomes a label's value.
	name := fmt.Sprintf("recover-%.45s-%s", p.Target, rand.String(5))
	request, policy := p.restoreRequest(restore, name)
	if err := r.introduceClaims(ctx, p, restore, request); err != nil {
		return nil, err
	}
	if policy != nil {
		if err := client.IgnoreAlreadyExists(r.Client.Create(ctx, policy)); err != nil {
			return nil, fmt.Errorf("creating ConfigMap %s for a Restore: %w", kube.Name(policy), err)
		}
	}
	if err := client.IgnoreAlreadyExists(r.Client.Create(ctx, request)); err != nil {
		return nil, fmt.Errorf("creating a Restore of backup %s: %w", restore.backup.Name, err)
	}
	p.Restores = append(p.Restores, name)
	what := "the other objects"
	if restore.onlyClaims {
		what = "PVCs"
	} else if len(p.jobsOf(restore)) > 0 {
		what = "PVCs and the other objects"
	}
	r.Say("Restoring %s from backup %s, as Restore %s.", what, restore.backup.Name, name)
	inspector := snapshots.Inspector{Client: r.Client, Since: time.Now()}
	var looked time.Time
	var cause string
	ended, err := restores.Await(ctx, r.Client, request, func() (_ string, err error) {
		if time.Since(looked) >= followEvery {
			looked = time.Now()
			cause, err = r.followClaims(ctx, p, restore, inspector)
		}
		return cause, err
	})
	if err != nil {
		return nil, err
	}
	failures, err := restores.Failures(ctx, r.Client, restore.backup.Backup, ended, r.Download)
	if err != nil {
		return nil, fmt.Errorf("restore %s: %w", name, err)
	}
	r.noteOwnerless(ctx, p, restore, ended)
	for i, failure := range failures {
		failures[i] = "Restore " + name + ": " + failure
	}
	return failures, nil
}

// followEvery spares the API server: a Restore changes with every item.
const followEvery = 3 * time.Second

// followClaims returns an error of storage's that a running Restore waits out, or "".
// It gives a node to the late-binding claims that Velero's data mover is to fill, and that no pod will.
func (r *Recoverer) followClaims(ctx context.Context, p *Plan, restore restorePlan, inspector snapshots.Inspector) (cause string, _ error) {
	var claims corev1.PersistentVolumeClaimList
	if err := r.Client.List(ctx, &claims, client.InNamespace(restore.into)); err != nil {
		return "", fmt.Errorf("listing the PVCs of namespace %s: %w", restore.into, err)
	}
	restored := p.jobsOf(restore)
	for _, claim := range claims.Items {
		one := p.job(claim.Name)
		if claim.Status.Phase == corev1.ClaimBound || !slices.Contains(restored, one) {
			continue
		}
		mounted := slices.ContainsFunc(p.podsOf(restore.backup), func(pod archive.Pod) bool { return slices.Contains(pod.Claims, one.Name) })
		if one.cover() == records.CoverDataMover && (restore.onlyClaims || !mounted) {
			if err := r.giveNode(ctx, one, &claim); err != nil {
				return "", err
			}
		}
		if cause != "" {
			continue
		}
		facts, err := inspector.Claim(ctx, restore.into, one.Name, one.originInBackup())
		if err != nil {
			return "", err
		}
		if verdict := snapshots.JudgeClaim(facts, time.Now()); verdict.State == snapshots.StateErring {
			cause = "PVC " + one.Name + ": " + verdict.Cause
		}
	}
	return cause, nil
}

func (r *Recoverer) giveNode(ctx context.Context, one *job, claim *corev1.PersistentVolumeClaim) error {
	return volumes.GiveNode(ctx, r.Client, claim, one.source.Manifest.Annotations[volumes.SelectedNode])
}

// earlierRestores returns those that recoveries into a namespace have made. A cluster without Velero has none.
func (r *Recoverer) earlierRestores(ctx context.Context, target string) ([]velerov1.Restore, error) {
	var earlier velerov1.RestoreList
	err := r.Client.List(ctx, &earlier, client.InNamespace(r.VeleroNamespace), client.MatchingLabels{keys.RecoveryOf: target})
	if err != nil && !kube.NotServed(err) {
		return nil, fmt.Errorf("listing Restores: %w", err)
	}
	return earlier.Items, nil
}

// AwaitEarlierRestores waits for the Restores that an interrupted run left with Velero. A plan made meanwhile would soon be out of date.
func (r *Recoverer) AwaitEarlierRestores(ctx context.Context, target string) error {
	earlier, err := r.earlierRestores(ctx, target)
	if err != nil {
		return err
	}
	for _, restore := range earlier {
		if phases.RestoreEnded(&restore) {
			continue
		}
		r.Say("Waiting for Restore %s, which an earlier recovery made.", restore.Name)
		if _, err := restores.Await(ctx, r.Client, &restore, func() (string, error) { return "", nil }); err != nil {
			return err
		}
	}
	return nil
}

// removePolicies deletes the ConfigMaps of this run's Restores and of earlier ones', which have all ended.
func (r *Recoverer) removePolicies(ctx context.Context, p *Plan) error {
	if len(p.Restores) == 0 {
		return nil
	}
	var policies corev1.ConfigMapList
	if err := r.Client.List(ctx, &policies, client.InNamespace(r.VeleroNamespace), client.MatchingLabels{keys.RecoveryOf: p.Target}); err != nil {
		return fmt.Errorf("listing the Restores' ConfigMaps: %w", err)
	}
	for i := range policies.Items {
		if err := client.IgnoreNotFound(r.Client.Delete(ctx, &policies.Items[i])); err != nil {
			return fmt.Errorf("deleting ConfigMap %s: %w", kube.Name(&policies.Items[i]), err)
		}
	}
	return nil
}
