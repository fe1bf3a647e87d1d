package backup

import (
	"cmp"
	"context"
	"errors"
	"slices"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// hasRecordsToCarry reports whether a namespace is known to need its carrier, also in a restore.
func (s *Session) hasRecordsToCarry(namespace string) bool {
	found, _ := s.surveyOf(namespace) // CarriersFor reports the error.
	return found != nil && (found.snapshots != nil || len(found.leftOut) > 0)
}

func (s *Session) surveyOrReport(namespace string) *surveyed {
	found, err := s.surveyOf(namespace)
	if err != nil && s.said.StoreFirst("survey of "+namespace, true) {
		s.logGap(records.GapSnapshot, namespace, "").Errorf("The VolumeSnapshots of namespace %s are not in this backup: %v", namespace, err)
	}
	return found
}

// Carrier puts the records of a namespace's snapshots on the carrier's archived copy, and the claims that may have dropped out.
func (s *Session) Carrier(ctx context.Context, item *unstructured.Unstructured) error {
	records.StripCarrier(item)
	namespace := item.GetNamespace()
	found := s.surveyOrReport(namespace)
	if found == nil {
		return nil
	}
	recorded, expected := found.snapshots.await(), s.expectedClaims(found)
	if !s.hasRecordsToCarry(namespace) && len(expected) == 0 {
		return nil
	}
	s.warnIfDeleted(ctx, found)
	// With this annotation, anyone who can edit the ConfigMap could drop the records.
	kube.Unannotate(item, velerov1.SkipFromBackupAnnotation)
	if len(expected) > 0 {
		if err := records.WriteExpected(item, s.identity, expected); err != nil {
			s.logIn(namespace).Warnf("A restore of namespace %s will not notice a claim that dropped out of this backup: %v", namespace, err)
		}
	}
	return s.writeSnapshotRecords(item, recorded)
}

func (s *Session) writeSnapshotRecords(item *unstructured.Unstructured, recorded []records.Snapshot) error {
	namespace := item.GetNamespace()
	err := records.WriteCarrier(item, s.identity, recorded)
	if errors.Is(err, records.ErrTooLarge) && records.WriteCarrier(item, s.identity, withoutOwners(recorded)) == nil {
		s.logIn(namespace).Warnf("The VolumeSnapshots of namespace %s are in this backup without their owners: %v. Split the backup with --selector", namespace, err)
		return nil
	}
	if errors.Is(err, records.ErrTooLarge) {
		slices.SortStableFunc(recorded, func(a, b records.Snapshot) int { return cmp.Compare(weight(a), weight(b)) })
	}
	for errors.Is(err, records.ErrTooLarge) && len(recorded) > 0 {
		// The heaviest go first, a tenth at a time, so that one snapshot's annotations do not cost the rest.
		fitting := len(recorded) * 9 / 10
		for _, dropped := range recorded[fitting:] {
			s.logGap(records.GapSnapshot, namespace, dropped.Name).
				Errorf("VolumeSnapshot %s/%s is not in this backup: %v. Shorten its annotations, or split the backup with --selector", namespace, dropped.Name, err)
		}
		recorded = recorded[:fitting]
		err = records.WriteCarrier(item, s.identity, recorded)
	}
	return err
}

// withoutOwners gives up what relinking needs, which is better than to give up snapshots. UIDs hardly compress.
func withoutOwners(recorded []records.Snapshot) []records.Snapshot {
	lighter := slices.Clone(recorded)
	for i := range lighter {
		lighter[i].UID, lighter[i].Owners = "", nil
	}
	return lighter
}

func weight(snapshot records.Snapshot) int {
	total := 0
	for _, owner := range snapshot.Owners {
		total += owner.Size()
	}
	for _, metadata := range []map[string]string{snapshot.Labels, snapshot.Annotations} {
		for key, value := range metadata {
			total += len(key) + len(value)
		}
	}
	return total
}
