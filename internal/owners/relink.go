package owners

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/destroy"
	"github.com/holdfast-dev/holdfast/internal/kube"
)

// maxWrites bounds one attempt at a child that something else keeps changing. Two are enough for any other.
const maxWrites = 10

var errKeepsChanging = errors.New("something keeps changing it, or removing its owners")

// Relinker carries out links. It reads metadata only, and is safe for concurrent use.
type Relinker struct {
	Client   client.Client
	Restores Restores

	tethers kube.Memo[string, metav1.OwnerReference]
}

// Relink gives a child its owners, or returns why it must stay without them. After an error, call it again.
func (r *Relinker) Relink(ctx context.Context, link Link) (ownerless string, _ error) {
	child, err := Find(ctx, r.Client, link.Child)
	if err != nil {
		return "", err
	}
	for range maxWrites {
		found, err := r.gather(ctx, link, child)
		if err != nil {
			return "", err
		}
		next := decide(found)
		if next.write == "" {
			return next.ownerless, nil
		}
		err = destroy.Owners(ctx, r.Client, child, next.references, next.write)
		switch {
		case apierrors.IsConflict(err), apierrors.IsNotFound(err):
			child, err = Find(ctx, r.Client, link.Child)
		case err == nil && next.ownerless != "":
			return next.ownerless, nil
		}
		if err != nil {
			return "", err
		}
	}
	return "", errKeepsChanging
}

func (r *Relinker) gather(ctx context.Context, link Link, child *metav1.PartialObjectMetadata) (facts, error) {
	found := facts{Link: link, restores: r.Restores, child: child}
	if child == nil {
		return found, nil
	}
	for _, owner := range link.Owners {
		live, err := r.findOwner(ctx, owner)
		if err != nil {
			return found, err
		}
		found.owners = append(found.owners, live)
	}
	var err error
	found.tether, err = r.tetherIn(ctx, cmp.Or(link.Child.Namespace, metav1.NamespaceSystem))
	return found, err
}

// findOwner prefers the version that the reference had. This cluster may not serve it any more.
func (r *Relinker) findOwner(ctx context.Context, owner Owner) (*metav1.PartialObjectMetadata, error) {
	if owner.ReferredToAs != "" {
		referred := owner.Object
		referred.APIVersion = owner.ReferredToAs
		if live, err := Find(ctx, r.Client, referred); live != nil || err != nil {
			return live, err
		}
	}
	return Find(ctx, r.Client, owner.Object)
}

func (r *Relinker) tetherIn(ctx context.Context, name string) (metav1.OwnerReference, error) {
	return r.tethers.Get(name, func() (metav1.OwnerReference, error) {
		namespace := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kube.NamespaceKind.Kind}}
		if err := r.Client.Get(ctx, client.ObjectKey{Name: name}, namespace); err != nil {
			return metav1.OwnerReference{}, fmt.Errorf("reading namespace %s: %w", name, err)
		}
		return metav1.OwnerReference{APIVersion: "v1", Kind: kube.NamespaceKind.Kind, Name: name, UID: namespace.UID}, nil
	})
}

// Find returns the metadata of what has an object's name, or nil. A kind that is not served has no objects.
func Find(ctx context.Context, c client.Reader, object Object) (*metav1.PartialObjectMetadata, error) {
	kind := metav1.TypeMeta{APIVersion: object.APIVersion, Kind: object.Kind}
	live := &metav1.PartialObjectMetadata{TypeMeta: kind}
	err := c.Get(ctx, client.ObjectKey{Namespace: object.Namespace, Name: object.Name}, live)
	if kube.NotServed(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", object, err)
	}
	live.TypeMeta = kind
	return live, nil
}

// Refused reports whether an error of Relink's is one that waiting does not cure.
func Refused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsMethodNotSupported(err) || errors.Is(err, errKeepsChanging)
}
