package rollback

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/internal/recovery/swap"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
)

// facts is all that makePlan knows.
type facts struct {
	Request
	namespace *corev1.Namespace
	// live has the namespace's claims by name, pods its pods, and volumes all of the cluster's.
	live      map[string]*corev1.PersistentVolumeClaim
	pods      []corev1.Pod
	volumes   []corev1.PersistentVolume
	workloads archive.Workloads
	// backups are those that the request may mean, newest first, and useless says which were passed over unread.
	backups   []*points.Backup
	useless   []string
	snapshots []userSnapshot
}

func (f facts) volume(name string) *corev1.PersistentVolume {
	if at := slices.IndexFunc(f.volumes, func(volume corev1.PersistentVolume) bool { return volume.Name == name }); at >= 0 {
		return &f.volumes[at]
	}
	return nil
}

// volumeOf goes by the volume's claimRef too, as a tenant can name anybody's volume in a claim.
func (f facts) volumeOf(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	if claim == nil {
		return nil
	}
	volume := f.volume(claim.Spec.VolumeName)
	if volume == nil || volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.UID != claim.UID {
		return nil
	}
	return volume
}

// choice is the claims that get a source's bytes.
type choice struct {
	source
	// claims is sorted, and with has the claim that brought another along.
	claims []string
	with   map[string]string
	// gaps are what the source lacks. Another source may do.
	gaps []string
}

// choose finds the source, and the claims. Its error says what is wrong with the request.
func (f facts) choose() (choice, error) {
	switch {
	case f.Undo:
		return f.chooseClaims(f.fromHistory()), nil
	case len(f.Volumes) > 0:
		s, err := f.fromVolumes()
		return f.chooseClaims(s), err
	case len(f.Snapshots) > 0:
		s, err := f.fromSnapshots()
		return f.chooseClaims(s), err
	case len(f.backups) == 0:
		return choice{}, f.noBackup()
	}
	passed := slices.Clone(f.useless)
	for _, backup := range f.backups {
		chosen := f.chooseClaims(fromBackup(backup, f.Before.Time))
		if len(chosen.gaps) == 0 {
			chosen.warnings = append(passed, chosen.warnings...)
			if then := backup.Contents.Namespaces[f.Namespace]; then != nil && then.UID != f.namespace.UID {
				chosen.warnings = append(chosen.warnings, fmt.Sprintf("Backup %s is of an earlier namespace %s. Whoever has that name now gets its data.", backup.Name, f.Namespace))
			}
			return chosen, nil
		}
		passed = append(passed, fmt.Sprintf("The newer backup %s is passed over. %s", backup.Name, chosen.gaps[0]))
	}
	return f.chooseClaims(fromBackup(f.backups[0], f.Before.Time)), nil
}

func (f facts) noBackup() error {
	words := "no backup"
	if f.Schedule != "" {
		words += " of schedule " + f.Schedule
	}
	if !f.Before.IsZero() {
		words += " from before " + points.FormatTime(f.Before.Time)
	}
	return fmt.Errorf("%s has namespace %s. See: holdfast points %[2]s", words, f.Namespace)
}

func (f facts) chooseClaims(s source) choice {
	c := choice{source: s, claims: sorted(f.Claims), with: map[string]string{}}
	if len(f.Claims) == 0 {
		f.takeAll(&c)
	}
	if f.As == "" {
		f.bringAlong(&c)
	}
	for _, name := range c.claims {
		lacking := s.offerFor(name).lacking
		switch {
		case lacking == "":
		case c.with[name] != "":
			c.gaps = append(c.gaps, fmt.Sprintf("PVC %s belongs to the same pod, StatefulSet, group or custom resource as %s, and %s. Bytes of different times can break a database. To leave it as it is all the same, add --only.", name, c.with[name], lacking))
		default:
			c.gaps = append(c.gaps, fmt.Sprintf("PVC %s cannot go back: %s.", name, lacking))
		}
	}
	if len(c.claims) == 0 {
		c.gaps = append(c.gaps, fmt.Sprintf("No PVC of namespace %s can go back: of each, %s.", f.Namespace, s.absent))
	}
	return c
}

// takeAll takes a claim that a source should have and lacks too, so that the plan is refused rather than short of it.
func (f facts) takeAll(c *choice) {
	for _, name := range slices.Sorted(maps.Keys(c.offers)) {
		switch one, live := c.offers[name], f.live[name]; {
		case one.optional && (live == nil || kube.IsEphemeralClaim(live)):
		case one.optional:
			c.warnings = append(c.warnings, fmt.Sprintf("PVC %s stays as it is: %s.", name, one.lacking))
		case live == nil && c.backup != nil && f.As == "":
			c.warnings = append(c.warnings, fmt.Sprintf("PVC %s no longer exists, and is left out. To bring it back, run: %s", name, f.recoverCommand(name, c.source)))
		default:
			c.claims = append(c.claims, name)
		}
	}
}

func (f facts) recoverCommand(claim string, s source) string {
	command := "holdfast recover " + f.Namespace + " " + claim
	if s.backup != nil {
		command += " --from-backup " + s.backup.Name
	}
	return command
}

// bringAlong adds the live claims that share a pod, a StatefulSet or a custom resource with a chosen one, now or in the backup.
func (f facts) bringAlong(c *choice) {
	known := points.Facts{Name: f.Namespace, Workloads: f.workloads, Live: slices.Collect(maps.Values(f.live))}
	if c.backup != nil {
		known.Backups = []*points.Backup{c.backup}
	}
	asked := slices.Clone(c.claims)
	for _, group := range known.Together(slices.Sorted(maps.Keys(f.live))) {
		first := slices.IndexFunc(group, func(name string) bool { return slices.Contains(asked, name) })
		if first < 0 {
			continue
		}
		var staying []string
		for _, name := range group {
			_, offered := c.offers[name]
			switch {
			case slices.Contains(asked, name):
			case f.Undo && !offered && cameTogether(f.volumeOf(f.live[name]), c.offers[group[first]].volume):
				// It was not swapped with the others, so undoing that puts them at its moment again.
			case f.Only:
				staying = append(staying, name)
			case f.Undo && !offered:
				c.gaps = append(c.gaps, fmt.Sprintf("PVC %s belongs to the same pod, StatefulSet, group or custom resource as %s, and its volume was swapped at another time. "+
					"Bytes of different times can break a database. Name them both, or to leave it as it is, add --only.", name, group[first]))
			default:
				c.claims, c.with[name] = append(c.claims, name), group[first]
			}
		}
		if len(staying) > 0 {
			c.warnings = append(c.warnings, fmt.Sprintf("--only leaves out %s, of the same pod, StatefulSet, group or custom resource as %s. Bytes of different times can break a database.", strings.Join(staying, ", "), group[first]))
		}
	}
	slices.Sort(c.claims)
}

// cameTogether reports whether one swap gave two volumes to their claims, or none gave either.
func cameTogether(a, b *corev1.PersistentVolume) bool {
	ofA, _ := swap.ReadHistory(a)
	ofB, _ := swap.ReadHistory(b)
	return ofA.Began.Equal(ofB.Began)
}
