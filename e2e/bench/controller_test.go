//go:build bench

package bench

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/e2e/csidriver"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

var objects = flag.Int("objects", 10000, "how many of each kind make a cluster full")

var requestCount = regexp.MustCompile(`(?m)^rest_client_requests_total\{.*method="(\w+)".*\} (\S+)$`)

// spent is what a controller has used since it started.
type spent struct{ reads, writes, cpuSeconds, bytesRead float64 }

func spentBy(cluster *story.Cluster, controller *story.Retainer) (total spent) {
	for _, match := range requestCount.FindAllStringSubmatch(controller.Metrics(), -1) {
		count, _ := strconv.ParseFloat(match[2], 64)
		if match[1] == http.MethodGet {
			total.reads += count
		} else {
			total.writes += count
		}
	}
	processes := processesOf(cluster, "holdfast")
	require.Len(cluster.T, processes, 1)
	stat, statErr := processes[0].Stat()
	traffic, trafficErr := processes[0].IO()
	require.NoError(cluster.T, errors.Join(statErr, trafficErr))
	total.cpuSeconds, total.bytesRead = stat.CPUTime(), float64(traffic.RChar)
	return total
}

// spentOn returns what a controller uses during work.
func spentOn(cluster *story.Cluster, controller *story.Retainer, work func()) spent {
	before := spentBy(cluster, controller)
	work()
	after := spentBy(cluster, controller)
	return spent{after.reads - before.reads, after.writes - before.writes, after.cpuSeconds - before.cpuSeconds, after.bytesRead - before.bytesRead}
}

// awaitQuiet waits until a controller has made no request for some time.
func awaitQuiet(cluster *story.Cluster, controller *story.Retainer) {
	until(cluster.T, 0, func() bool {
		used := spentOn(cluster, controller, rest)
		return used.writes == 0 && used.reads == 0
	})
}

func hasAnnotation(key string) func(watch.Event) bool {
	return func(event watch.Event) bool { return event.Object.(client.Object).GetAnnotations()[key] != "" }
}

// makeReplica makes a set's claim, its volume and a pod. The volume is not in storage, which is so spared 10,000 folders.
func makeReplica(shop *story.Space, set *story.RetainedSet, ordinal int) {
	name, labels := set.Claim(ordinal).Name, set.Spec.Selector.MatchLabels
	volume, wanted := &corev1.PersistentVolume{}, story.ClaimSpec()
	volume.Name = "pvc-" + string(uuid.NewUUID())
	volume.Spec = corev1.PersistentVolumeSpec{
		StorageClassName: "lab", AccessModes: wanted.AccessModes, Capacity: wanted.Resources.Requests, PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: csidriver.Name, VolumeHandle: volume.Name}},
	}
	volume.Annotations = map[string]string{"pv.kubernetes.io/provisioned-by": csidriver.Name}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: shop.Meta(name), Spec: wanted}
	claim.Labels, claim.Spec.VolumeName = labels, volume.Name
	shop.Create(claim)
	volume.Spec.ClaimRef = &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: shop.Name, Name: name, UID: claim.UID}
	shop.Create(volume)
	shop.Create(shop.Pod("on-"+name, name))
}

