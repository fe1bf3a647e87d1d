package holds

import (
	"context"
	"fmt"
	"slices"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Overview says where to look. On a watching Ledger it may be a moment old, and costs no list but that of the groups.
type Overview struct {
	// Unsettled has every handle for which Settle may have a step. It lacks those that are plainly held, or not tracked.
	Unsettled map[Handle]bool
	// Holds has the number of snapshots that each hold is on. A group counts by its members.
	Holds map[Hold]int
}

// Overview changes nothing.
func (l *Ledger) Overview(ctx context.Context) (Overview, error) {
	overview := Overview{Unsettled: map[Handle]bool{}, Holds: map[Hold]int{}}
	var groups []*Content
	err := l.ifGroupsAreVisible(func(ledger *Ledger) (err error) {
		groups, err = ledger.store.contents(ctx)
		return err
	})
	if err != nil {
		return overview, err
	}
	err = l.look(ctx, func(x *index) {
		for handle, contents := range x.byHandle {
			overview.add(handle, contents, nil)
		}
		for handle, contents := range groupByHandle(groups) {
			overview.addGroup(handle, contents, x)
		}
	})
	return overview, err
}

// add leaves out the holds that are counted already.
func (o Overview) add(handle Handle, contents []*outline, counted []Hold) {
	var tracked, restless bool
	for _, content := range contents {
		tracked, restless = tracked || content.tracked, restless || !content.atRest
		for _, hold := range content.holds {
			if !slices.ContainsFunc(counted, func(other Hold) bool { return other.ID == hold.ID }) {
				o.Holds[hold]++
				counted = append(counted, hold)
			}
		}
	}
	if tracked && restless {
		o.Unsettled[handle] = true
	}
}

func (o Overview) addGroup(handle Handle, contents []*Content, singles *index) {
	var outlines []*outline
	var members []Handle
	for _, content := range contents {
		outlines, members = append(outlines, outlineOf(content)), append(members, MembersOf(content)...)
	}
	var ofMembers []Hold
	for _, member := range members {
		for _, content := range singles.byHandle[member] {
			ofMembers = append(ofMembers, content.holds...)
		}
	}
	o.add(handle, outlines, ofMembers)
	// Release 5f758f9 held a member, and not its group.
	if len(ofMembers) > 0 && slices.ContainsFunc(contents, func(content *Content) bool { return content.Spec.DeletionPolicy != Retain }) {
		o.Unsettled[handle] = true
	}
	if !o.Unsettled[handle] {
		return
	}
	for _, member := range members {
		o.Unsettled[member] = true
	}
}

// IndexBackups is the function of that name, for the holds that the Overview has.
func (o Overview) IndexBackups(objects []velerov1.Backup, veleroNamespace string) Backups {
	known := holdsByID{}
	for hold := range o.Holds {
		known.add(hold)
	}
	return known.indexBackups(objects, veleroNamespace)
}

// HandlesOf returns the tracked handles that have a content for one of some VolumeSnapshots.
func (l *Ledger) HandlesOf(ctx context.Context, snapshots map[types.NamespacedName]bool) (map[Handle]bool, error) {
	return l.handlesWith(ctx, func(content *outline) bool { return snapshots[content.snapshot] })
}

// StrandedHandles returns those of group members whose deleted VolumeSnapshot would never go. They may be held, and so not Unsettled.
func (l *Ledger) StrandedHandles(ctx context.Context) (map[Handle]bool, error) {
	members, err := l.handlesWith(ctx, func(content *outline) bool { return content.isMember && content.role == RoleCut })
	if err != nil || len(members) == 0 {
		return nil, err
	}
	stranded := map[types.NamespacedName]bool{}
	err = l.store.eachSnapshot(ctx, func(snapshot *Snapshot) {
		if isStranded(snapshot) {
			stranded[client.ObjectKeyFromObject(snapshot)] = true
		}
	})
	if err != nil {
		return nil, fmt.Errorf("listing VolumeSnapshots: %w", err)
	}
	return l.HandlesOf(ctx, stranded)
}

// WorkingHandles returns the handles that have a working pair.
func (l *Ledger) WorkingHandles(ctx context.Context) (map[Handle]bool, error) {
	return l.handlesWith(ctx, func(content *outline) bool { return content.role == RoleWorking && !content.terminating })
}

func (l *Ledger) handlesWith(ctx context.Context, match func(*outline) bool) (map[Handle]bool, error) {
	handles := map[Handle]bool{}
	return handles, l.look(ctx, func(x *index) {
		for handle, contents := range x.byHandle {
			if slices.ContainsFunc(contents, match) && slices.ContainsFunc(contents, func(content *outline) bool { return content.tracked }) {
				handles[handle] = true
			}
		}
	})
}
