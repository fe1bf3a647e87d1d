package kube

import (
	"context"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ListOnce returns a client for a command that reads every namespace and changes none. It lists each kind once, across
// the cluster, and answers later lists from that, as it does reads of a Namespace, a claim or a PersistentVolume.
// Lists with a selector, and kinds that the account may only list in single namespaces, still go to the API server.
func ListOnce(c client.WithWatch) client.WithWatch { return &listOnce{WithWatch: c} }

type listOnce struct {
	client.WithWatch
	lists Memo[listKind, *listed]
}

// listKind has the Go type too, as one kind can be listed typed, unstructured or as metadata.
type listKind struct {
	goType reflect.Type
	kind   schema.GroupVersionKind
}

type listed struct {
	// byNamespace has all objects under "".
	byNamespace map[string][]runtime.Object
	byKey       map[client.ObjectKey]runtime.Object
	forbidden   bool
}

func (c *listOnce) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	asked := new(client.ListOptions).ApplyOptions(options)
	if asked.LabelSelector != nil || asked.FieldSelector != nil || asked.Raw != nil {
		return c.WithWatch.List(ctx, list, options...)
	}
	all, err := c.everywhere(ctx, list)
	if err != nil {
		return err
	}
	if all.forbidden {
		return c.WithWatch.List(ctx, list, options...)
	}
	var copies []runtime.Object
	for _, object := range all.byNamespace[asked.Namespace] {
		copies = append(copies, object.DeepCopyObject())
	}
	return meta.SetList(list, copies)
}

func (c *listOnce) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	var list client.ObjectList
	switch object.(type) {
	case *corev1.Namespace:
		list = &corev1.NamespaceList{}
	case *corev1.PersistentVolumeClaim:
		list = &corev1.PersistentVolumeClaimList{}
	case *corev1.PersistentVolume:
		list = &corev1.PersistentVolumeList{}
	default:
		return c.WithWatch.Get(ctx, key, object, options...)
	}
	all, err := c.everywhere(ctx, list)
	if err != nil {
		return err
	}
	found := all.byKey[key]
	// It may have been made since the list, and must not be taken for deleted.
	if found == nil {
		return c.WithWatch.Get(ctx, key, object, options...)
	}
	reflect.ValueOf(object).Elem().Set(reflect.ValueOf(found.DeepCopyObject()).Elem())
	return nil
}

func (c *listOnce) everywhere(ctx context.Context, empty client.ObjectList) (*listed, error) {
	kind, err := c.GroupVersionKindFor(empty)
	if err != nil {
		return nil, err
	}
	return c.lists.Get(listKind{reflect.TypeOf(empty), kind}, func() (*listed, error) {
		all := &listed{byNamespace: map[string][]runtime.Object{}, byKey: map[client.ObjectKey]runtime.Object{}}
		for next := ""; ; {
			page := empty.DeepCopyObject().(client.ObjectList)
			err := c.WithWatch.List(ctx, page, client.Limit(pageSize), client.Continue(next))
			if apierrors.IsForbidden(err) {
				return &listed{forbidden: true}, nil
			}
			if err != nil {
				return nil, err
			}
			if err := meta.EachListItem(page, all.add); err != nil {
				return nil, err
			}
			next = page.GetContinue()
			if next == "" {
				return all, nil
			}
		}
	})
}

func (l *listed) add(item runtime.Object) error {
	object := item.(client.Object)
	object.SetManagedFields(nil)
	l.byKey[client.ObjectKeyFromObject(object)] = object
	l.byNamespace[""] = append(l.byNamespace[""], object)
	if namespace := object.GetNamespace(); namespace != "" {
		l.byNamespace[namespace] = append(l.byNamespace[namespace], object)
	}
	return nil
}