// BenchmarkController has a cluster of its own, with all claims and pods in one namespace: the controller's worst case.
func BenchmarkController(b *testing.B) {
	const each, atRestFor = 100, 2 * time.Minute
	cluster := story.NewCluster(b)
	kubeconfig := cluster.ApplyShippedRBAC()
	shop := &story.Space{Cluster: cluster, Name: "shop"}
	shop.Make()
	shop.Must("holdfast", "protect", shop.Name, "--for=7d")
	var lone []*story.RetainedSet
	for i := range *rounds {
		lone = append(lone, shop.NewRetainedSet("lone"+strconv.Itoa(i), 1))
	}
	bound := watchBound(shop, *objects)
	inParallel(*objects/each, func(i int) {
		set := shop.NewRetainedSet("set"+strconv.Itoa(i), 0)
		for ordinal := range each {
			makeReplica(shop, set, ordinal)
		}
	})
	held := cluster.FillWithHeldContents(*objects)
	bound()

	var late, unprotected series
	var atRest, oneChange spent
	memory := peakMemory(cluster, "holdfast", func() {
		tracked := watchFor(shop, &corev1.PersistentVolumeClaimList{}, *objects+len(lone), hasAnnotation("holdfast.dev/retention"))
		protected := watchFor(everywhere(cluster), &corev1.PersistentVolumeList{}, *objects+len(lone), hasAnnotation("holdfast.dev/trash-state"))
		controller := cluster.StartRetainer(kubeconfig, "--delete-after=10s")
		tracked()
		protected()
		controller.AwaitMetric(fmt.Sprintf("holdfast_holds %d", *objects))
		awaitQuiet(cluster, controller)
		require.GreaterOrEqual(b, spentBy(cluster, controller).writes, float64(2**objects), "the counter saw the claims and volumes being marked")
		// It has four resyncs, two sweeps of the holds, and the garbage collection that Go forces.
		atRest = spentOn(cluster, controller, func() { time.Sleep(atRestFor) })
		oneChange = spentOn(cluster, controller, func() {
			cluster.Patch(held[0], `{"spec":{"deletionPolicy":"Delete"}}`)
			story.Await(cluster, "", held[0].Name, func(content *snapshotv1.VolumeSnapshotContent) bool {
				return content.Spec.DeletionPolicy == snapshotv1.VolumeSnapshotContentRetain
			})
			rest()
		})
		for i, set := range lone {
			unprotected.add(timeUnprotected(shop, "new"+strconv.Itoa(i)))
			late.add(timeLateness(b, set))
		}
	})
	fmt.Printf("\nThe controller with %d each of claims, protected volumes, contents and pods\n", *objects)
	showValue("peak memory", memory, "MiB", "under 250", memory < 250)
	showValue("writes in two minutes at rest", atRest.writes, "", "none", atRest.writes == 0)
	share := 100 * atRest.cpuSeconds / atRestFor.Seconds()
	showValue("share of a core at rest", share, "%", "under 1", share < 1)
	fmt.Printf("putting back one content's policy: %.0f reads, %.0f writes, %.2f s of CPU\n", oneChange.reads, oneChange.writes, oneChange.cpuSeconds)
	showValue("read for that", oneChange.bytesRead/(1<<20), "MiB", "under 1, where a survey takes over 10", oneChange.bytesRead < 1<<20)
	show("a new volume without protection", unprotected)
	showValue("the longest of those", slices.Max(unprotected), "s", "at most 1", slices.Max(unprotected) <= 1)
	show("a lone claim's deletion after its deadline", late)
	showValue("the latest of those", slices.Max(late), "s", "at most 1", slices.Max(late) <= 1)
}

// timeUnprotected makes a claim, and times its volume from its creation until it is protected.
func timeUnprotected(shop *story.Space, claim string) time.Duration {
	isNew := func(event watch.Event) bool {
		return event.Object.(*corev1.PersistentVolume).Spec.ClaimRef.Name == claim
	}
	made := watchFor(everywhere(shop.Cluster), &corev1.PersistentVolumeList{}, 1, isNew)
	protected := watchFor(everywhere(shop.Cluster), &corev1.PersistentVolumeList{}, 1, func(event watch.Event) bool {
		return isNew(event) && hasAnnotation("holdfast.dev/trash-state")(event)
	})
	shop.NewClaim(claim)
	return protected().Sub(made())
}

// timeLateness deletes a set, and times its claim from its deadline until it is deleted.
func timeLateness(b *testing.B, set *story.RetainedSet) time.Duration {
	set.Delete()
	deadline := set.Claim(0).AwaitDeadline()
	until(b, 10*time.Millisecond, func() bool {
		claim := set.Claim(0).Object()
		return claim == nil || claim.DeletionTimestamp != nil
	})
	return time.Since(deadline)
}
