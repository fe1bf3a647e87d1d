package snapshots

import (
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAGroupsClassIsChosenAsVelerosUsersExpect(t *testing.T) {
	class := func(name, driver string, labels, annotations map[string]string) snapshotv1.VolumeSnapshotClass {
		return snapshotv1.VolumeSnapshotClass{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels, Annotations: annotations}, Driver: driver}
	}
	preferred := map[string]string{"velero.io/csi-volumegroupsnapshot-class": "true"}
	plain, labelled, foreign := class("plain", "rbd", nil, nil), class("labelled", "rbd", preferred, nil), class("foreign", "ebs", preferred, nil)
	byDefault := class("default", "rbd", nil, map[string]string{defaultGroupClassKey: "true"})
	all := GroupClasses{plain, byDefault, labelled, foreign}
	wish := func(name string) map[string]string {
		return map[string]string{"velero.io/csi-volume-group-snapshot-class": name}
	}
	ofBackup := map[string]string{"velero.io/csi-volumegroupsnapshot-class_rbd": "default"}
	for name, test := range map[string]struct {
		classes      GroupClasses
		claims       []map[string]string
		backup       map[string]string
		want, reason string
	}{
		"any claim's wish comes first":   {classes: all, claims: []map[string]string{nil, wish(" plain\n")}, backup: ofBackup, want: "plain"},
		"then the backup's":              {classes: all, backup: ofBackup, want: "default"},
		"then the label":                 {classes: all, want: "labelled"},
		"then the default":               {classes: GroupClasses{plain, byDefault, foreign}, want: "default"},
		"then the only one":              {classes: GroupClasses{plain, foreign}, want: "plain"},
		"two wishes":                     {classes: all, claims: []map[string]string{wish("plain"), wish("default")}, reason: "different VolumeGroupSnapshotClasses"},
		"a wish for another driver's":    {classes: all, claims: []map[string]string{wish("foreign")}, reason: "no class of driver rbd"},
		"two with the label":             {classes: append(GroupClasses{class("too", "rbd", preferred, nil)}, all...), reason: "Label exactly one"},
		"none for the driver":            {classes: GroupClasses{foreign}, reason: "no VolumeGroupSnapshotClass serves driver rbd"},
		"several, and none is preferred": {classes: GroupClasses{plain, class("too", "rbd", nil, nil)}, reason: "Label exactly one"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := test.classes.Choose("rbd", test.claims, test.backup)
			require.Equal(t, test.want, got)
			if test.reason != "" {
				require.ErrorContains(t, err, test.reason)
			}
		})
	}
}
