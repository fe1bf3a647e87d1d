package owners

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestATenantAttachesNothingToWhatIsNotTheirs(t *testing.T) {
	own, neighbours, clusters := archived("Widget", "shop", "main"), archived("Widget", "bank", "main"), archived("Policy", "", "main")
	withUIDOf := func(named, other Item) Item {
		named.OldUID = other.OldUID
		return named
	}
	for name, c := range map[string]struct {
		child    Item
		askedFor bool
		refusal  string
	}{
		"its own owner":                            {child: archived("Secret", "shop", "key", own)},
		"a namesake in another namespace":          {child: archived("Secret", "shop", "key", neighbours), askedFor: true, refusal: "another name or namespace"},
		"a true name with a made-up UID":           {child: archived("Secret", "shop", "key", withUIDOf(own, Item{OldUID: "guessed"})), refusal: "not in this restore"},
		"another name with a true UID":             {child: archived("Secret", "shop", "key", withUIDOf(archived("Widget", "shop", "mine"), own)), refusal: "another name or namespace"},
		"another kind with a true UID":             {child: archived("Secret", "shop", "key", withUIDOf(own, clusters)), askedFor: true, refusal: "not in this restore"},
		"a cluster-scoped owner":                   {child: archived("Secret", "shop", "key", clusters), refusal: "Policy main is cluster-scoped"},
		"one that the administrator asks for":      {child: archived("Secret", "shop", "key", clusters), askedFor: true},
		"a cluster-scoped child of one":            {child: archived("Role", "", "reader", clusters)},
		"a cluster-scoped child of a tenant's own": {child: archived("Role", "", "reader", own), askedFor: true, refusal: "another name or namespace"},
	} {
		t.Run(name, func(t *testing.T) {
			c.child.References[0].AskedFor = c.askedFor
			for _, order := range [][]Item{{c.child, own, neighbours, clusters}, {own, neighbours, clusters, c.child}} {
				links, notes := matchAll(order...)
				if c.refusal == "" {
					require.Len(t, links, 1)
					require.Empty(t, notes)
					continue
				}
				require.Empty(t, links)
				require.Len(t, notes, 1)
				require.Contains(t, notes[0], c.refusal)
				require.NotContains(t, notes[0], "bank")
			}
		})
	}
}
