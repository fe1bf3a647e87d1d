package owners

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

var (
	restoreBegan = metav1.NewTime(time.Date(2026, 4, 12, 3, 0, 0, 0, time.UTC))
	theRestore   = Restores{{ObjectMeta: metav1.ObjectMeta{Name: "monday", CreationTimestamp: restoreBegan}}}
	theLink      = Link{
		Child:  Object{APIVersion: "v1", Kind: "Secret", Namespace: "shop", Name: "key"},
		Owners: []Owner{{Object: Object{APIVersion: "apps/v1", Kind: "Deployment", Namespace: "shop", Name: "main"}, Controller: new(true), BlockOwnerDeletion: new(true)}},
	}
	toOwner = metav1.OwnerReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "main", UID: "new-main", Controller: new(true), BlockOwnerDeletion: new(true)}
	tether  = metav1.OwnerReference{APIVersion: "v1", Kind: "Namespace", Name: "shop", UID: "shop"}
)

func restored(object Object) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: object.APIVersion, Kind: object.Kind}, ObjectMeta: metav1.ObjectMeta{
		Namespace: object.Namespace, Name: object.Name, UID: types.UID("new-" + object.Name),
		CreationTimestamp: restoreBegan, Labels: map[string]string{velerov1.RestoreNameLabel: "monday"},
	}}
}

func TestWhatBecomesOfALink(t *testing.T) {
	type refs = []metav1.OwnerReference
	earlier := metav1.NewTime(restoreBegan.Add(-time.Second))
	bystander := metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: "other", UID: "other"}
	rival := bystander
	rival.Controller = new(true)
	toReplaced := toOwner
	toReplaced.UID = "replaced"
	for name, c := range map[string]struct {
		has       refs
		change    func(f *facts)
		writes    bool
		want      refs
		ownerless string
	}{
		"it is tethered first":             {writes: true, want: refs{toOwner, tether}},
		"and then let go":                  {has: refs{toOwner, tether}, writes: true, want: refs{toOwner}},
		"and then done":                    {has: refs{toOwner}},
		"other owners stay":                {has: refs{bystander}, writes: true, want: refs{toOwner, bystander, tether}},
		"a namesake has adopted it":        {has: refs{toOwner}, change: func(f *facts) { f.owners[0].Labels = nil }},
		"it has another controller":        {has: refs{rival}, ownerless: "ConfigMap other controls it now"},
		"it is gone":                       {change: func(f *facts) { f.child = nil }, ownerless: "it was not made"},
		"it is being deleted":              {change: func(f *facts) { f.child.DeletionTimestamp = &earlier }, ownerless: "has been deleted"},
		"something else made it":           {change: func(f *facts) { f.child.Labels = nil }, ownerless: "did not make it"},
		"Velero only updated it":           {change: func(f *facts) { f.child.CreationTimestamp = earlier }, ownerless: "did not make it"},
		"Holdfast made it":                 {change: func(f *facts) { f.child.Labels, f.Child.Unlabelled = nil, true }, writes: true, want: refs{toOwner, tether}},
		"a recovery made it":               {change: func(f *facts) { f.child.CreationTimestamp, f.Child.UID = earlier, "new-key" }, writes: true, want: refs{toOwner, tether}},
		"a recovery made an earlier one":   {change: func(f *facts) { f.Child.UID = "earlier" }, ownerless: "did not make it"},
		"the owner is missing":             {change: func(f *facts) { f.owners[0] = nil }, ownerless: "Deployment shop/main was not made"},
		"the owner is being deleted":       {change: func(f *facts) { f.owners[0].DeletionTimestamp = &earlier }, ownerless: "is being deleted"},
		"the owner is a namesake":          {change: func(f *facts) { f.owners[0].Labels = nil }, ownerless: "did not make the Deployment shop/main"},
		"Velero only updated the owner":    {change: func(f *facts) { f.owners[0].CreationTimestamp = earlier }, ownerless: "did not make the Deployment"},
		"the owner went during the write":  {has: refs{toOwner, bystander, tether}, change: func(f *facts) { f.owners[0] = nil }, writes: true, want: refs{bystander}, ownerless: "has been deleted"},
		"its deletion began meanwhile":     {has: refs{toOwner, tether}, change: func(f *facts) { f.owners[0].DeletionTimestamp = &earlier }, writes: true, want: refs{}, ownerless: "is being deleted"},
		"it was replaced, with its labels": {has: refs{toReplaced, tether}, writes: true, want: refs{toOwner, tether}},
	} {
		t.Run(name, func(t *testing.T) {
			f := facts{Link: theLink, restores: theRestore, child: restored(theLink.Child), owners: []*metav1.PartialObjectMetadata{restored(theLink.Owners[0].Object)}, tether: tether}
			f.child.OwnerReferences = c.has
			if c.change != nil {
				c.change(&f)
			}
			got := decide(f)
			require.Equal(t, c.writes, got.write != "")
			require.Equal(t, c.want, got.references)
			require.Equal(t, c.ownerless == "", got.ownerless == "", got.ownerless)
			require.Contains(t, got.ownerless, c.ownerless)
		})
	}
}
