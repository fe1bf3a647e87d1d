package controller

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// sizes has one map for each size of volume. Go gives a map room for eight entries, which is a quarter of a cached claim.
var sizes = lru.New(256)

// shareSize lets cached objects of one size have one map. Nothing edits them.
func shareSize(object client.Object) {
	var capacity *corev1.ResourceList
	switch typed := object.(type) {
	case *corev1.PersistentVolumeClaim:
		capacity = &typed.Status.Capacity
	case *corev1.PersistentVolume:
		capacity = &typed.Spec.Capacity
	default:
		return
	}
	size, known := (*capacity)[corev1.ResourceStorage]
	if !known || len(*capacity) > 1 {
		return
	}
	if shared, found := sizes.Get(size.String()); found {
		*capacity = shared.(corev1.ResourceList)
	} else {
		sizes.Add(size.String(), *capacity)
	}
}
