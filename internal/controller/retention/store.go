package retention

import (
	"context"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/destroy"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/retention"
)

// claimStore is the cluster as the sweeper sees it.
type claimStore interface {
	// cached and cachedWorkloads may be stale, and their objects must not be edited.
	cached(ctx context.Context, namespace string) ([]corev1.PersistentVolumeClaim, []corev1.Pod, error)
	cachedWorkloads(ctx context.Context, namespace string) ([]retention.Workload, error)
	namespaceAnnotations(ctx context.Context, namespace string) (map[string]string, error)
	liveSets(ctx context.Context, namespace string) ([]appsv1.StatefulSet, error)
	liveWorkloads(ctx context.Context, namespace string) ([]retention.Workload, error)
	livePods(ctx context.Context, namespace string, visit func(*corev1.Pod)) error
	setExists(ctx context.Context, namespace, name string) (bool, error)
	// annotate and remove conflict unless the live claim is the very one that was judged.
	annotate(ctx context.Context, claim *corev1.PersistentVolumeClaim, edits map[string]*string) error
	remove(ctx context.Context, claim *corev1.PersistentVolumeClaim, reason string) error
}

type apiClaimStore struct {
	cache         client.Reader
	api           client.Client
	workloadKinds []WorkloadKind
}

func (s apiClaimStore) cached(ctx context.Context, namespace string) ([]corev1.PersistentVolumeClaim, []corev1.Pod, error) {
	var claims corev1.PersistentVolumeClaimList
	if err := s.cache.List(ctx, &claims, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil || len(claims.Items) == 0 {
		return nil, nil, err
	}
	var pods corev1.PodList
	err := s.cache.List(ctx, &pods, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	return claims.Items, pods.Items, err
}

func (s apiClaimStore) namespaceAnnotations(ctx context.Context, name string) (map[string]string, error) {
	namespace, err := kube.Find[corev1.Namespace](ctx, s.api, "", name)
	if namespace == nil {
		return nil, err
	}
	return namespace.Annotations, nil
}

func (s apiClaimStore) liveSets(ctx context.Context, namespace string) ([]appsv1.StatefulSet, error) {
	return listStripped(ctx, s.api, namespace, func(list *appsv1.StatefulSetList) []appsv1.StatefulSet { return list.Items })
}

func (s apiClaimStore) livePods(ctx context.Context, namespace string, visit func(*corev1.Pod)) error {
	_, err := kube.ListEach(ctx, s.api, func(list *corev1.PodList) []corev1.Pod { return list.Items }, visit, client.InNamespace(namespace))
	return err
}

func (s apiClaimStore) liveWorkloads(ctx context.Context, namespace string) ([]retention.Workload, error) {
	return s.ofEachKind(func(kind WorkloadKind) ([]retention.Workload, error) { return kind.live(ctx, s.api, namespace) })
}

func (s apiClaimStore) cachedWorkloads(ctx context.Context, namespace string) ([]retention.Workload, error) {
	return s.ofEachKind(func(kind WorkloadKind) ([]retention.Workload, error) { return kind.cached(ctx, s.cache, namespace) })
}

func (s apiClaimStore) ofEachKind(list func(WorkloadKind) ([]retention.Workload, error)) ([]retention.Workload, error) {
	var all []retention.Workload
	for _, kind := range s.workloadKinds {
		workloads, err := list(kind)
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", kind.right.Resource, err)
		}
		all = append(all, workloads...)
	}
	return all, nil
}

// objectList is a pointer to an API list type.
type objectList[L any] interface {
	*L
	client.ObjectList
}

// listStripped strips each page as it arrives, so that a namespace's whole objects are never in memory at once.
func listStripped[T any, P kube.Object[T], L any, PL objectList[L]](ctx context.Context, api client.Reader, namespace string, items func(PL) []T) ([]T, error) {
	return kube.ListAll[T, P](ctx, api, func(page PL) []T {
		objects := items(page)
		for i := range objects {
			Strip(P(&objects[i]))
		}
		return objects
	}, client.InNamespace(namespace))
}

func (s apiClaimStore) setExists(ctx context.Context, namespace, name string) (bool, error) {
	set, err := kube.Find[appsv1.StatefulSet](ctx, s.api, namespace, name)
	if err != nil {
		return false, fmt.Errorf("looking for StatefulSet %s/%s: %w", namespace, name, err)
	}
	return set != nil, nil
}

// annotate names each key. A patch computed from a stripped claim could remove annotations that the cache dropped.
func (s apiClaimStore) annotate(ctx context.Context, claim *corev1.PersistentVolumeClaim, edits map[string]*string) error {
	type metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Annotations     map[string]*string `json:"annotations"`
	}
	patch, err := json.Marshal(map[string]metadata{"metadata": {claim.ResourceVersion, edits}})
	if err != nil {
		return err
	}
	// The client decodes its answer into the object, which must not be the cache's own.
	target := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: claim.Namespace, Name: claim.Name}}
	if err := s.api.Patch(ctx, target, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return fmt.Errorf("annotating PVC %s: %w", kube.Name(claim), err)
	}
	return nil
}

func (s apiClaimStore) remove(ctx context.Context, claim *corev1.PersistentVolumeClaim, reason string) error {
	return destroy.Claim(ctx, s.api, claim, reason)
}
