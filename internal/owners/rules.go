package owners

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/holdfast-dev/holdfast/pkg/overrides"
)

// The ConfigMap's keys.
const (
	SwitchKey = "relink"
	AlsoKey   = "relink-also"
	ExceptKey = "relink-except"
)

// Rules is what the configuration changes in the defaults. The zero value changes nothing.
type Rules struct {
	// Off turns off all that this package does.
	Off bool
	// Unreadable says that the ConfigMap has a mistake. It may have been meant to leave any kind alone.
	Unreadable   bool
	also, except []overrides.Glob
}

// Kind is a kind with the lower-case ways to write it. Rules need those only if NamesKinds is true.
type Kind struct {
	schema.GroupKind
	Spellings []string
}

// NamesKinds reports whether the configuration has a list of kinds.
func (r Rules) NamesKinds() bool { return len(r.also)+len(r.except) > 0 }

// AsksFor reports whether the configuration asks for all the children of a kind of owner.
func (r Rules) AsksFor(owner Kind) bool { return owner.isIn(r.also) }

// WhyLeftAlone says why a kind of child does not get a kind of owner back, or returns "".
func (r Rules) WhyLeftAlone(child, owner Kind) string {
	switch {
	case r.Off:
		return SwitchKey + " is off"
	case r.Unreadable:
		return "Holdfast's ConfigMap could not be read"
	case child.isIn(r.except):
		return ExceptKey + " lists " + child.Kind
	case owner.isIn(r.except):
		return ExceptKey + " lists " + owner.Kind
	case r.AsksFor(owner):
		return ""
	}
	return whyLeftAloneByDefault(child.GroupKind, owner.GroupKind)
}

func (k Kind) isIn(globs []overrides.Glob) bool {
	return slices.ContainsFunc(globs, func(glob overrides.Glob) bool { return slices.ContainsFunc(k.Spellings, glob.Matches) })
}

// ParseRules reads the values of SwitchKey, AlsoKey and ExceptKey.
func ParseRules(onOrOff, also, except string) (Rules, error) {
	off, switchErr := parseOff(onOrOff)
	alsoKinds, alsoErr := parseKinds(AlsoKey, also)
	exceptKinds, exceptErr := parseKinds(ExceptKey, except)
	err := errors.Join(switchErr, alsoErr, exceptErr)
	return Rules{Off: off, Unreadable: err != nil, also: alsoKinds, except: exceptKinds}, err
}

func parseOff(text string) (bool, error) {
	words, err := overrides.SplitList(text)
	if err != nil {
		return false, fmt.Errorf("%s: %w", SwitchKey, err)
	}
	switch strings.ToLower(strings.Join(words, ",")) {
	case "", "on", "true", "yes":
		return false, nil
	case "off", "false", "no":
		return true, nil
	}
	return false, fmt.Errorf("%s: %.40q must be on or off. Kinds go in %s and %s", SwitchKey, text, AlsoKey, ExceptKey)
}

var (
	kindGlob = regexp.MustCompile(`^[a-z*?\[][-\w*?\[\]^]*(\.[-\w*?\[\]^]+)*$`)
	// kubectl also takes kind.version.group, and a kind is the same in each version.
	versionAfterKind = regexp.MustCompile(`^([^.]+)\.v\d+(?:(?:alpha|beta)\d+)?(\.|$)`)
)

func parseKinds(key, text string) ([]overrides.Glob, error) {
	items, err := overrides.SplitList(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	var globs []overrides.Glob
	for _, item := range items {
		kind := versionAfterKind.ReplaceAllString(strings.ToLower(item), "$1$2")
		glob, err := overrides.ParseGlob(kind)
		if err != nil || !kindGlob.MatchString(kind) {
			return nil, fmt.Errorf("%s: %.80q can match no kind: write it as Widget or widgets.example.com, each on its own line or after a comma", key, item)
		}
		globs = append(globs, glob)
	}
	return globs, nil
}
