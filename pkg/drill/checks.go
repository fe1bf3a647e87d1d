package drill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
)

// check is one run of the user's own command, on one claim or on all of a pod's.
type check struct {
	// title names it in messages.
	title string
	// pod is the name of the pod that it stands in for, if any.
	pod  string
	spec corev1.PodSpec
}

func (c check) paths() map[string][]string { return pathsOfClaims(&c.spec, c.spec.Containers[0]) }

func (c check) claims() []string { return slices.Sorted(maps.Keys(c.paths())) }

// user is "" if the image decides.
func (c check) user() string {
	security := c.spec.SecurityContext
	if security == nil || security.RunAsUser == nil {
		return ""
	}
	user := strconv.FormatInt(*security.RunAsUser, 10)
	if security.RunAsGroup != nil {
		user += ":" + strconv.FormatInt(*security.RunAsGroup, 10)
	}
	return user
}

// planChecks decides what is to run on each claim, and enters the claims in the report.
func (d *drill) planChecks(ctx context.Context, contents *archive.Contents) error {
	var names []string
	for _, claim := range d.claims {
		names = append(names, claim.Name)
		d.report.Checks = append(d.report.Checks, Check{Claim: claim.Name, Backup: d.backup.Name})
		if d.VerifyImage != "" && d.VerifyPod == "" {
			d.checks = append(d.checks, d.checkOfClaim(claim))
		}
	}
	if d.VerifyPod == "" {
		return nil
	}
	pods, err := archive.FetchPods(ctx, d.client, d.backup, d.Namespace, d.Download)
	if err != nil {
		return err
	}
	if d.checks = d.checksOfPods(pods, names); len(d.checks) > 0 {
		return nil
	}
	var others []string
	for _, pod := range contents.Workloads[d.Namespace].Pods {
		if len(pod.Claims) > 0 {
			others = append(others, pod.Name)
		}
	}
	problem := fmt.Sprintf("backup %s has no pod %s/%s that mounts a restored claim. Its pods with claims are: %s", d.backup.Name, d.Namespace, d.VerifyPod, cmp.Or(strings.Join(others, ", "), "none"))
	// One pattern cannot fit every namespace, nor every backup that has a part of one.
	if d.oneOfMany || d.anotherSourceMayRunACheck() {
		d.note("No check ran: " + problem + ".")
		return nil
	}
	return errors.New(problem)
}

// anotherSourceMayRunACheck reports whether a check has run on an earlier backup of this drill, or a later one is still to come.
func (d *drill) anotherSourceMayRunACheck() bool {
	ran := slices.ContainsFunc(d.report.Checks, func(entry Check) bool { return entry.Pod != "" })
	return ran || len(d.sources) > 1 && d.sources[len(d.sources)-1].backup.Name != d.backup.Name
}

// checksOfPods has one check for each set of claims that a pod with a fitting name had. Replicas that share theirs need only one.
func (d *drill) checksOfPods(pods []*corev1.Pod, restored []string) []check {
	// A Job's pod that once touched the same claims is less like the application than one that was running.
	order := func(pod *corev1.Pod) string {
		return strconv.FormatBool(pod.Status.Phase != corev1.PodRunning) + pod.Name
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(order(a), order(b)) })
	var checks []check
	for _, pod := range pods {
		if fits, _ := path.Match(d.VerifyPod, pod.Name); !fits || len(pod.Spec.Containers) == 0 {
			continue
		}
		copied := copyPod(pod, restored, d.VerifyImage)
		planned := check{title: "the verify command on pod " + kube.Name(pod), pod: pod.Name, spec: copied.PodSpec}
		claims := planned.claims()
		if len(claims) == 0 || slices.ContainsFunc(checks, func(other check) bool { return slices.Equal(other.claims(), claims) }) {
			continue
		}
		if len(copied.withheld) > 0 {
			d.note(fmt.Sprintf("The check of pod %s does not get: %s.", kube.Name(pod), strings.Join(copied.withheld, ", ")))
		}
		checks = append(checks, planned)
	}
	return checks
}

// runChecks returns the losses of all checks, or else their errors.
func (d *drill) runChecks(ctx context.Context) error {
	outputs := make([][]string, len(d.checks))
	errs := kube.Each(checksAtOnce(d.checks), len(d.checks), func(i int) (err error) {
		outputs[i], err = d.runJob(ctx, "verify-"+strconv.Itoa(i+1), d.checks[i])
		return err
	})
	var lost losses
	var trouble error
	for i, err := range errs {
		d.enter(d.checks[i], resultOf(err), outputs[i])
		if found, isLoss := errors.AsType[losses](err); isLoss {
			d.because(CheckFailed)
			lost = append(lost, found...)
		} else {
			trouble = errors.Join(trouble, err)
		}
	}
	return cmp.Or(lost.orNil(), trouble)
}

// checksAtOnce is 1 if two pods share a claim: a second database would find the first one's lock.
func checksAtOnce(checks []check) int {
	seen := sets.New[string]()
	for _, planned := range checks {
		if seen.HasAny(planned.claims()...) {
			return 1
		}
		seen.Insert(planned.claims()...)
	}
	return workers
}

// enter notes on each of a check's claims what was run. A claim that had several checks shows the worst.
func (d *drill) enter(ran check, result Result, output []string) {
	paths := ran.paths()
	for i, entry := range d.report.Checks {
		if entry.Backup != d.backup.Name || paths[entry.Claim] == nil || entry.Result != "" && worse(entry.Result, result) != result {
			continue
		}
		d.report.Checks[i] = Check{
			Claim: entry.Claim, Backup: entry.Backup, Pod: ran.pod, Image: ran.spec.Containers[0].Image, Command: d.VerifyCommand,
			Paths: paths[entry.Claim], User: ran.user(), Result: result, Output: output,
		}
	}
}
