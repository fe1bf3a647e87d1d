// Package archive reads Holdfast's records from a backup in the bucket.
package archive

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// maxItem is far above what etcd stores, and keeps a damaged tarball from filling memory.
const maxItem = 64 << 20

// Options say how to reach the bucket, as the flags of `velero backup download` do.
type Options struct {
	Timeout  time.Duration
	CACert   string
	Insecure bool
}

// Contents is what a backup has of claims and snapshots, and what it is known to lack.
type Contents struct {
	Claims    []Claim
	Snapshots []Snapshot
	// Counts has the number of objects of each resource, by namespace.
	Counts map[string]map[string]int
	// Namespaces has their own objects, by name.
	Namespaces map[string]*corev1.Namespace
	// Workloads is by namespace.
	Workloads map[string]Workloads
	// Complaints are the backup's errors and warnings, less those that a Claim or a Snapshot stands for.
	Complaints []Complaint

	// namespaces are those whose own object is in the backup, and carriers those whose carrier has records.
	namespaces, carriers map[string]bool
	expected             map[string][]records.ExpectedClaim
	brief                bool
}

// Claim is an archived claim. Record is nil if Holdfast made none, or if Err says why it cannot be read.
type Claim struct {
	*corev1.PersistentVolumeClaim
	Record *records.Claim
	Err    error
}

// Snapshot is a user's snapshot. With Err and no name, it stands for all of its namespace's snapshots.
type Snapshot struct {
	Namespace string
	records.Snapshot
	// Err says why the record cannot be read, or with Missing why the backup has none.
	Err     error
	Missing bool
}

// Fetch downloads a backup through its Velero, which must be running.
func Fetch(ctx context.Context, c client.Client, backup *velerov1.Backup, options Options) (*Contents, error) {
	return fetch(ctx, c, backup, options, false)
}

// FetchBrief is Fetch for judging a backup, and not for restoring from it. It keeps little of each claim's manifest, and no workloads.
func FetchBrief(ctx context.Context, c client.Client, backup *velerov1.Backup, options Options) (*Contents, error) {
	return fetch(ctx, c, backup, options, true)
}

func fetch(ctx context.Context, c client.Client, backup *velerov1.Backup, options Options, brief bool) (*Contents, error) {
	reader := download(ctx, c, backup, velerov1.DownloadTargetKindBackupContents, backup.Name, options)
	defer func() { _ = reader.Close() }()
	contents, err := read(reader, backup, brief)
	if err != nil {
		return nil, fmt.Errorf("downloading backup %s: %w", backup.Name, err)
	}
	var logged Results
	if backup.Status.Errors+backup.Status.Warnings > 0 {
		if logged, err = BackupResults(ctx, c, backup, options); err != nil {
			return nil, err
		}
	}
	partial := backup.Status.Phase == velerov1.BackupPhasePartiallyFailed
	if partial {
		if err := contents.markFailures(ctx, c, backup, options); err != nil {
			return nil, err
		}
	}
	complaints := logged.Complaints()
	if slices.ContainsFunc(complaints, Complaint.isOfUnnamedClaim) {
		begun, err := downloadJSON[resourceList](ctx, c, backup, velerov1.DownloadTargetKindBackupResourceList, backup.Name, options)
		if err != nil {
			return nil, err
		}
		contents.expectWithoutCarrier(begun)
	}
	contents.addGaps(partial, complaints)
	return contents, nil
}

// Read reads a backup's tarball.
func Read(tarball io.Reader, backup *velerov1.Backup) (*Contents, error) {
	return read(tarball, backup, false)
}

func read(tarball io.Reader, backup *velerov1.Backup, brief bool) (*Contents, error) {
	unzipped, err := gzip.NewReader(tarball)
	if err != nil {
		return nil, err
	}
	contents := &Contents{
		Counts: map[string]map[string]int{}, Workloads: map[string]Workloads{},
		namespaces: map[string]bool{}, carriers: map[string]bool{}, expected: map[string][]records.ExpectedClaim{},
		Namespaces: map[string]*corev1.Namespace{}, brief: brief,
	}
	for files := tar.NewReader(unzipped); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			contents.sort()
			return contents, nil
		}
		if err != nil {
			return nil, err
		}
		if file, found := strings.CutPrefix(header.Name, "resources/namespaces/cluster/"); found {
			contents.addNamespace(strings.TrimSuffix(file, ".json"), files)
		}
		// Each item is also there under its API version, with a longer path.
		if parts := strings.Split(header.Name, "/"); len(parts) == 5 && parts[0] == "resources" && parts[2] == "namespaces" {
			if err := contents.add(parts[1], parts[3], parts[4], files, backup); err != nil {
				return nil, fmt.Errorf("%s: %w", header.Name, err)
			}
		}
	}
}

