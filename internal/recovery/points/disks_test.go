package points

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/pkg/records"
)

func TestAHalfCopiedDiskInTheTrashComesBackOnlyByName(t *testing.T) {
	const phase, checkpoint = "cdi.kubevirt.io/storage.pod.phase", "cdi.kubevirt.io/storage.checkpoint.current"
	for name, test := range map[string]struct {
		marks     map[string]string
		inBackup  records.DataVolume
		named     bool
		comesBack bool
		warning   string
	}{
		"finished":                             {marks: map[string]string{phase: "Succeeded"}, comesBack: true},
		"no marks":                             {comesBack: true},
		"importing":                            {marks: map[string]string{phase: "Running"}, warning: "comes back only by name"},
		"between stages":                       {marks: map[string]string{phase: "Succeeded", checkpoint: "two"}, warning: "comes back only by name"},
		"named":                                {marks: map[string]string{phase: "Running"}, named: true, comesBack: true, warning: "CDI is told that it is finished"},
		"a backup saw it finished":             {marks: map[string]string{phase: "Running"}, inBackup: records.DataVolumeFinished, comesBack: true},
		"no marks, and unfinished in a backup": {inBackup: records.DataVolumeUnfinished, warning: "comes back only by name"},
		"finished since the backup":            {marks: map[string]string{phase: "Succeeded"}, inBackup: records.DataVolumeUnfinished, comesBack: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld().create("disk")
			w.live("disk").Annotations = test.marks
			w.live("disk").OwnerReferences = []metav1.OwnerReference{{Kind: "DataVolume", Name: "disk"}}
			if test.inBackup != "" {
				w.backUp("monday").Backups[0].Contents.Claims[0].Record.DataVolume = test.inBackup
			}
			var wish Wish
			if test.named {
				wish.Claims = []string{"disk"}
			}
			plan, err := Choose(w.remove("disk").Facts, wish)
			require.NoError(t, err)
			require.Equal(t, test.comesBack, len(plan.ToBringBack()) == 1)
			if test.warning == "" {
				require.Empty(t, plan.Warnings)
			} else {
				require.Len(t, plan.Warnings, 1)
				require.Contains(t, plan.Warnings[0], test.warning)
			}
		})
	}
}
