//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/e2e/csidriver"
	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

var slowProvisioning = csidriver.Faults{Provision: csidriver.Fault{Delay: metav1.Duration{Duration: 30 * time.Second}}}

// patientProvisioner is needed for that: by default it gives a call up after 10 s, and the lab's driver then starts again.
const patientProvisioner = "--timeout=2m"

// asSlow allows for what two series of the same work differ by.
const asSlow = 1.2

// trashed deletes a protected namespace of claims, and returns their volumes once they are Released.
func trashed(velero *story.Velero) (*story.Space, []place) {
	shop := velero.NewNamespace()
	fill(shop, claims)
	shop.Must("holdfast", "protect", shop.Name, "--for=7d")
	volumes := numbered(claims, shop)
	inParallel(claims, func(i int) { volumes[i].handle = shop.Claim(volumes[i].name).Volume().Name })
	shop.Delete()
	for _, volume := range volumes {
		story.Await(shop.Cluster, "", volume.handle, func(now *corev1.PersistentVolume) bool { return now.Status.Phase == corev1.VolumeReleased })
	}
	return shop, volumes
}

// timeUntilBound times work from its start until all of a namespace's claims are Bound.
func timeUntilBound(step string, shop *story.Space, work func()) (took time.Duration) {
	bound := watchBound(shop, claims)
	rest()
	timed(step, func() {
		began := time.Now()
		work()
		took = bound().Sub(began)
	})
	requireFilled(shop, claims)
	return took
}

// rebindAll points each volume at the name of its claim, and makes that claim.
// One that came sooner would get a blank volume. One that named its volume would often wait 15 s, after a conflict within Kubernetes.
func rebindAll(volumes []place) {
	shop := volumes[0].space
	available := watchFor(everywhere(shop.Cluster), &corev1.PersistentVolumeList{}, len(volumes), func(event watch.Event) bool {
		return event.Object.(*corev1.PersistentVolume).Status.Phase == corev1.VolumeAvailable
	})
	allAtOnce(len(volumes), func(i int) {
		shop.Patch(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: volumes[i].handle}},
			fmt.Sprintf(`{"spec":{"claimRef":{"name":%q,"uid":null,"resourceVersion":null}}}`, volumes[i].name))
	})
	available()
	allAtOnce(len(volumes), func(i int) { shop.NewClaim(volumes[i].name) })
}

// BenchmarkRecover brings claims back from the trash. Velero cannot do this work.
func BenchmarkRecover(b *testing.B) {
	velero := install(story.NewCluster(b, patientProvisioner), lab.VeleroOptions{})
	recoverWith := func(faults csidriver.Faults) time.Duration {
		shop, _ := trashed(velero)
		shop.Faults(faults)
		return timeUntilBound("recover", shop, func() {
			shop.Must("holdfast", "recover", shop.Name, "--yes", "--velero-namespace="+velero.Install.Namespace)
		})
	}
	var quick, slow, floor series
	for range moreRounds() {
		shop, volumes := trashed(velero)
		floor.add(timeUntilBound("floor", shop, func() {
			shop.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: shop.Name}})
			rebindAll(volumes)
		}))
		quick.add(recoverWith(csidriver.Faults{}))
		slow.add(recoverWith(slowProvisioning))
	}
	fmt.Printf("\n%d claims from the trash, until Bound\n", claims)
	show("recover", quick)
	show("recover, when provisioning takes 30 s", slow)
	show("floor", floor)
	showRatio("recover / floor", quick, floor, "at most 1.5", atMost(1.5))
	showRatio("slow provisioning / quick", slow, quick, "no slower", atMost(asSlow))
}

