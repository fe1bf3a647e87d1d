// Package lease names the Lease by which the controller's replicas take turns, and sees to it that an uninstall removes it.
package lease

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
)

var names = regexp.MustCompile(`^holdfast-[0-9a-f]{20}$`)

// Name returns the name of the Lease of controllers that have the same job.
func Name(job ...string) string { return "holdfast-" + kube.Digest(job...) }

// IsName reports whether Name may have returned a name.
func IsName(name string) bool { return names.MatchString(name) }

// TieToAccount makes the ServiceAccount that the controller runs as an owner of its Lease, which it creates if need be.
// No manifest has the Lease, so Helm and kubectl would leave it behind. Kubernetes deletes it with its last owner.
// An empty namespace is the account's. It does nothing for a person, or for an account of another namespace, which cannot be an owner.
func TieToAccount(ctx context.Context, config *rest.Config, c client.Client, namespace, name string) error {
	reviews, err := authenticationclient.NewForConfig(config)
	if err != nil {
		return err
	}
	review, err := reviews.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("asking the API server whose account this is: %w", err)
	}
	return tie(ctx, c, review.Status.UserInfo, namespace, name)
}

func tie(ctx context.Context, c client.Client, user authenticationv1.UserInfo, namespace, name string) error {
	qualified, isAccount := strings.CutPrefix(user.Username, "system:serviceaccount:")
	home, account, _ := strings.Cut(qualified, ":")
	if !isAccount || user.UID == "" || namespace != "" && namespace != home {
		return nil
	}
	owner := metav1.OwnerReference{APIVersion: "v1", Kind: "ServiceAccount", Name: account, UID: types.UID(user.UID)}
	anotherReplicaWrote := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	return retry.OnError(retry.DefaultRetry, anotherReplicaWrote, func() error {
		lease, err := kube.Find[coordinationv1.Lease](ctx, c, home, name)
		switch {
		case err != nil:
			return err
		case lease == nil:
			// It has no holder, so the election takes it at once.
			return c.Create(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: name, OwnerReferences: []metav1.OwnerReference{owner}}})
		case slices.ContainsFunc(lease.OwnerReferences, func(has metav1.OwnerReference) bool { return has.UID == owner.UID }):
			return nil
		}
		lease.OwnerReferences = append(lease.OwnerReferences, owner)
		return c.Update(ctx, lease)
	})
}
