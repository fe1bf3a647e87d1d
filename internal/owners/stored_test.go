package owners

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/pkg/keys"
)

// A plugin that is upgraded during a restore is asked about the operations of the old one.
func TestAStoredLinkOpens(t *testing.T) {
	const stored = `{"child":{"apiVersion":"v1","kind":"Secret","namespace":"shop","name":"key"},
		"owners":[{"apiVersion":"apps/v1","kind":"Deployment","namespace":"shop","name":"main","controller":true,"blockOwnerDeletion":true}]}`
	var link Link
	require.NoError(t, json.Unmarshal([]byte(stored), &link))
	require.Equal(t, theLink, link)
}

func readRecovered(value string) ([]RecoveredClaim, error) {
	return ReadRecoveredClaims(&metav1.ObjectMeta{Annotations: map[string]string{keys.RecoveredClaims: value}})
}

func TestStoredRecoveredClaimsOpen(t *testing.T) {
	claims, err := readRecovered(`[{"name":"orders","uid":"new","oldUID":"old","owners":[{"apiVersion":"v1","kind":"Namespace","name":"shop","uid":"shop"}]}]`)
	require.NoError(t, err)
	require.Equal(t, []RecoveredClaim{{Name: "orders", UID: "new", OldUID: "old", Owners: []metav1.OwnerReference{tether}}}, claims)
	_, err = readRecovered("orders")
	require.ErrorContains(t, err, "holdfast.dev/recovered-claims does not parse")
}

func TestRecoveredClaimsThatDoNotFitAreHandedBack(t *testing.T) {
	var claims []RecoveredClaim
	for i := range 2000 {
		claims = append(claims, RecoveredClaim{Name: fmt.Sprint("data-", i), Owners: []metav1.OwnerReference{toOwner}})
	}
	value, rest := WriteRecoveredClaims(claims)
	require.LessOrEqual(t, len(value), maxRecoveredBytes)
	require.NotEmpty(t, rest)
	written, err := readRecovered(value)
	require.NoError(t, err)
	require.Equal(t, claims, append(written, rest...))
}
