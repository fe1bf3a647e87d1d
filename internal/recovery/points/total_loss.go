package points

import (
	"context"
	"time"
)

// AfterTotalLoss returns what a recovery would do if nothing were left of a namespace but its backups: no claim, and no volume in the trash.
func (l *Library) AfterTotalLoss(ctx context.Context, namespace string) (Facts, Plan, error) {
	facts := Facts{Name: namespace, Now: time.Now()}
	if err := l.readBackups(ctx, &facts, Wish{}); err != nil {
		return facts, Plan{}, err
	}
	plan, err := Choose(facts, Wish{})
	return facts, plan, err
}
