package records

import (
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Group is the group in storage that a snapshot is a member of. Its members are from one instant, and go only together.
type Group struct {
	Handle string `json:"handle"`
	// Members has the handle of each snapshot in it. A driver wants them all to find or delete the group.
	Members []string `json:"members"`
	// Content is the VolumeGroupSnapshotContent that the backup put its hold on.
	Content string `json:"content"`
	Class   string `json:"class,omitempty"`
	// Policy is the one from before any hold.
	Policy         snapshotv1.DeletionPolicy `json:"policy"`
	DeletionSecret *corev1.SecretReference   `json:"deletionSecret,omitempty"`
}

// OfGroup returns a member's group as if it were one snapshot. Group must be set.
func (s Storage) OfGroup() Storage {
	group := s.Group
	return Storage{
		Driver: s.Driver, Cluster: s.Cluster, Cut: s.Cut, Created: s.Created, Group: group,
		Handle: group.Handle, Content: group.Content, Class: group.Class, Policy: group.Policy, DeletionSecret: group.DeletionSecret,
	}
}

// GroupSnapshot is a user's VolumeGroupSnapshot. It is in the record of each of its members.
type GroupSnapshot struct {
	Name        string            `json:"name"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Source      GroupSource       `json:"source"`
}

// GroupSource is the source in a VolumeGroupSnapshot's manifest.
type GroupSource struct {
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	Content  *string               `json:"volumeGroupSnapshotContentName,omitempty"`
}

func (g *Group) validate() error {
	switch {
	case g == nil:
		return nil
	case g.Handle == "" || len(g.Members) == 0:
		return damaged("its group has no handle or no members")
	}
	return validatePolicy(g.Policy)
}
