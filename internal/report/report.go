// Package report is the account of a cluster's protection that an auditor reads: each namespace, the worst first.
package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/holdfast-dev/holdfast/internal/drillresults"
	"github.com/holdfast-dev/holdfast/internal/protection"
	"github.com/holdfast-dev/holdfast/internal/recovery/points"
)

// Report is the cluster at one time.
type Report struct {
	Title string    `json:"title,omitempty"`
	Made  time.Time `json:"made"`
	// Cluster is the UID of kube-system.
	Cluster         string      `json:"cluster"`
	VeleroNamespace string      `json:"veleroNamespace"`
	Version         string      `json:"version"`
	Namespaces      []Namespace `json:"namespaces"`
	// Warnings say what could not be looked at.
	Warnings []string `json:"warnings,omitempty"`
}

// Namespace is one namespace's protection, and the evidence for it.
type Namespace struct {
	Name   string `json:"name"`
	Exists bool   `json:"exists"`
	Grade  Grade  `json:"grade"`
	// Concerns are the reasons for the grade, the worst first.
	Concerns []Concern `json:"concerns"`

	// WholeBackup is the newest backup with all that the namespace had then.
	WholeBackup      string    `json:"wholeBackup,omitempty"`
	WholeBackupTaken time.Time `json:"wholeBackupTaken,omitzero"`
	// BackupsUnknown says that a backup which could be a newer whole one, or have a claim, was not read.
	BackupsUnknown bool     `json:"backupsUnknown,omitempty"`
	MaxAgeSeconds  float64  `json:"maxAgeSeconds,omitempty"`
	Schedules      []string `json:"schedules"`

	Claims   protection.Amount `json:"claims"`
	Excluded protection.Amount `json:"excluded"`
	// WithoutBackup is nil if that is not known.
	WithoutBackup *protection.Amount `json:"withoutBackup,omitempty"`
	OutsideTrash  protection.Amount  `json:"outsideTrash"`
	InTrash       protection.Amount  `json:"inTrash"`
	Held          protection.Amount  `json:"heldSnapshots"`

	// Points and Drills are newest first. Notes say what Points leaves out.
	Points []points.Point        `json:"points"`
	Drills []drillresults.Result `json:"drills"`
	Notes  []string              `json:"notes,omitempty"`
}

// Concern is one thing that keeps a namespace from a better grade.
type Concern struct {
	Grade   Grade  `json:"grade"`
	Message string `json:"message"`
}

// Grade is a namespace's protection in one word.
type Grade string

// The grades.
const (
	AtRisk    Grade = "at-risk"
	Unknown   Grade = "unknown"
	Attention Grade = "needs-attention"
	Deleted   Grade = "deleted"
	LeftOut   Grade = "left-out"
	BackedUp  Grade = "backed-up"
	Proven    Grade = "proven"
)

var worstFirst = []Grade{AtRisk, Unknown, Attention, Deleted, LeftOut, BackedUp, Proven}

func (g Grade) rank() int { return slices.Index(worstFirst, g) }

// LastDrill returns the last drill of a backup that the drill did not take itself, or nil.
func (n Namespace) LastDrill() *drillresults.Result { return lastOfRealBackup(n.Drills) }

func lastOfRealBackup(newestFirst []drillresults.Result) *drillresults.Result {
	at := slices.IndexFunc(newestFirst, func(result drillresults.Result) bool { return !result.MechanismOnly })
	if at < 0 {
		return nil
	}
	return &newestFirst[at]
}

// sortWorstFirst goes by the grade, and then by how much data is at stake.
func sortWorstFirst(namespaces []Namespace) {
	withoutBackup := func(n Namespace) int64 { return cmp.Or(n.WithoutBackup, &protection.Amount{}).Bytes }
	slices.SortFunc(namespaces, func(a, b Namespace) int {
		return cmp.Or(cmp.Compare(a.Grade.rank(), b.Grade.rank()), cmp.Compare(withoutBackup(b), withoutBackup(a)),
			cmp.Compare(b.Claims.Bytes, a.Claims.Bytes), cmp.Compare(a.Name, b.Name))
	})
}
