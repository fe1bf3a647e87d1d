package datavolumes

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-dev/holdfast/pkg/records"
)

// parse reads the fields of an object. In them, "CDI/" stands for the prefix of CDI's keys.
func parse(t *testing.T, fields string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte("{"+strings.ReplaceAll(fields, "CDI/", "cdi.kubevirt.io/")+"}"), &object.Object))
	return object
}

func withMetadata(t *testing.T, fields string) *unstructured.Unstructured {
	t.Helper()
	return parse(t, "metadata: {"+fields+"}")
}

const ownedByDisk = "ownerReferences: [{kind: DataVolume, name: disk}]"

func TestAClaimIsUnfinishedOnlyWhenEverythingSaysSo(t *testing.T) {
	const (
		absent = "absent"
		stage  = "CDI/storage.pod.phase: Succeeded, CDI/storage.checkpoint.current: two"
	)
	for name, test := range map[string]struct {
		claim, phase string
		want         records.DataVolume
	}{
		"a plain claim":                  {"", absent, ""},
		"its DataVolume collected":       {"annotations: {CDI/garbageCollected: 'true'}", absent, records.DataVolumeCollected},
		"succeeded":                      {ownedByDisk, "Succeeded", records.DataVolumeFinished},
		"importing":                      {ownedByDisk, "ImportInProgress", records.DataVolumeUnfinished},
		"scheduled":                      {ownedByDisk, "CloneScheduled", records.DataVolumeUnfinished},
		"failed":                         {ownedByDisk, "Failed", records.DataVolumeUnfinished},
		"no phase":                       {ownedByDisk, "", records.DataVolumeFinished},
		"an unknown phase":               {ownedByDisk, "Unknown", records.DataVolumeFinished},
		"not the DataVolume's claim":     {"", "ImportInProgress", records.DataVolumeFinished},
		"its import pod succeeded":       {ownedByDisk + ", annotations: {CDI/storage.pod.phase: Succeeded}", "ImportInProgress", records.DataVolumeFinished},
		"its import pod still runs":      {ownedByDisk + ", annotations: {CDI/storage.pod.phase: Running}", "ImportInProgress", records.DataVolumeUnfinished},
		"cloned":                         {ownedByDisk + ", annotations: {k8s.io/CloneOf: 'true'}", "CloneInProgress", records.DataVolumeFinished},
		"populated":                      {ownedByDisk + ", annotations: {CDI/storage.populatedFor: disk}", "Pending", records.DataVolumeFinished},
		"between stages":                 {ownedByDisk + ", annotations: {" + stage + "}", "Paused", records.DataVolumeUnfinished},
		"between stages, no phase":       {ownedByDisk + ", annotations: {" + stage + "}", "", records.DataVolumeUnfinished},
		"between stages, no DataVolume":  {"annotations: {" + stage + "}", absent, ""},
		"all stages done":                {ownedByDisk + ", annotations: {" + stage + ", CDI/storage.checkpoint.done: 'true'}", "Paused", records.DataVolumeFinished},
		"its last stage has ended since": {ownedByDisk + ", annotations: {" + stage + "}", "Succeeded", records.DataVolumeFinished},
		"in use since it was adopted":    {ownedByDisk + ", annotations: {" + stage + ", CDI/storage.populatedFor: disk}", "", records.DataVolumeFinished},
	} {
		t.Run(name, func(t *testing.T) {
			var dataVolume *unstructured.Unstructured
			if test.phase != absent {
				dataVolume = parse(t, "status: {phase: '"+test.phase+"'}")
			}
			require.Equal(t, test.want, Progress(withMetadata(t, test.claim), dataVolume))
		})
	}
}

func TestANameAloneMakesNoWorkingObject(t *testing.T) {
	const (
		id           = "0a1b2c3d-0000-4000-8000-0123456789ab"
		claim        = "PersistentVolumeClaim"
		ownedByClaim = ", ownerReferences: [{kind: PersistentVolumeClaim, name: disk}]"
	)
	for name, test := range map[string]struct {
		kind, metadata string
		want           bool
	}{
		"a populator's claim":         {claim, "name: prime-" + id + ownedByClaim, true},
		"a clone's claim":             {claim, "name: tmp-pvc-" + id + ", labels: {CDI/OwnedByUID: x}", true},
		"a user's claim of that name": {claim, "name: prime-" + id, false},
		"a claim without the UID":     {claim, "name: prime-time" + ownedByClaim, false},
		"a disk of that name":         {claim, "name: prime-" + id + ", ownerReferences: [{kind: DataVolume, name: prime-" + id + "}]", false},
		"scratch space":               {claim, "name: disk-scratch, ownerReferences: [{kind: Pod, name: importer-disk}]", true},
		"a user's scratch claim":      {claim, "name: disk-scratch", false},
		"a pod's ephemeral volume":    {claim, "name: importer-x-scratch, ownerReferences: [{kind: Pod, name: importer-x}]", false},
		"a clone's snapshot":          {"VolumeSnapshot", "name: tmp-snapshot-" + id + ", " + ownedByDisk, true},
		"an importer":                 {"Pod", "name: importer-disk, labels: {app: containerized-data-importer}", true},
		"a user's importer":           {"Pod", "name: importer-disk", false},
		"another kind":                {"ConfigMap", "name: prime-" + id + ownedByClaim, false},
	} {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, test.want, Working(test.kind, withMetadata(t, test.metadata)))
		})
	}
}

