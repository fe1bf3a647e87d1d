package owners

import (
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-dev/holdfast/pkg/keys"
)

// RecoveredClaim is a claim that a recovery has made before the Restore that brings the other objects.
// That Restore leaves the claim out, so its annotation keys.RecoveredClaims tells the plugin of it.
type RecoveredClaim struct {
	Name   string                  `json:"name"`
	UID    types.UID               `json:"uid"`
	OldUID types.UID               `json:"oldUID,omitempty"`
	Owners []metav1.OwnerReference `json:"owners,omitempty"`
}

// maxRecoveredBytes leaves half of an object's room for annotations to the Restore's others.
const maxRecoveredBytes = 128 << 10

// WriteRecoveredClaims returns the annotation's value with as many of the claims as fit, and those that do not.
func WriteRecoveredClaims(claims []RecoveredClaim) (value string, rest []RecoveredClaim) {
	fitting, size := 0, len("[]")
	for _, claim := range claims {
		// Strings always encode.
		text, _ := json.Marshal(claim)
		size += len(text) + len(",")
		if size > maxRecoveredBytes {
			break
		}
		fitting++
	}
	text, _ := json.Marshal(claims[:fitting])
	return string(text), claims[fitting:]
}

// ReadRecoveredClaims returns none for a Restore without the annotation.
func ReadRecoveredClaims(restore metav1.Object) ([]RecoveredClaim, error) {
	value, given := restore.GetAnnotations()[keys.RecoveredClaims]
	if !given {
		return nil, nil
	}
	var claims []RecoveredClaim
	if err := json.Unmarshal([]byte(value), &claims); err != nil {
		return nil, fmt.Errorf("%s does not parse: %w", keys.RecoveredClaims, err)
	}
	return claims, nil
}
