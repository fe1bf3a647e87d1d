package archive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// tarballOfClaims has claims as kubectl apply leaves them, which the data mover covers.
func tarballOfClaims(t *testing.T, count int) []byte {
	var tarball bytes.Buffer
	zipped := gzip.NewWriter(&tarball)
	files := tar.NewWriter(zipped)
	for i := range count {
		claim := corev1.PersistentVolumeClaim{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: KindClaim},
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "shop", Name: fmt.Sprint("data-", i), Labels: map[string]string{velerov1.VolumeSnapshotLabel: "snapshot"},
				Annotations:   map[string]string{velerov1.DataUploadNameAnnotation: "upload", corev1.LastAppliedConfigAnnotation: strings.Repeat("x", 1000)},
				ManagedFields: []metav1.ManagedFieldsEntry{{Manager: strings.Repeat("x", 1000)}},
			},
			Spec: corev1.PersistentVolumeClaimSpec{VolumeName: fmt.Sprint("pv-", i)}, Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound},
		}
		text, err := json.Marshal(claim)
		require.NoError(t, err)
		require.NoError(t, files.WriteHeader(&tar.Header{Name: "resources/persistentvolumeclaims/namespaces/shop/" + claim.Name + ".json", Size: int64(len(text))}))
		_, err = files.Write(text)
		require.NoError(t, err)
	}
	require.NoError(t, files.Close())
	require.NoError(t, zipped.Close())
	return tarball.Bytes()
}

func TestABriefReadingJudgesAlikeInLessMemory(t *testing.T) {
	const claims = 2000
	tarball, backup := tarballOfClaims(t, claims), &velerov1.Backup{}
	measure := func(brief bool) ([]Entry, int64) {
		var before, after runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&before)
		contents, err := read(bytes.NewReader(tarball), backup, brief)
		require.NoError(t, err)
		runtime.GC()
		runtime.ReadMemStats(&after)
		return contents.Entries(backup, nil, ""), (int64(after.HeapAlloc) - int64(before.HeapAlloc)) / claims
	}
	whole, wholeBytes := measure(false)
	brief, briefBytes := measure(true)
	t.Logf("bytes for each claim: %d whole, %d brief", wholeBytes, briefBytes)
	require.Len(t, brief, claims)
	require.Equal(t, whole, brief)
	require.Less(t, briefBytes, wholeBytes*2/3)
}
