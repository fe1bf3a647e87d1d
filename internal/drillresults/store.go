package drillresults

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/keys"
)

const (
	// PerNamespace is how many results of one namespace are kept.
	PerNamespace = 30
	// MostNamespaces is how many namespaces have results kept. Those whose last drill is longest ago go first.
	MostNamespaces = 2000

	// version rises only with a change that an older reader would misread. Fields may be added without that.
	version = 1
	dataKey = "results.json"
)

// stored is the text in one ConfigMap.
type stored struct {
	Version int      `json:"version"`
	Results []Result `json:"results"`
}

// History is all that is kept.
type History struct {
	// ByNamespace has the results of each namespace, newest first. The namespace may be gone.
	ByNamespace map[string][]Result
	// Unreadable says of each ConfigMap that is damaged, or too new, which it is and why.
	Unreadable []error
}

// Last returns a namespace's newest result.
func (h History) Last(namespace string) (result Result, found bool) {
	return h.newest(namespace, func(Result) bool { return true })
}

// LastOfRealBackup is like Last, but passes over the drills that prove the mechanism only.
// One of those that passes must not hide that the real backup failed.
func (h History) LastOfRealBackup(namespace string) (result Result, found bool) {
	return h.newest(namespace, func(result Result) bool { return !result.MechanismOnly })
}

func (h History) newest(namespace string, wanted func(Result) bool) (Result, bool) {
	results := h.ByNamespace[namespace]
	at := slices.IndexFunc(results, wanted)
	if at < 0 {
		return Result{}, false
	}
	return results[at], true
}

// Read needs the right to list ConfigMaps in Velero's namespace. Its error wraps the API server's.
func Read(ctx context.Context, c client.Reader, veleroNamespace string) (History, error) {
	objects, err := list(ctx, c, veleroNamespace, client.HasLabels{keys.DrillResults})
	if err != nil {
		return History{}, err
	}
	history := History{ByNamespace: map[string][]Result{}}
	for _, object := range objects {
		results, err := decode(&object)
		if err != nil {
			history.Unreadable = append(history.Unreadable, err)
			continue
		}
		namespace := object.Labels[keys.DrillResults]
		history.ByNamespace[namespace] = merge(history.ByNamespace[namespace], results)
	}
	return history, nil
}

// Add keeps a result. It writes the namespace's results into a new ConfigMap, and then deletes those that they came from.
// So it needs no right to change a ConfigMap of Velero's, and neither a crash nor a second drill at the same time loses a result:
// either leaves two ConfigMaps, which Read and the next Add join.
func Add(ctx context.Context, c client.Client, veleroNamespace string, result Result) error {
	earlier, err := list(ctx, c, veleroNamespace, client.MatchingLabels{keys.DrillResults: result.Namespace})
	if err != nil {
		return err
	}
	results := []Result{result}
	var replaced []string
	for _, object := range earlier {
		// One that cannot be read stays, as a newer Holdfast may have written it.
		if kept, err := decode(&object); err == nil {
			results, replaced = merge(results, kept), append(replaced, object.Name)
		}
	}
	object, err := encode(veleroNamespace, results)
	if err != nil {
		return err
	}
	if err := c.Create(ctx, object); err != nil {
		return fmt.Errorf("creating a ConfigMap in namespace %s: %w", veleroNamespace, err)
	}
	// Only a namespace's first result can make them too many.
	if len(earlier) == 0 {
		return dropOldestNamespaces(ctx, c, veleroNamespace, MostNamespaces)
	}
	return remove(ctx, c, veleroNamespace, replaced)
}

func list(ctx context.Context, c client.Reader, veleroNamespace string, labels client.ListOption) ([]corev1.ConfigMap, error) {
	// An empty namespace would list them all, and take in what tenants wrote.
	if veleroNamespace == "" {
		return nil, errors.New("the results of drills are in Velero's namespace, and that was not named")
	}
	objects, err := kube.ListAll(ctx, c, func(list *corev1.ConfigMapList) []corev1.ConfigMap { return list.Items }, client.InNamespace(veleroNamespace), labels)
	if err != nil {
		return nil, fmt.Errorf("listing the results of drills in namespace %s: %w", veleroNamespace, err)
	}
	return objects, nil
}

// merge returns the newest of both, each once.
func merge(some, others []Result) []Result {
	all := slices.Concat(some, others)
	slices.SortFunc(all, func(a, b Result) int { return cmp.Or(b.Ended.Compare(a.Ended), cmp.Compare(a.ID, b.ID)) })
	all = slices.CompactFunc(all, func(a, b Result) bool { return a.ID == b.ID })
	return all[:min(len(all), PerNamespace)]
}

func encode(veleroNamespace string, results []Result) (*corev1.ConfigMap, error) {
	text, err := json.Marshal(stored{Version: version, Results: results})
	namespace := results[0].Namespace
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: veleroNamespace, GenerateName: "holdfast-results-" + namespace + "-",
			// Restored elsewhere, they would vouch for a cluster that was never drilled.
			Labels: map[string]string{keys.DrillResults: namespace, velerov1.ExcludeFromBackupLabel: "true"},
		},
		Immutable: new(true),
		Data:      map[string]string{dataKey: string(text)},
	}, err
}

func decode(object *corev1.ConfigMap) ([]Result, error) {
	var content stored
	err := json.Unmarshal([]byte(object.Data[dataKey]), &content)
	isOutOfPlace := func(result Result) bool {
		return result.Namespace != object.Labels[keys.DrillResults] || result.Ended.IsZero() || !slices.Contains([]Outcome{Passed, Failed, Errored}, result.Outcome)
	}
	switch {
	case content.Version > version:
		return nil, fmt.Errorf("ConfigMap %s has drill results of version %d, and this Holdfast reads %d. Upgrade it", kube.Name(object), content.Version, version)
	case err != nil || content.Version != version || len(content.Results) == 0 || slices.ContainsFunc(content.Results, isOutOfPlace):
		return nil, fmt.Errorf("the drill results in ConfigMap %s are damaged. Delete it", kube.Name(object))
	}
	return content.Results, nil
}

func dropOldestNamespaces(ctx context.Context, c client.Client, veleroNamespace string, most int) error {
	var objects metav1.PartialObjectMetadataList
	objects.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMapList"))
	if err := c.List(ctx, &objects, client.InNamespace(veleroNamespace), client.HasLabels{keys.DrillResults}); err != nil {
		return fmt.Errorf("listing the results of drills in namespace %s: %w", veleroNamespace, err)
	}
	slices.SortFunc(objects.Items, func(a, b metav1.PartialObjectMetadata) int {
		return b.CreationTimestamp.Compare(a.CreationTimestamp.Time)
	})
	kept := map[string]bool{}
	var surplus []string
	for _, object := range objects.Items {
		if namespace := object.Labels[keys.DrillResults]; kept[namespace] || len(kept) < most {
			kept[namespace] = true
		} else {
			surplus = append(surplus, object.Name)
		}
	}
	return remove(ctx, c, veleroNamespace, surplus)
}

func remove(ctx context.Context, c client.Writer, veleroNamespace string, names []string) error {
	for _, name := range names {
		err := c.Delete(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: veleroNamespace, Name: name}})
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting the older results in ConfigMap %s/%s: %w", veleroNamespace, name, err)
		}
	}
	return nil
}
