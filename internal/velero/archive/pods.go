package archive

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// FetchPods downloads the whole pods of one namespace. Contents has only a few facts of each, as it covers all namespaces.
func FetchPods(ctx context.Context, c client.Client, backup *velerov1.Backup, namespace string, options Options) ([]*corev1.Pod, error) {
	reader := download(ctx, c, backup, velerov1.DownloadTargetKindBackupContents, backup.Name, options)
	defer func() { _ = reader.Close() }()
	pods, err := readPods(reader, namespace)
	if err != nil {
		return nil, fmt.Errorf("downloading the pods of backup %s: %w", backup.Name, err)
	}
	return pods, nil
}

func readPods(tarball io.Reader, namespace string) ([]*corev1.Pod, error) {
	unzipped, err := gzip.NewReader(tarball)
	if err != nil {
		return nil, err
	}
	var pods []*corev1.Pod
	for files := tar.NewReader(unzipped); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return pods, nil
		}
		if err != nil {
			return nil, err
		}
		if path.Dir(header.Name) != "resources/pods/namespaces/"+namespace || header.Typeflag != tar.TypeReg {
			continue
		}
		pod := &corev1.Pod{}
		if err := json.NewDecoder(io.LimitReader(files, maxItem)).Decode(pod); err != nil {
			return nil, fmt.Errorf("%s: %w", header.Name, err)
		}
		pods = append(pods, pod)
	}
}

// UserOf returns who one of a pod's containers ran as.
func UserOf(pod *corev1.Pod, container corev1.Container) User { return userOf(pod, container) }
