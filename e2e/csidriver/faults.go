package csidriver

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/yaml"
)

// Everywhere stands for every namespace that has no faults of its own.
const Everywhere = "_all"

// SecretKey is the key of a Secret that Faults.Secret is compared with.
const SecretKey = "token"

// Faults is how the driver misbehaves for the volumes, snapshots and groups of one namespace.
// It is read from faults/<namespace>.yaml on every call.
type Faults struct {
	Cut       Fault `json:"cut,omitzero"`
	List      Fault `json:"list,omitzero"`
	Delete    Fault `json:"delete,omitzero"`
	Provision Fault `json:"provision,omitzero"`
	// CutGroup takes the place of Cut for group snapshots.
	CutGroup Fault `json:"cutGroup,omitzero"`
	// PauseCutsAt keeps new cuts waiting while the namespace has this many snapshots or more.
	PauseCutsAt *int `json:"pauseCutsAt,omitempty"`
	// NotReady keeps snapshots cut but not ready, as while a cloud uploads them.
	NotReady bool `json:"notReady,omitempty"`
	// Writer advances a counter in all the namespace's volumes around each cut, so that only a group's members share one.
	Writer bool `json:"writer,omitempty"`
	// Secret is demanded on every snapshot call.
	Secret string `json:"secret,omitempty"`
	// NoListSnapshots counts only Everywhere: it is a capability of the whole driver.
	NoListSnapshots bool `json:"noListSnapshots,omitempty"`
}

// Fault delays one kind of call, or fails it with a message.
type Fault struct {
	Delay metav1.Duration `json:"delay,omitzero"`
	Error string          `json:"error,omitempty"`
	// Code is the gRPC code of the failure, such as Unavailable or RESOURCE_EXHAUSTED. The default is Internal.
	Code string `json:"code,omitempty"`
}

// SetFaults replaces a namespace's faults.
func (s *Storage) SetFaults(namespace string, faults Faults) error {
	data, err := yaml.Marshal(faults)
	if err != nil {
		return err
	}
	return s.writeWhole(s.faultsFile(namespace), data)
}

func (s *Storage) faultsFile(namespace string) string {
	return filepath.Join(s.Root, "faults", fileName(namespace)+".yaml")
}

func (s *Storage) faults(namespace string) (Faults, error) {
	var faults Faults
	for _, file := range []string{s.faultsFile(namespace), s.faultsFile(Everywhere)} {
		data, err := os.ReadFile(file)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = yaml.UnmarshalStrict(data, &faults)
		}
		if err != nil {
			return faults, status.Errorf(codes.Internal, "reading %s: %v", file, err)
		}
		break
	}
	return faults, nil
}

// awaitUnpaused returns a namespace's faults once they let a new cut go ahead.
func (s *Storage) awaitUnpaused(ctx context.Context, namespace string) (faults Faults, err error) {
	err = wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(context.Context) (bool, error) {
		if faults, err = s.faults(namespace); err != nil || faults.PauseCutsAt == nil {
			return true, err
		}
		stored, err := s.Snapshots(namespace)
		return len(stored) < *faults.PauseCutsAt, err
	})
	if ctx.Err() != nil {
		return faults, status.FromContextError(ctx.Err()).Err()
	}
	return faults, err
}

func (f Fault) inflict(ctx context.Context) error {
	select {
	case <-time.After(f.Delay.Duration):
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
	if f.Error == "" && f.Code == "" {
		return nil
	}
	wanted := strings.ReplaceAll(cmp.Or(f.Code, codes.Internal.String()), "_", "")
	for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
		if strings.EqualFold(code.String(), wanted) {
			return status.Error(code, cmp.Or(f.Error, "a fault of the lab's"))
		}
	}
	return status.Errorf(codes.Internal, "the fault's code %q is no gRPC error code", f.Code)
}

func (f Faults) admit(ctx context.Context, call Fault, secrets map[string]string) error {
	if f.Secret != "" && secrets[SecretKey] != f.Secret {
		return status.Error(codes.Unauthenticated, "the call lacks the storage's secret")
	}
	return call.inflict(ctx)
}
