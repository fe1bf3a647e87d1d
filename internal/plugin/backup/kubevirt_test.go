package backup

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/internal/kubevirt"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

func TestADiskThatMayHaveMissedItsGuestsFreezeIsNamed(t *testing.T) {
	hookedWith := func(command string) kubevirt.Machine {
		return kubevirt.Machine{Launcher: corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"pre.hook.backup.velero.io/command": command}}}}
	}
	stock, own := hookedWith(`["/usr/bin/virt-freezer", "--freeze"]`), hookedWith("/bin/sync")
	for name, test := range map[string]struct {
		facts diskFacts
		cover records.Cover
		want  string
	}{
		"in time":                        {diskFacts{machine: stock, frozen: true, frozenFor: 299 * time.Second}, records.CoverHoldfast, ""},
		"too late":                       {diskFacts{machine: stock, frozen: true, frozenFor: 301 * time.Second}, records.CoverHoldfast, "than the 5m0s after which its guest thaws"},
		"too late for Velero's snapshot": {diskFacts{machine: stock, frozen: true, frozenFor: time.Hour}, records.CoverVeleroCSI, "its guest thaws"},
		"a hook that never thaws":        {diskFacts{machine: own, frozen: true, frozenFor: time.Hour}, records.CoverHoldfast, ""},
		"a Velero without blocks":        {diskFacts{machine: stock, frozen: true, outsideFreeze: true}, records.CoverHoldfast, "is hotplugged"},
		"a backup that freezes nothing":  {diskFacts{machine: stock, outsideFreeze: true}, records.CoverHoldfast, ""},
		"a file-system backup":           {diskFacts{machine: stock}, records.CoverFileSystem, "comes back only with its pod"},
	} {
		t.Run(name, func(t *testing.T) {
			flaw := test.facts.flaw(test.cover)
			require.Equal(t, test.want == "", flaw == "", flaw)
			require.Contains(t, flaw, test.want)
		})
	}
}
