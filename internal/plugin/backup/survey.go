package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// mostListedByName is the number of namespaces above which one list of the whole cluster costs less than one for each.
const mostListedByName = 8

// survey has each namespace that the backup includes, by name. It is taken before any claim's
// turn, because a namespace can be deleted while the backup is busy with another.
type survey map[string]*surveyed

// surveyed is what one namespace had when the survey was taken.
type surveyed struct {
	namespace *corev1.Namespace
	claims    []*corev1.PersistentVolumeClaim
	// leftOut are the claims in use that Velero skips, because they are being deleted.
	leftOut   []records.ExpectedClaim
	snapshots *userSnapshots
	groups    snapshots.UserGroups
}

// Start takes the survey, unless an earlier item did. If that fails, the next item
// tries again, and the last that needs it for a namespace reports the error.
func (s *Session) Start() { _, _ = s.survey() }

func (s *Session) takeSurvey(ctx context.Context) (survey, error) {
	settings, err := s.settings()
	if err != nil {
		return nil, err
	}
	listed, err := s.listContents(ctx, settings.filter)
	if err != nil {
		return nil, err
	}
	// Read last, so that a namespace that is whole now was whole during every list, Velero's too.
	namespaces, err := s.listNamespaces(ctx)
	if err != nil {
		return nil, err
	}
	taken := survey{}
	for _, namespace := range namespaces {
		if settings.filter.IncludesNamespace(namespace.Name) {
			taken[namespace.Name] = &surveyed{namespace: &namespace}
		}
	}
	s.noteUserGroups(ctx, settings.filter, taken, listed)
	s.holdUserSnapshots(ctx, settings, taken, listed.snapshots)
	for _, claim := range listed.claims {
		if found := taken[claim.Namespace]; found != nil {
			found.claims = append(found.claims, &claim)
		}
	}
	for _, found := range taken {
		s.reportIfTerminating(found.namespace)
		found.leftOut = s.reportTerminatingClaims(ctx, settings.filter, found)
	}
	for _, name := range filters.NamedNamespaces(s.backup) {
		if taken[name] == nil && settings.filter.IncludesNamespace(name) {
			s.warnOnce(name, "Namespace %s does not exist, so this backup has nothing of it. If it was deleted, restore it from an earlier backup", name)
		}
	}
	return taken, nil
}

// surveyOf returns what a namespace had, or nil if it had gone or is not in the backup.
func (s *Session) surveyOf(namespace string) (*surveyed, error) {
	taken, err := s.survey()
	return taken[namespace], err
}

// listScopes returns the namespaces to list one by one, or "" for the whole cluster.
func (s *Session) listScopes() []string {
	named := filters.NamedNamespaces(s.backup)
	if len(named) == 0 || len(named) < len(s.backup.Spec.IncludedNamespaces) || len(named) > mostListedByName {
		return []string{""}
	}
	return slices.Compact(slices.Sorted(slices.Values(named)))
}

type listedContents struct {
	claims    []corev1.PersistentVolumeClaim
	snapshots []*holds.Snapshot
	groups    snapshots.UserGroups
}

func (s *Session) listContents(ctx context.Context, filter *filters.Filter) (listedContents, error) {
	var listed listedContents
	for _, scope := range s.listScopes() {
		if filter.Snapshots {
			found, err := snapshots.ListUserSnapshots(ctx, s.Client, scope)
			if err != nil {
				return listed, err
			}
			// Read second, so that every member that was listed has its group here.
			groups, err := snapshots.ListUserGroups(ctx, s.Client, scope)
			if err != nil {
				return listed, err
			}
			listed.snapshots, listed.groups = append(listed.snapshots, found...), append(listed.groups, groups...)
		}
		if filter.Claims {
			found, err := kube.ListAll(ctx, s.Client, func(list *corev1.PersistentVolumeClaimList) []corev1.PersistentVolumeClaim { return list.Items }, client.InNamespace(scope))
			if err != nil {
				return listed, fmt.Errorf("listing claims: %w", err)
			}
			listed.claims = append(listed.claims, found...)
		}
	}
	return listed, nil
}

func (s *Session) listNamespaces(ctx context.Context) ([]corev1.Namespace, error) {
	var namespaces []corev1.Namespace
	var errs []error
	for _, scope := range s.listScopes() {
		var options []client.ListOption
		if scope != "" {
			options = append(options, client.MatchingFields{"metadata.name": scope})
		}
		found, err := kube.ListAll(ctx, s.Client, func(list *corev1.NamespaceList) []corev1.Namespace { return list.Items }, options...)
		namespaces, errs = append(namespaces, found...), append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("listing namespaces: %w", err)
	}
	return namespaces, nil
}
