package owners

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/holdfast-dev/holdfast/internal/kube"
)

func spelt(text string) Kind {
	kind := schema.ParseGroupKind(text)
	api := kube.API{Resources: []metav1.APIResource{{Group: kind.Group, Kind: kind.Kind, Name: strings.ToLower(kind.Kind) + "s"}}}
	return Kind{kind, api.Spellings(kind)}
}

func TestWhichKindsAreRelinked(t *testing.T) {
	const widget, postgres = "Widget.example.com", "Cluster.postgresql.cnpg.io"
	for _, c := range []struct{ child, owner, onOrOff, also, except, leftAlone string }{
		{child: "Secret", owner: widget},
		{child: "StatefulSet.apps", owner: widget},
		{child: "VolumeSnapshot.snapshot.storage.k8s.io", owner: widget},
		{child: "Service", owner: "Deployment.apps"},
		{child: "Deployment.apps", owner: "Pooler.postgresql.cnpg.io"},
		{child: "Secret", owner: "Cluster.example.com"},

		{child: "Pod", owner: widget, leftAlone: "a Pod is left alone, unless relink-also lists Widget.example.com"},
		{child: "PersistentVolumeClaim", owner: widget, leftAlone: "a PersistentVolumeClaim is left alone"},
		{child: "DataVolume.cdi.kubevirt.io", owner: "VirtualMachine.kubevirt.io", leftAlone: "a DataVolume is left alone"},
		{child: "Job.batch", owner: "CronJob.batch", leftAlone: "a Job is left alone"},
		{child: "ConfigMap", owner: "Pod", leftAlone: "the children of a Pod"},
		{child: "VolumeSnapshot.snapshot.storage.k8s.io", owner: "PersistentVolumeClaim", leftAlone: "the children of a PersistentVolumeClaim"},
		{child: "VolumeSnapshot.snapshot.storage.k8s.io", owner: "VirtualMachineSnapshotContent.snapshot.kubevirt.io", leftAlone: "the children of"},
		{child: "ReplicaSet.apps", owner: "Deployment.apps", leftAlone: "its controller adopts"},
		{child: "ControllerRevision.apps", owner: "StatefulSet.apps", leftAlone: "its controller adopts"},
		{child: "EndpointSlice.discovery.k8s.io", owner: "Service", leftAlone: "its controller adopts"},
		{child: "Service", owner: postgres, leftAlone: "adopts its children by itself"},
		{child: "Secret", owner: "KubeadmConfig.bootstrap.cluster.x-k8s.io", leftAlone: "adopts its children by itself"},

		{child: "PersistentVolumeClaim", owner: widget, also: "widgets.example.com"},
		{child: "Service", owner: postgres, also: "*.cnpg.io"},
		{child: "PersistentVolumeClaim", owner: widget, also: "persistentvolumeclaims", leftAlone: "left alone"},
		{child: "Secret", owner: widget, except: "Widget", leftAlone: "relink-except lists Widget"},
		{child: "Secret", owner: widget, also: "Widget", except: "secrets", leftAlone: "relink-except lists Secret"},
		{child: "Secret", owner: widget, except: "widgets.example.org"},
		{child: "Secret", owner: widget, onOrOff: "off", also: "Widget", leftAlone: "relink is off"},
	} {
		rules, err := ParseRules(c.onOrOff, c.also, c.except)
		require.NoError(t, err)
		got := rules.WhyLeftAlone(spelt(c.child), spelt(c.owner))
		require.Equal(t, c.leftAlone == "", got == "", "%+v: %s", c, got)
		require.Contains(t, got, c.leftAlone, "%+v", c)
	}
}

func TestSettingsAreReadAsPeopleTypeThem(t *testing.T) {
	for _, text := range []string{"Widget", "\ufeff# ours\r\n- 'widgets.example.com'\r\n", "[gadget, WIDGET.example.com,]", "widgets.v1beta1.example.com", "*.example.com"} {
		rules, err := ParseRules("", text, "")
		require.NoError(t, err, "%q", text)
		require.True(t, rules.AsksFor(spelt("Widget.example.com")), "%q", text)
		require.False(t, rules.AsksFor(spelt("Secret")), "%q", text)
	}
	for text, off := range map[string]bool{"": false, "On\n": false, "true": false, "\ufeff\"OFF\"\r\n": true, "false # for now": true, "no": true} {
		rules, err := ParseRules(text, "", "")
		require.NoError(t, err, "%q", text)
		require.Equal(t, off, rules.Off, "%q", text)
	}
}

func TestAMistakeIsNamedAndRelinksNothing(t *testing.T) {
	for _, c := range []struct{ onOrOff, also, except, complaint string }{
		{onOrOff: "Widget", complaint: `relink: "Widget" must be on or off`},
		{also: "example.com/Widget", complaint: `relink-also: "example.com/Widget" can match no kind`},
		{except: "Widget Gadget", complaint: `relink-except: "Widget Gadget" can match no kind`},
		{except: "Widget;Gadget", complaint: "can match no kind"},
		{except: "- kind: Widget", complaint: "can match no kind"},
		{except: "-Widget", complaint: "can match no kind"},
	} {
		rules, err := ParseRules(c.onOrOff, c.also, c.except)
		require.ErrorContains(t, err, c.complaint)
		require.NotEmpty(t, rules.WhyLeftAlone(spelt("Secret"), spelt("Thing.example.com")), c.complaint)
	}
}
