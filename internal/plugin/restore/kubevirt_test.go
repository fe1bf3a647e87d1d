package restore

import (
	"testing"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-dev/holdfast/internal/plugin"
)

func TestALauncherIsLeftOutUnlessItsDisksFilesComeWithIt(t *testing.T) {
	log, _ := test.NewNullLogger()
	session := &Session{Host: &plugin.Host{Log: log}}
	for initContainer, skipped := range map[string]bool{"guest-console-log": true, "restore-wait": false} {
		pod := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte(`{apiVersion: v1, kind: Pod, spec: {initContainers: [{name: `+initContainer+`}]},
  metadata: {labels: {kubevirt.io: virt-launcher}, ownerReferences: [{kind: VirtualMachineInstance, controller: true}]}}`), &pod.Object))
		r := &restoring{item: pod, archived: pod, kind: pod.GroupVersionKind().GroupKind()}
		require.NoError(t, session.fixForKubeVirt(t.Context(), r))
		require.Equal(t, skipped, r.Skip, initContainer)
		require.Equal(t, skipped, r.Warning == "", initContainer)
	}
}
