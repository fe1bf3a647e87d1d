// Package scope says which objects one backup or restore has told Holdfast to leave alone.
package scope

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/plugin"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/overrides"
)

// Scope is safe for concurrent use.
type Scope struct {
	host *plugin.Host
	// Problems are the settings of the run and the ConfigMap that do not parse. Each names its object.
	Problems []error

	// unmanaged is why the whole run is left alone, if it is.
	unmanaged  string
	disabled   overrides.Disabled
	api        func() (*kube.API, error)
	spellings  *kube.Memo[schema.GroupKind, []string]
	namespaces kube.Memo[string, bool]
}

// New reads the overrides of a Backup or Restore, which kind names, and the ConfigMap. A Schedule passes its own on to its Backups.
func New(host *plugin.Host, kind string, run metav1.Object) *Scope {
	s := &Scope{host: host, spellings: &kube.Memo[schema.GroupKind, []string]{}}
	s.api = kube.Once(func() (*kube.API, error) { return kube.Discover(host.Discovery) })
	if host.ConfigErr != nil {
		s.Problems = append(s.Problems, host.ConfigErr)
	}
	title := kind + " " + run.GetName()
	if unmanaged, err := overrides.Unmanaged(run.GetAnnotations()); err != nil {
		s.Problems = append(s.Problems, fmt.Errorf("%s: %w", title, err))
	} else if unmanaged {
		s.unmanaged = title + " is unmanaged"
	}
	var err error
	if s.disabled, err = overrides.ParseDisabled(run.GetAnnotations()[keys.DisabledResources]); err != nil {
		s.Problems = append(s.Problems, fmt.Errorf("%s: %s is refused: %w", title, keys.DisabledResources, err))
	}
	s.disabled = append(s.disabled, host.Config.Disabled...)
	return s
}

// HandsOff returns why an object is left alone, or "". It lives in the namespace live, which a restore may have mapped.
// With an error, the reason still stands: a setting that cannot be read leaves the object managed.
func (s *Scope) HandsOff(ctx context.Context, kind schema.GroupKind, object metav1.Object, live string) (string, error) {
	if s.unmanaged != "" {
		return s.unmanaged, nil
	}
	unmanaged, objectErr := overrides.Unmanaged(object.GetAnnotations())
	if unmanaged {
		return "it is annotated unmanaged", nil
	}
	unmanaged, namespaceErr := s.namespaceUnmanaged(ctx, live)
	if unmanaged {
		return "its namespace is unmanaged", nil
	}
	if len(s.disabled) == 0 {
		return "", errors.Join(objectErr, namespaceErr)
	}
	spellings, err := s.Spellings(kind)
	if err == nil && s.disabled.Has(overrides.Object{Spellings: spellings, Namespaces: []string{object.GetNamespace(), live}, Name: object.GetName()}) {
		return "disabled-resources lists it", nil
	}
	return "", errors.Join(objectErr, namespaceErr, err)
}

// Spellings returns the lower-case ways in which a setting may name a kind.
func (s *Scope) Spellings(kind schema.GroupKind) ([]string, error) {
	return s.spellings.Get(kind, func() ([]string, error) { return s.discoverSpellings(kind) })
}

// discoverSpellings asks again for a kind that the run's first discovery lacks:
// its group may not have answered then, or a restore may have created its CRD since.
func (s *Scope) discoverSpellings(kind schema.GroupKind) ([]string, error) {
	api, err := s.api()
	if err != nil {
		return nil, err
	}
	if _, served := api.Resource(kind); served {
		return api.Spellings(kind), nil
	}
	api, err = kube.Discover(s.host.Discovery)
	if err != nil {
		return nil, err
	}
	if _, served := api.Resource(kind); !served {
		for version, cause := range api.Silent {
			if schema.FromAPIVersionAndKind(version, kind.Kind).GroupKind() == kind {
				return nil, fmt.Errorf("API %s does not answer: %s", version, cause)
			}
		}
	}
	return api.Spellings(kind), nil
}

// namespaceUnmanaged remembers what a namespace says, and tells only the first caller of a mode that does not parse.
// A read that failed is not remembered: the next caller tries again.
func (s *Scope) namespaceUnmanaged(ctx context.Context, name string) (bool, error) {
	if name == "" {
		return false, nil
	}
	var modeErr error
	unmanaged, readErr := s.namespaces.Get(name, func() (bool, error) {
		namespace, err := kube.Find[corev1.Namespace](ctx, s.host.Client, "", name)
		if namespace == nil {
			return false, err
		}
		var unmanaged bool
		unmanaged, modeErr = overrides.Unmanaged(namespace.Annotations)
		return unmanaged, nil
	})
	if err := errors.Join(readErr, modeErr); err != nil {
		return false, fmt.Errorf("namespace %s: %w", name, err)
	}
	return unmanaged, nil
}

// Exempts is HandsOff for an object whose turn is still to come, and whose namespace may not exist yet.
// It remembers nothing of the namespace, and reports nothing.
func (s *Scope) Exempts(ctx context.Context, kind schema.GroupKind, object metav1.Object, live string) bool {
	forgetful := &Scope{host: s.host, unmanaged: s.unmanaged, disabled: s.disabled, api: s.api, spellings: s.spellings}
	reason, _ := forgetful.HandsOff(ctx, kind, object, live)
	return reason != ""
}
