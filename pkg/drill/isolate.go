package drill

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const podSecurityLabel = "pod-security.kubernetes.io/enforce"

// makeScratch makes the namespace here, so that it gets none of the labels with which the original is put into service.
func (d *drill) makeScratch(ctx context.Context) error {
	namespace := &corev1.Namespace{ObjectMeta: d.meta("", d.name())}
	if level := podSecurityLevel(d.contents.Namespaces[d.Namespace]); d.VerifyPod != "" && level != "" {
		namespace.Labels[podSecurityLabel] = level
	}
	if err := d.client.Create(ctx, namespace); err != nil {
		return fmt.Errorf("creating the scratch namespace: %w", err)
	}
	if d.VerifyPod == "" {
		return nil
	}
	return d.cutOffNetwork(ctx)
}

// podSecurityLevel is the level that the original enforced, but never a laxer one than baseline. With "" the cluster's default applies, as it did there.
func podSecurityLevel(original *corev1.Namespace) string {
	if original == nil {
		return ""
	}
	if level := original.Labels[podSecurityLabel]; level != "privileged" {
		return level
	}
	return "baseline"
}

// cutOffNetwork keeps a restored database from finding its primary, or its archive. It comes before the restore, so that the
// network has applied it by the time that a pod starts. The tenant's own policies, which could allow more, are not restored.
func (d *drill) cutOffNetwork(ctx context.Context) error {
	err := d.client.Create(ctx, &networkingv1.NetworkPolicy{
		ObjectMeta: d.meta(d.name(), "deny-all"),
		Spec:       networkingv1.NetworkPolicySpec{PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress}},
	})
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("--verify-pod needs the right to create networkpolicies.networking.k8s.io in any namespace, which deploy/drill grants: %w", err)
	}
	if err != nil {
		return fmt.Errorf("cutting the scratch namespace off from the network: %w", err)
	}
	return nil
}