// timeOutage times work from the first deletion of a claim until both have their new volumes, which is when their pod can start.
func timeOutage(shop *story.Space, work func()) time.Duration {
	earlier := map[string]string{}
	for _, claim := range numbered(2, shop) {
		earlier[claim.name] = string(shop.Claim(claim.name).Object().UID)
	}
	down := watchFor(shop, &corev1.PersistentVolumeClaimList{}, 1, func(event watch.Event) bool {
		claim := event.Object.(client.Object)
		return earlier[claim.GetName()] != "" && claim.GetDeletionTimestamp() != nil
	})
	up := watchFor(shop, &corev1.PersistentVolumeClaimList{}, len(earlier), func(event watch.Event) bool {
		claim := event.Object.(*corev1.PersistentVolumeClaim)
		return earlier[claim.Name] != "" && earlier[claim.Name] != string(claim.UID) && claim.Status.Phase == corev1.ClaimBound
	})
	rest()
	work()
	return up().Sub(down())
}

// BenchmarkRollback rolls two claims of a pod back. Velero can only restore claims that were deleted first, so its outage includes provisioning.
func BenchmarkRollback(b *testing.B) {
	cluster := story.NewCluster(b, patientProvisioner)
	holdfast, tuned := install(cluster, lab.VeleroOptions{}), install(cluster, tunedOptions)
	node := cluster.NodeThatExecutes(func([]string) error { return nil })
	outage := func(velero *story.Velero, faults csidriver.Faults, work func(*story.Space, *story.Backup, *corev1.Pod)) time.Duration {
		shop := velero.NewNamespace()
		fill(shop, 2)
		backup, _ := backUp(velero, shop)
		shop.Claim("0").Write("damaged")
		pod := shop.Pod("database", "0", "1")
		pod.Spec.NodeName = node
		shop.Create(pod)
		shop.Faults(faults)
		return timeOutage(shop, func() { work(shop, backup, pod) })
	}
	rollBack := func(shop *story.Space, backup *story.Backup, _ *corev1.Pod) {
		shop.Must("holdfast", "rollback", shop.Name, "--from-backup", backup.Name, "--yes", "--velero-namespace="+holdfast.Install.Namespace)
		requireFilled(shop, 2)
	}
	restoreOver := func(shop *story.Space, backup *story.Backup, pod *corev1.Pod) {
		stop(shop, pod)
		restoreAs(backup, nil)
		requireFilled(shop, 2)
	}
	var quick, slow, floor, byTuned series
	for range moreRounds() {
		quick.add(outage(holdfast, csidriver.Faults{}, rollBack))
		slow.add(outage(holdfast, slowProvisioning, rollBack))
		floor.add(outage(holdfast, csidriver.Faults{}, floorOfRollback))
	}
	for range *tunedRounds {
		byTuned.add(outage(tuned, slowProvisioning, restoreOver))
	}
	fmt.Println("\nThe outage of a rollback of two claims")
	show("rollback", quick)
	show("rollback, when provisioning takes 30 s", slow)
	show("tuned Velero, when provisioning takes 30 s", byTuned)
	show("floor", floor)
	showRatio("slow provisioning / quick", slow, quick, "no longer", atMost(asSlow))
}

// stop deletes a pod and its two claims, and waits until they have gone.
func stop(shop *story.Space, pod *corev1.Pod) {
	gone := watchFor(shop, &corev1.PersistentVolumeClaimList{}, 2, isDeletion)
	for _, claim := range numbered(2, shop) {
		deleteObject(shop.Cluster, &corev1.PersistentVolumeClaim{ObjectMeta: shop.Meta(claim.name)})
	}
	deleteObject(shop.Cluster, pod)
	gone()
}

// floorOfRollback has the other volumes ready before it stops anything.
func floorOfRollback(shop *story.Space, _ *story.Backup, pod *corev1.Pod) {
	volumes := numbered(2, shop)
	for i := range volumes {
		spare := shop.NewClaim("spare-"+volumes[i].name, story.Class("lab-retain"))
		volume := spare.Volume()
		shop.Remove(spare.Object())
		shop.Patch(volume, `{"spec":{"storageClassName":"lab"}}`)
		volumes[i].handle = volume.Name
	}
	stop(shop, pod)
	rebindAll(volumes)
	require.Equal(shop.T, volumes[0].handle, shop.Claim("0").Volume().Name)
}
