package controller

import (
	"context"
	"fmt"

	"github.com/sirupsen/logrus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"

	"github.com/holdfast-dev/holdfast/internal/controller/holds"
	"github.com/holdfast-dev/holdfast/internal/controller/retention"
	"github.com/holdfast-dev/holdfast/internal/controller/rights"
	"github.com/holdfast-dev/holdfast/internal/controller/trash"
)

// checkRights fails at once, where a watch that is forbidden would retry in silence.
// Retention alone is a use of its own, so it runs without the rights to settle holds.
// It fills in the kinds of workload that retention may read.
func checkRights(ctx context.Context, config *rest.Config, log logrus.FieldLogger, options *Options) (settleHolds bool, err error) {
	const wayOut = "Bind the ClusterRole holdfast-controller to this account"
	reviews, err := newReviews(config)
	if err != nil {
		return false, err
	}
	if options.RetentionOn {
		missing, err := rights.Missing(ctx, reviews, options.Retention.Namespace, retention.Rights)
		if err != nil {
			return false, err
		}
		if missing != "" {
			return false, fmt.Errorf("retention needs the right to %s. %s", missing, wayOut)
		}
		options.Retention.WorkloadKinds, err = retention.ReadableWorkloadKinds(ctx, reviews, log, options.Retention.Namespace)
		if err != nil {
			return false, err
		}
	}
	missing, err := rights.Missing(ctx, reviews, metav1.NamespaceAll, holds.Rights)
	switch {
	case err != nil:
		return false, err
	case missing == "":
		return true, warnOfGroupRights(ctx, reviews, log)
	case !options.RetentionOn:
		return false, fmt.Errorf("releasing the snapshots of deleted backups needs the right to %s. %s", missing, wayOut)
	}
	log.Warnf("Only retention runs. Releasing the snapshots of deleted backups needs the cluster-wide right to %s. %s, and restart", missing, wayOut)
	return false, nil
}

func warnOfGroupRights(ctx context.Context, reviews *authorizationclient.AuthorizationV1Client, log logrus.FieldLogger) error {
	missing, err := rights.Missing(ctx, reviews, metav1.NamespaceAll, holds.GroupRights)
	if missing != "" {
		log.Warnf("Group snapshots that nothing needs stay until a backup is deleted, or holdfast snapshots release is run. Removing them needs the cluster-wide right to %s. Apply this release's deploy/rbac", missing)
	}
	return err
}

// checkTrashRights lets the controller run without the trash, as the role of an older release lacks its rights.
// With --trash that is an error: somebody counts on the protection.
func checkTrashRights(ctx context.Context, config *rest.Config, log logrus.FieldLogger, options Options) (runTrash bool, err error) {
	const wayOut = "Apply this release's deploy/rbac, and restart"
	reviews, err := newReviews(config)
	if err != nil {
		return false, err
	}
	missing, err := rights.Missing(ctx, reviews, metav1.NamespaceAll, trash.Rights)
	switch {
	case err != nil || missing == "":
		return err == nil, err
	case options.TrashWindow > 0:
		return false, fmt.Errorf("--trash needs the cluster-wide right to %s. %s", missing, wayOut)
	}
	log.Warnf("The trash is off: no new volume is protected, and none is destroyed. It needs the cluster-wide right to %s. %s", missing, wayOut)
	return false, nil
}

func newReviews(config *rest.Config) (*authorizationclient.AuthorizationV1Client, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1
	return authorizationclient.NewForConfig(config)
}
