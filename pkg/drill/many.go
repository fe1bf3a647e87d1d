package drill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// Selection says which namespaces to drill, and how many at a time.
type Selection struct {
	// Selector picks namespaces by their labels. Nil picks all.
	Selector labels.Selector
	Parallel int
	// Progress hears the name of each step as it begins, from any goroutine.
	Progress func(namespace, step string)
}

// Summary is what the drills of many namespaces found.
type Summary struct {
	// Result is the worst of the drills'. A loss is worse than an error.
	Result  Result    `json:"result"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended"`
	// Drills are in the order of their namespaces' names.
	Drills  []*Report `json:"drills"`
	Skipped []Skipped `json:"skipped"`
}

// Skipped is a namespace that was selected, and not drilled.
type Skipped struct {
	Namespace string `json:"namespace"`
	Cause     string `json:"cause"`
}

// RunMany drills each selected namespace that has data, as Run does. Options.Timeout is for each of them.
// It is an error if there is none to drill, since that proves nothing.
func RunMany(ctx context.Context, c client.WithWatch, options Options, selection Selection) (*Summary, error) {
	summary := &Summary{Result: Passed, Started: time.Now().UTC(), Skipped: []Skipped{}}
	names, err := summary.choose(ctx, c, options.VeleroNamespace, selection.Selector)
	if err != nil {
		return nil, err
	}
	summary.Drills = make([]*Report, len(names))
	var shared downloads
	kube.Each(selection.Parallel, len(names), func(i int) error {
		own := options
		own.Namespace, own.Progress = names[i], nil
		if selection.Progress != nil && ctx.Err() == nil {
			own.Progress = func(step string) { selection.Progress(names[i], step) }
		}
		d := newDrill(c, own, clock.RealClock{})
		d.downloads, d.oneOfMany = &shared, true
		summary.Drills[i] = d.run(ctx)
		return nil
	})
	for _, report := range summary.Drills {
		summary.Result = worse(summary.Result, report.Result)
	}
	summary.Ended = time.Now().UTC()
	return summary, nil
}

// choose returns the namespaces to drill, and notes the others.
func (s *Summary) choose(ctx context.Context, c client.Reader, veleroNamespace string, selector labels.Selector) ([]string, error) {
	if selector == nil {
		selector = labels.Everything()
	}
	namespaces, err := kube.ListAll(ctx, c, func(list *corev1.NamespaceList) []corev1.Namespace { return list.Items }, client.MatchingLabelsSelector{Selector: selector})
	if err != nil {
		return nil, fmt.Errorf("listing namespaces: %w", err)
	}
	if len(namespaces) == 0 {
		return nil, fmt.Errorf("no namespace has the labels %s", selector)
	}
	withData, err := namespacesWithData(ctx, c)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, namespace := range namespaces {
		if cause := whySkipped(&namespace, veleroNamespace, withData.Has(namespace.Name)); cause != "" {
			s.Skipped = append(s.Skipped, Skipped{namespace.Name, cause})
		} else {
			names = append(names, namespace.Name)
		}
	}
	if len(names) == 0 {
		return nil, errors.New("nothing was drilled, so nothing is proven: no selected namespace has a PVC or a VolumeSnapshot to back up. Name a namespace to drill it all the same")
	}
	slices.Sort(names)
	return names, nil
}

func namespacesWithData(ctx context.Context, c client.Reader) (sets.Set[string], error) {
	claims, err := listClaimsWithData(ctx, c, "")
	if err != nil {
		return nil, err
	}
	withData := sets.New[string]()
	for _, claim := range claims {
		if !filters.LabelledOut(&claim) {
			withData.Insert(claim.Namespace)
		}
	}
	userSnapshots, err := snapshots.ListUserSnapshots(ctx, c, "")
	for _, snapshot := range userSnapshots {
		if !filters.LabelledOut(snapshot) {
			withData.Insert(snapshot.Namespace)
		}
	}
	return withData, err
}

// whySkipped returns "" for a namespace that is to be drilled.
func whySkipped(namespace *corev1.Namespace, veleroNamespace string, hasData bool) string {
	switch {
	case namespace.DeletionTimestamp != nil:
		return "being deleted"
	case filters.LabelledOut(namespace):
		// So are the scratch namespaces of drills, probes and recoveries.
		return "labelled " + velerov1.ExcludeFromBackupLabel
	case namespace.Name == veleroNamespace:
		return "Velero's own"
	case !hasData:
		return "no data to back up"
	}
	return ""
}
