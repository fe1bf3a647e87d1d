package kubevirtmodel

import (
	"context"
	"os"

	"github.com/sirupsen/logrus"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	"github.com/vmware-tanzu/velero/pkg/plugin/framework"
	"github.com/vmware-tanzu/velero/pkg/plugin/velero"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/holdfast-dev/holdfast/e2e/cdimodel"
)

const (
	// InProgress is the mark with which the plugin tells itself to leave a claim out of a restore.
	InProgress = "kvp.kubevirt.io/storage.inprogress"
	// AsPlugin is for the environment of a Velero that has the test's own program among its plugins.
	AsPlugin = pluginVariable + "=true"

	pluginVariable = "LAB_KUBEVIRT_PLUGIN"
)

// ServeIfAsked lets a test's own program be kubevirt-velero-plugin's actions on claims. If a Velero with AsPlugin started it, it does not return.
func ServeIfAsked() {
	if os.Getenv(pluginVariable) == "" {
		return
	}
	framework.NewServer().
		RegisterBackupItemAction("kubevirt-velero-plugin/backup-datavolume-action", func(logrus.FieldLogger) (any, error) { return markClaim{}, nil }).
		RegisterRestoreItemAction("kubevirt-velero-plugin/restore-pvc-action", func(logrus.FieldLogger) (any, error) { return skipClaim{}, nil }).
		Serve()
	os.Exit(0)
}

type onClaims struct{}

func (onClaims) AppliesTo() (velero.ResourceSelector, error) {
	return velero.ResourceSelector{IncludedResources: []string{"persistentvolumeclaims"}}, nil
}

// markClaim goes by the phase of a claim's DataVolume alone.
type markClaim struct{ onClaims }

func (markClaim) Execute(item runtime.Unstructured, _ *velerov1.Backup) (runtime.Unstructured, []velero.ResourceIdentifier, error) {
	claim := &unstructured.Unstructured{Object: item.UnstructuredContent()}
	owner := metav1.GetControllerOf(claim)
	if owner == nil || owner.Kind != "DataVolume" {
		return item, nil, nil
	}
	phase, err := phaseOf(claim.GetNamespace(), owner.Name)
	mark := InProgress
	if phase == "Succeeded" {
		mark = cdimodel.PopulatedFor
	}
	claim.SetAnnotations(labels.Merge(claim.GetAnnotations(), labels.Set{mark: owner.Name}))
	return claim, nil, err
}

func phaseOf(namespace, dataVolume string) (string, error) {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return "", err
	}
	cluster, err := dynamic.NewForConfig(config)
	if err != nil {
		return "", err
	}
	dataVolumes := schema.GroupVersionResource{Group: "cdi.kubevirt.io", Version: "v1beta1", Resource: "datavolumes"}
	found, err := cluster.Resource(dataVolumes).Namespace(namespace).Get(context.Background(), dataVolume, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	phase, _, err := unstructured.NestedString(found.Object, "status", "phase")
	return phase, err
}

type skipClaim struct{ onClaims }

func (skipClaim) Execute(input *velero.RestoreItemActionExecuteInput) (*velero.RestoreItemActionExecuteOutput, error) {
	claim := &unstructured.Unstructured{Object: input.Item.UnstructuredContent()}
	return &velero.RestoreItemActionExecuteOutput{UpdatedItem: claim, SkipRestore: claim.GetAnnotations()[InProgress] != ""}, nil
}
