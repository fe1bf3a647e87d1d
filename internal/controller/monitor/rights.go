package monitor

import (
	"context"
	"fmt"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"github.com/sirupsen/logrus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"github.com/holdfast-dev/holdfast/internal/controller/rights"
)

// Allowed says which parts of the monitor its account has the rights for. Without Cluster it does not run.
type Allowed struct{ Cluster, Backups, Drills, Traits bool }

// CheckRights warns of each part that lacks rights, as under the role of an older release.
func CheckRights(ctx context.Context, reviews authorizationclient.SelfSubjectAccessReviewsGetter, log logrus.FieldLogger, veleroNamespace string) (Allowed, error) {
	var allowed Allowed
	for _, part := range []struct {
		allowed   *bool
		without   string
		namespace string
		needs     []rights.Right
	}{
		{&allowed.Cluster, "No namespace has metrics of its own", metav1.NamespaceAll, []rights.Right{
			{Resource: "namespaces", Verbs: "list watch"},
			{Resource: "persistentvolumeclaims", Verbs: "list watch"},
			{Resource: "persistentvolumes", Verbs: "list watch"},
			{Group: snapshotv1.GroupName, Resource: "volumesnapshotcontents", Verbs: "list watch"},
			{Group: "velero.io", Resource: "backups", Verbs: "list watch"},
		}},
		{&allowed.Backups, "The metrics do not say what backups have", veleroNamespace, []rights.Right{
			{Group: "velero.io", Resource: "downloadrequests", Verbs: "create get"},
			{Group: "velero.io", Resource: "backupstoragelocations", Verbs: "get"},
		}},
		{&allowed.Drills, "The metrics have no drills", veleroNamespace, []rights.Right{{Resource: "configmaps", Verbs: "list"}}},
		{&allowed.Traits, "The metrics overlook snapshots that their class or a lost node makes useless", metav1.NamespaceAll, []rights.Right{
			{Group: snapshotv1.GroupName, Resource: "volumesnapshotclasses", Verbs: "list"},
			{Resource: "nodes", Verbs: "list"},
		}},
	} {
		missing, err := rights.Missing(ctx, reviews, part.namespace, part.needs)
		if err != nil {
			return Allowed{}, err
		}
		*part.allowed = missing == ""
		if missing == "" {
			continue
		}
		right := "the cluster-wide right to " + missing
		if part.namespace != metav1.NamespaceAll {
			right = fmt.Sprintf("the right to %s in Velero's namespace, which --velero-namespace gives as %s", missing, part.namespace)
		}
		log.Warnf("%s. That needs %s. Apply this release's deploy/rbac, and restart", part.without, right)
	}
	return allowed, nil
}
