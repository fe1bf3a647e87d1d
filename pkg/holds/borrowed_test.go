package holds

import (
	"testing"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

func TestAnAnchorPassesToTheBackupThatBorrowedItsSnapshot(t *testing.T) {
	anchor := new(Ledger).newAnchor("lender", records.Storage{Driver: "rbd", Handle: "snap-1", Cut: true, Policy: Delete})
	anchor.UID = "anchor"
	putHold(anchor, Hold{ID: "lender", Backup: "velero/lender"})
	lender := &velerov1.Backup{ObjectMeta: metav1.ObjectMeta{Namespace: "velero", Name: "lender", UID: "lender"}}
	borrowing := map[string]string{BorrowedKey(HandleOf(anchor)): "true"}
	borrower := &velerov1.Backup{ObjectMeta: metav1.ObjectMeta{Namespace: "velero", Name: "borrower", UID: "borrower", Annotations: borrowing}}
	ofTenant := &velerov1.Backup{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "imitation", UID: "imitation", Annotations: borrowing}}
	ledger := NewLedger(fake.NewClientBuilder().WithScheme(kube.NewScheme()).WithObjects(anchor, lender, borrower, ofTenant).Build(), 1)

	_, _, err := ledger.ReleaseBackup(t.Context(), lender, "velero")
	require.NoError(t, err)
	standings, err := ledger.Survey(t.Context(), nil)
	require.NoError(t, err)
	require.Equal(t, []Hold{{ID: "borrower", Backup: "velero/borrower"}}, standings[0].Holds())
}
