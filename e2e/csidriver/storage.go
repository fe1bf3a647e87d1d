package csidriver

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Storage is the folder in which the driver keeps everything. Several clusters can share one.
type Storage struct {
	Root string
	// writer is held for a cut under Faults.Writer.
	writer     sync.Mutex
	aroundCuts atomic.Pointer[func(namespace string, cut func() error) error]
}

// entry is what the driver knows of a volume, a snapshot or a group, beside its files.
type entry struct {
	Namespace string
	Bytes     int64
	Source    string
	Created   time.Time
	Profiles  []Profile
	// Node is set by the driver LocalName.
	Node string
	// Promised is true of an EarlyTime snapshot that is yet to be taken.
	Promised bool
	// Group is the handle of the group that a snapshot is a member of, and Members has a group's snapshots.
	Group   string
	Members []string
}

// NewStorage prepares root.
func NewStorage(root string) (*Storage, error) {
	for _, folder := range []string{"volumes", "snapshots", "groups", "entries", "faults", "staging"} {
		if err := os.MkdirAll(filepath.Join(root, folder), 0o755); err != nil {
			return nil, err
		}
	}
	return &Storage{Root: root}, nil
}

// Volume returns the folder with a volume's files.
func (s *Storage) Volume(handle string) string {
	return filepath.Join(s.Root, "volumes", fileName(handle))
}

// Snapshot returns the folder that exists exactly as long as the snapshot does.
func (s *Storage) Snapshot(handle string) string {
	return filepath.Join(s.Root, "snapshots", fileName(handle))
}

// Snapshots lists the handles in storage that were cut in a namespace.
func (s *Storage) Snapshots(namespace string) ([]string, error) {
	return s.handles("snapshots", func(snapshot entry) bool { return snapshot.Namespace == namespace })
}

// Lose removes a snapshot behind Kubernetes' back.
func (s *Storage) Lose(handle string) error { return s.remove(s.Snapshot(handle)) }

// Copy makes the folder of a volume or a snapshot from that of another, behind Kubernetes' back.
func (s *Storage) Copy(from, to string) error {
	known, err := s.entry(filepath.Base(from))
	if err != nil {
		return err
	}
	known.Source, known.Created, known.Group = filepath.Base(from), time.Now(), ""
	return s.create(to, from, known)
}

// fileName keeps a handle, which anyone can type into a content, inside its folder.
func fileName(handle string) string {
	if handle == "" {
		return "_"
	}
	return strings.NewReplacer("/", "_", ".", "_").Replace(handle)
}

func (s *Storage) entryFile(handle string) string {
	return filepath.Join(s.Root, "entries", fileName(handle)+".json")
}

// entry returns the zero value for a folder that somebody made by hand.
func (s *Storage) entry(handle string) (entry, error) {
	var known entry
	data, err := os.ReadFile(s.entryFile(handle))
	if errors.Is(err, fs.ErrNotExist) {
		return known, nil
	}
	if err != nil {
		return known, err
	}
	err = json.Unmarshal(data, &known)
	return known, err
}

// create makes folder appear whole, as a copy of from unless that is empty.
func (s *Storage) create(folder, from string, known entry) error {
	staged, err := os.MkdirTemp(filepath.Join(s.Root, "staging"), "")
	if err != nil {
		return err
	}
	// A pod of any user can write to a new volume.
	if err := os.Chmod(staged, 0o777); err != nil {
		return err
	}
	if from != "" {
		if err := copyFolder(from, staged); err != nil {
			return err
		}
	}
	if err := s.writeEntry(filepath.Base(folder), known); err != nil {
		return err
	}
	return os.Rename(staged, folder)
}

func (s *Storage) writeEntry(handle string, known entry) error {
	data, err := json.Marshal(known)
	if err != nil {
		return err
	}
	return s.writeWhole(s.entryFile(handle), data)
}

// remove makes folder vanish at once, so that no copy of it is ever partial.
func (s *Storage) remove(folder string) error {
	staged, err := os.MkdirTemp(filepath.Join(s.Root, "staging"), "")
	if err != nil {
		return err
	}
	if err := os.Rename(folder, filepath.Join(staged, "removed")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(staged)
}

func (s *Storage) writeWhole(path string, data []byte) error {
	file, err := os.CreateTemp(filepath.Join(s.Root, "staging"), "")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func exists(folder string) bool {
	_, err := os.Stat(folder)
	return err == nil
}
