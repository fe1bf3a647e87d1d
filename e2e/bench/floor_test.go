//go:build bench

package bench

import (
	"context"
	"strconv"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/e2e/csidriver"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

// A floor is the same work with the fewest API calls, all at once. This file has their parts.

// allAtOnce stays below the 250 requests that the API server takes on one connection.
func allAtOnce(n int, work func(i int)) { withWorkers(200, n, work) }

// watchFor starts one watch on a kind in a namespace. What it returns waits until count objects have had an event that
// counts, and returns the time of the last.
func watchFor(space *story.Space, list client.ObjectList, count int, counts func(watch.Event) bool) func() time.Time {
	watching, err := client.NewWithWatch(space.Config, client.Options{Scheme: space.Client.Scheme(), Mapper: space.Client.RESTMapper()})
	require.NoError(space.T, err)
	require.NoError(space.T, watching.List(context.Background(), list, client.InNamespace(space.Name), client.Limit(1)))
	// The API server ends a watch whose reader falls behind.
	watcher, err := watchtools.NewRetryWatcherWithContext(space.T.Context(), list.GetResourceVersion(), &toolscache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return watching.Watch(ctx, list, &client.ListOptions{Namespace: space.Name, Raw: &options})
		},
	})
	require.NoError(space.T, err)
	reached := make(chan time.Time, 1)
	go func() {
		defer close(reached)
		defer watcher.Stop()
		for seen := map[string]bool{}; len(seen) < count; {
			event := <-watcher.ResultChan()
			object, isObject := event.Object.(client.Object)
			if !isObject {
				return
			}
			if counts(event) {
				seen[object.GetNamespace()+"/"+object.GetName()] = true
			}
		}
		reached <- time.Now()
	}()
	return func() time.Time {
		at, seen := <-reached
		require.True(space.T, seen, "the watch broke")
		return at
	}
}

func watchBound(space *story.Space, count int) func() time.Time {
	return watchFor(space, &corev1.PersistentVolumeClaimList{}, count, func(event watch.Event) bool {
		return event.Object.(*corev1.PersistentVolumeClaim).Status.Phase == corev1.ClaimBound && event.Object.(client.Object).GetDeletionTimestamp() == nil
	})
}

func watchReady(space *story.Space, count int) func() time.Time {
	return watchFor(space, &snapshotv1.VolumeSnapshotList{}, count, func(event watch.Event) bool {
		status := event.Object.(*snapshotv1.VolumeSnapshot).Status
		return status != nil && ptr.Deref(status.ReadyToUse, false)
	})
}

func isDeletion(event watch.Event) bool { return event.Type == watch.Deleted }

// everywhere stands for all namespaces in a watch.
func everywhere(cluster *story.Cluster) *story.Space { return &story.Space{Cluster: cluster} }

// place is a namespace and a name there. handle names the snapshot in storage, or the PersistentVolume, that belongs to it.
type place struct {
	space        *story.Space
	name, handle string
}

// numbered has the names 0 to n-1 in each namespace.
func numbered(n int, spaces ...*story.Space) []place {
	var places []place
	for _, space := range spaces {
		for i := range n {
			places = append(places, place{space: space, name: strconv.Itoa(i)})
		}
	}
	return places
}

// cutAll takes a snapshot of each claim, and waits until they are ready.
func cutAll(cluster *story.Cluster, claims []place) {
	ready := watchReady(everywhere(cluster), len(claims))
	allAtOnce(len(claims), func(i int) { claims[i].space.StartSnapshot("floor-"+claims[i].name, claims[i].name) })
	ready()
}

// dropCuts deletes what cutAll made, and waits until it has gone.
func dropCuts(cluster *story.Cluster, claims []place) {
	gone := watchFor(everywhere(cluster), &snapshotv1.VolumeSnapshotList{}, len(claims), isDeletion)
	allAtOnce(len(claims), func(i int) {
		deleteObject(cluster, &snapshotv1.VolumeSnapshot{ObjectMeta: claims[i].space.Meta("floor-" + claims[i].name)})
	})
	gone()
}

// twinsOf gives each place the same name in another namespace, and the handle of a VolumeSnapshot whose name ends with it.
func twinsOf(originals []place, prefix string, twinOf func(*story.Space) *story.Space) []place {
	twins := make([]place, len(originals))
	inParallel(len(originals), func(i int) {
		original := originals[i]
		twins[i] = place{twinOf(original.space), original.name, *original.space.Content(prefix + original.name).Status.SnapshotHandle}
	})
	return twins
}

func (p place) content() *snapshotv1.VolumeSnapshotContent {
	return &snapshotv1.VolumeSnapshotContent{ObjectMeta: metav1.ObjectMeta{Name: p.space.Name + "-" + p.name}}
}

