package records

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
)

// ErrDamaged and ErrNewer are why a record cannot be read.
var (
	ErrDamaged = errors.New("its record is damaged")
	ErrNewer   = errors.New("its record is newer than this Holdfast")
)

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s. Restore from another backup", ErrDamaged, fmt.Sprintf(format, args...))
}

// envelope wraps every record. Version and Backup keep their place in all formats.
type envelope struct {
	Version int             `json:"version"`
	Backup  Identity        `json:"backup"`
	SHA256  string          `json:"sha256"`
	Payload json.RawMessage `json:"payload"`
}

func seal[T any](backup Identity, payload T) (string, error) {
	body, err := json.Marshal(payload)
	if err != nil {
		return "", err
	}
	text, err := json.Marshal(envelope{Version: Version, Backup: backup, SHA256: checksum(body), Payload: body})
	return string(text), err
}

func parseEnvelope(text string) (envelope, error) {
	var sealed envelope
	if err := json.Unmarshal([]byte(text), &sealed); err != nil && sealed.Version <= Version {
		return sealed, damaged("%v", err)
	}
	return sealed, nil
}

func unseal[T any](sealed envelope) (T, error) {
	var payload T
	if sealed.Version > Version {
		return payload, fmt.Errorf("%w: it has format %d, and this release reads up to %d. Upgrade the plugin", ErrNewer, sealed.Version, Version)
	}
	if sealed.Version < 1 {
		return payload, damaged("it has no format version")
	}
	var body bytes.Buffer
	if json.Compact(&body, sealed.Payload) != nil || checksum(body.Bytes()) != sealed.SHA256 {
		return payload, damaged("its checksum does not match")
	}
	if err := json.Unmarshal(sealed.Payload, &payload); err != nil {
		return payload, damaged("%v", err)
	}
	return payload, nil
}

func checksum(body []byte) string {
	sum := sha256.Sum256(body)
	return hex.EncodeToString(sum[:])
}

func (s *Storage) validate() error {
	if s == nil || s.Driver == "" || s.Handle == "" {
		return damaged("it has no driver or no handle")
	}
	return cmp.Or(validatePolicy(s.Policy), s.Group.validate())
}

func validatePolicy(policy snapshotv1.DeletionPolicy) error {
	if policy != snapshotv1.VolumeSnapshotContentDelete && policy != snapshotv1.VolumeSnapshotContentRetain {
		return damaged("its policy is %q", policy)
	}
	return nil
}