func TestFixReadiesDataVolumesAndTemplates(t *testing.T) {
	const (
		dataVolume = "apiVersion: CDI/v1beta1, kind: DataVolume, "
		machine    = "apiVersion: kubevirt.io/v1, kind: VirtualMachine, "
		kept       = "metadata: {annotations: {CDI/storage.deleteAfterCompletion: 'false'}}"
	)
	for name, test := range map[string]struct{ before, after string }{
		"collection is switched off, and tokens go": {
			dataVolume + "metadata: {annotations: {CDI/storage.deleteAfterCompletion: 'true', CDI/storage.clone.token: x, CDI/storage.extended.clone.token: x}}",
			dataVolume + kept,
		},
		"a source claim is mapped":      {dataVolume + "spec: {source: {pvc: {namespace: shop}}}", dataVolume + kept + ", spec: {source: {pvc: {namespace: shop-copy}}}"},
		"a source snapshot is mapped":   {dataVolume + "spec: {source: {snapshot: {namespace: shop}}}", dataVolume + kept + ", spec: {source: {snapshot: {namespace: shop-copy}}}"},
		"a sourceRef is mapped":         {dataVolume + "spec: {sourceRef: {namespace: shop}}", dataVolume + kept + ", spec: {sourceRef: {namespace: shop-copy}}"},
		"no namespace is made up":       {dataVolume + "spec: {sourceRef: {name: x}}", dataVolume + kept + ", spec: {sourceRef: {name: x}}"},
		"a template with null metadata": {machine + "spec: {dataVolumeTemplates: [{metadata: null}, junk]}", machine + "spec: {dataVolumeTemplates: [{" + kept + "}, junk]}"},
		"a machine without templates":   {machine + "spec: {}", machine + "spec: {}"},
	} {
		t.Run(name, func(t *testing.T) {
			item := parse(t, test.before)
			Fix(item, func(namespace string) string { return namespace + "-copy" })
			require.Equal(t, parse(t, test.after), item)
			require.False(t, Collectable(item))
		})
	}
	require.True(t, Collectable(withMetadata(t, "annotations: {CDI/storage.deleteAfterCompletion: 'true'}")))
}

func TestFixClaimDropsOnlyThePopulatorThatCDIUsed(t *testing.T) {
	const (
		populator = "spec: {dataSource: {apiGroup: cdi.kubevirt.io}, dataSourceRef: {apiGroup: cdi.kubevirt.io}}"
		snapshot  = "spec: {dataSource: {apiGroup: snapshot.storage.k8s.io}}"
	)
	for name, test := range map[string]struct{ archived, before, after string }{
		"a DataVolume's claim":            {ownedByDisk, populator, "spec: {}"},
		"a claim with a token":            {"annotations: {CDI/storage.clone.token: x}", "metadata: {annotations: {CDI/storage.clone.token: x}}, " + populator, "metadata: {}, spec: {}"},
		"a user's claim that is filled":   {"annotations: {CDI/storage.pod.phase: Succeeded}", populator, "spec: {}"},
		"a user's claim that still waits": {"", populator, populator},
		"another group's source":          {ownedByDisk, snapshot, snapshot},
	} {
		t.Run(name, func(t *testing.T) {
			item := parse(t, test.before)
			FixClaim(item, withMetadata(t, test.archived))
			require.Equal(t, parse(t, test.after), item)
		})
	}
}

func TestPopulatedMarksComeAndGoButCompletionMarksStay(t *testing.T) {
	claim := withMetadata(t, "name: disk, annotations: {CDI/storage.pod.phase: Succeeded, kvp.kubevirt.io/storage.inprogress: disk}")
	SetPopulated(claim, true)
	require.True(t, Adoptable(claim))
	SetPopulated(claim, false)
	require.False(t, Adoptable(claim))
	require.Equal(t, map[string]string{"cdi.kubevirt.io/storage.pod.phase": "Succeeded"}, claim.GetAnnotations())
	require.False(t, Adoptable(withMetadata(t, "name: disk, annotations: {CDI/storage.populatedFor: other}")))

	dataVolume := withMetadata(t, "name: disk")
	SetPrePopulated(dataVolume, true)
	require.Equal(t, map[string]string{"cdi.kubevirt.io/storage.prePopulated": "disk"}, dataVolume.GetAnnotations())
	SetPrePopulated(dataVolume, false)
	require.Empty(t, dataVolume.GetAnnotations())
}

type failingLister struct {
	client.Reader
	err error
}

func (l failingLister) List(context.Context, client.ObjectList, ...client.ListOption) error {
	return l.err
}

func TestOnlyAMissingCRDMeansNoDataVolumes(t *testing.T) {
	listed, err := List(t.Context(), failingLister{err: &meta.NoKindMatchError{GroupKind: Kind}}, "shop")
	require.NoError(t, err)
	require.Empty(t, listed)
	_, err = List(t.Context(), failingLister{err: errors.New("timeout")}, "shop")
	require.EqualError(t, err, "listing DataVolumes: timeout")
}
