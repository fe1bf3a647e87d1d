package csidriver

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
)

const counterFile = "counter"

// Counter returns the number that Faults.Writer left in the folder of a volume or a snapshot, or 0 if it left none.
func Counter(folder string) (int, error) {
	data, err := os.ReadFile(filepath.Join(folder, counterFile))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(data))
}

// AroundCuts has every cut from now on run by a function, which can keep the namespace's pods from writing meanwhile.
func (s *Storage) AroundCuts(around func(namespace string, cut func() error) error) {
	s.aroundCuts.Store(&around)
}

// betweenWrites runs a cut. Under Faults.Writer cuts take turns, so no two hold the same counter however they are timed.
// The write before a cut tells its snapshots from blank volumes, and the write after it from the live ones.
func (s *Storage) betweenWrites(namespace string, faults Faults, cut func() error) error {
	if around := s.aroundCuts.Load(); around != nil {
		bare := cut
		cut = func() error { return (*around)(namespace, bare) }
	}
	if !faults.Writer {
		return cut()
	}
	s.writer.Lock()
	defer s.writer.Unlock()
	if err := s.advanceCounter(namespace); err != nil {
		return err
	}
	if err := cut(); err != nil {
		return err
	}
	return s.advanceCounter(namespace)
}

// advanceCounter gives all of a namespace's volumes the same number, which is higher than any that they had.
func (s *Storage) advanceCounter(namespace string) error {
	volumes, err := s.Volumes(namespace)
	if err != nil {
		return err
	}
	highest := 0
	for _, volume := range volumes {
		counter, err := Counter(s.Volume(volume))
		if err != nil {
			return err
		}
		highest = max(highest, counter)
	}
	for _, volume := range volumes {
		err := s.writeWhole(filepath.Join(s.Volume(volume), counterFile), []byte(strconv.Itoa(highest+1)))
		// The volume may have been deleted since it was listed.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