// retainedContent is the content to create for a place's handle.
func (p place) retainedContent() *snapshotv1.VolumeSnapshotContent {
	content := p.content()
	content.Spec = snapshotv1.VolumeSnapshotContentSpec{
		Driver: csidriver.Name, DeletionPolicy: snapshotv1.VolumeSnapshotContentRetain, VolumeSnapshotClassName: new("lab"),
		Source: snapshotv1.VolumeSnapshotContentSource{SnapshotHandle: &p.handle}, VolumeSnapshotRef: corev1.ObjectReference{Namespace: p.space.Name, Name: p.name},
	}
	return content
}

// pairAll makes a content and a VolumeSnapshot for each handle, and waits until they are ready.
func pairAll(cluster *story.Cluster, places []place) {
	ready := watchReady(everywhere(cluster), len(places))
	allAtOnce(len(places), func(i int) {
		p, content := places[i], places[i].retainedContent()
		cluster.Create(content)
		cluster.Create(&snapshotv1.VolumeSnapshot{ObjectMeta: p.space.Meta(p.name), Spec: snapshotv1.VolumeSnapshotSpec{
			VolumeSnapshotClassName: new("lab"), Source: snapshotv1.VolumeSnapshotSource{VolumeSnapshotContentName: &content.Name},
		}})
	})
	ready()
}

// leaveDangling makes a content for each handle that is as if its VolumeSnapshot had been deleted.
func leaveDangling(cluster *story.Cluster, places []place) {
	confirmed := watchFor(everywhere(cluster), &snapshotv1.VolumeSnapshotContentList{}, len(places), func(event watch.Event) bool {
		return event.Object.(*snapshotv1.VolumeSnapshotContent).Status != nil
	})
	inParallel(len(places), func(i int) {
		content := places[i].retainedContent()
		story.AsIfLeftBehind(content)
		cluster.Create(content)
	})
	confirmed()
}

// provisionAll makes a claim from each pair, and waits until they are Bound.
func provisionAll(cluster *story.Cluster, places []place) {
	bound := watchBound(everywhere(cluster), len(places))
	allAtOnce(len(places), func(i int) {
		places[i].space.NewClaim(places[i].name, story.Spec(func(spec *corev1.PersistentVolumeClaimSpec) {
			spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: new(snapshotv1.GroupName), Kind: "VolumeSnapshot", Name: places[i].name}
		}))
	})
	bound()
}

// unpairAll deletes what pairAll made, and waits until it has gone. Storage stays.
func unpairAll(cluster *story.Cluster, places []place) {
	gone := watchFor(everywhere(cluster), &snapshotv1.VolumeSnapshotContentList{}, len(places), isDeletion)
	allAtOnce(len(places), func(i int) {
		deleteObject(cluster, &snapshotv1.VolumeSnapshot{ObjectMeta: places[i].space.Meta(places[i].name)})
		deleteObject(cluster, places[i].content())
	})
	gone()
}

func deleteObject(cluster *story.Cluster, object client.Object) {
	require.NoError(cluster.T, cluster.Client.Delete(context.Background(), object))
}

// emptyCycle times Velero's own share: the backup, restore and deletion of namespaces that have nothing. It returns their twins.
func emptyCycle(velero *story.Velero, empty ...*story.Space) (took lap, twins map[*story.Space]*story.Space) {
	var backup *story.Backup
	backup, took.backup = backUp(velero, empty...)
	twins, mapping := twinsFor(empty)
	made := watchFor(everywhere(velero.Cluster), &corev1.NamespaceList{}, 1, func(event watch.Event) bool { return event.Type == watch.Added })
	began := time.Now()
	took.completed = restoreAs(backup, mapping)
	took.firstItem = made().Sub(began)
	took.freed, took.gone = remove(backup)
	return took, twins
}

// twinsFor names a new namespace for each.
func twinsFor(spaces []*story.Space) (twins map[*story.Space]*story.Space, mapping map[string]string) {
	twins, mapping = map[*story.Space]*story.Space{}, map[string]string{}
	for _, space := range spaces {
		twins[space] = space.Velero.Space(story.Unique("twin"))
		mapping[space.Name] = twins[space].Name
	}
	return twins, mapping
}

// lap has the times of one backup, its restore until it has made a namespace and until Completed,
// and its deletion until storage is free and until the Backup has gone.
type lap struct{ backup, firstItem, completed, freed, gone time.Duration }

// cycle has those of several, and the restores' times until Bound.
type cycle struct{ backup, bound, completed, freed, gone series }

// floorOfRestore times the way from some snapshots to Bound claims, and then to having only those claims left.
func floorOfRestore(cluster *story.Cluster, twins []place) (toBind, toTidy time.Duration) {
	toBind = timed("floor of a restore", func() {
		pairAll(cluster, twins)
		provisionAll(cluster, twins)
	})
	return toBind, timed("floor of a restore's end", func() { unpairAll(cluster, twins) })
}