// addNamespace passes over an object that does not parse, as Velero's restore does.
func (c *Contents) addNamespace(name string, data io.Reader) {
	c.namespaces[name] = true
	var namespace corev1.Namespace
	if json.NewDecoder(io.LimitReader(data, maxItem)).Decode(&namespace) == nil {
		c.Namespaces[name] = &namespace
	}
}

func (c *Contents) add(resource, namespace, file string, data io.Reader, backup *velerov1.Backup) error {
	if c.Counts[namespace] == nil {
		c.Counts[namespace] = map[string]int{}
	}
	c.Counts[namespace][resource]++
	if !c.brief && (resource == "pods" || resource == "statefulsets.apps") {
		return c.addWorkload(resource, namespace, file, data)
	}
	carrier := resource == "configmaps" && file == records.CarrierName+".json"
	if !carrier && resource != "persistentvolumeclaims" {
		return nil
	}
	text, err := io.ReadAll(io.LimitReader(data, maxItem))
	if err != nil {
		return err
	}
	item := &unstructured.Unstructured{}
	if err := item.UnmarshalJSON(text); err != nil {
		return err
	}
	if carrier {
		c.addCarrier(item, namespace, backup)
		return nil
	}
	claim, err := kube.Typed[corev1.PersistentVolumeClaim](item)
	if err != nil {
		return err
	}
	record, _, err := records.ReadClaim(claim, backup)
	if c.brief {
		abridge(claim)
	} else {
		workloads := c.Workloads[namespace]
		workloads.AddClaim(claim, backup.Spec.VolumeGroupSnapshotLabelKey)
		c.Workloads[namespace] = workloads
	}
	c.Claims = append(c.Claims, Claim{claim, record, err})
	return nil
}

// abridge drops the bulk of a claim whose record has been read.
func abridge(claim *corev1.PersistentVolumeClaim) {
	claim.ManagedFields = nil
	delete(claim.Annotations, corev1.LastAppliedConfigAnnotation)
	claim.Spec = corev1.PersistentVolumeClaimSpec{VolumeName: claim.Spec.VolumeName}
	claim.Status = corev1.PersistentVolumeClaimStatus{Phase: claim.Status.Phase}
}

func (c *Contents) addWorkload(resource, namespace, file string, data io.Reader) error {
	workloads := c.Workloads[namespace]
	if resource == "pods" {
		var pod corev1.Pod
		if err := json.NewDecoder(io.LimitReader(data, maxItem)).Decode(&pod); err != nil {
			return err
		}
		workloads.AddPod(&pod)
	} else {
		workloads.StatefulSets = append(workloads.StatefulSets, strings.TrimSuffix(file, ".json"))
	}
	c.Workloads[namespace] = workloads
	return nil
}

func (c *Contents) addCarrier(item *unstructured.Unstructured, namespace string, backup *velerov1.Backup) {
	recorded, identity, recordsErr := records.ReadCarrier(item, backup)
	expected, expectedErr := records.ReadExpected(item)
	if err := cmp.Or(recordsErr, expectedErr); err != nil {
		c.Snapshots = append(c.Snapshots, Snapshot{Namespace: namespace, Err: err})
	}
	for _, snapshot := range recorded {
		c.Snapshots = append(c.Snapshots, Snapshot{Namespace: namespace, Snapshot: snapshot})
	}
	c.carriers[namespace], c.expected[namespace] = identity.ID != "", expected
}

func (c *Contents) sort() {
	slices.SortFunc(c.Claims, func(a, b Claim) int { return cmp.Compare(kube.Name(a), kube.Name(b)) })
	slices.SortFunc(c.Snapshots, func(a, b Snapshot) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
}
