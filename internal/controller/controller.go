// Package controller wires Holdfast's controllers, which have a package each, into one controller-runtime manager.
package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/holdfast-dev/holdfast/internal/controller/holds"
	"github.com/holdfast-dev/holdfast/internal/controller/lease"
	"github.com/holdfast-dev/holdfast/internal/controller/monitor"
	"github.com/holdfast-dev/holdfast/internal/controller/restored"
	"github.com/holdfast-dev/holdfast/internal/controller/retention"
	"github.com/holdfast-dev/holdfast/internal/controller/trash"
	"github.com/holdfast-dev/holdfast/internal/kube"
)

// Options are the controller's flags.
type Options struct {
	// MetricsAddress and ProbeAddress are where metrics and health probes are served. Empty means nowhere.
	MetricsAddress, ProbeAddress string
	LeaderElect                  bool
	// LeaseNamespace is the pod's own if it is empty.
	LeaseNamespace string

	RetentionOn bool
	// Retention's controller id, namespace and NoDelete are the trash's too.
	Retention retention.Options
	// TrashWindow is for volumes whose Namespace and StorageClass set none.
	TrashWindow time.Duration
	// Monitor has the flags of the metrics of each namespace. It shares retention's namespace, NoDelete and interval.
	Monitor monitor.Options
}

func (o Options) trash() trash.Options {
	options := trash.Options{Namespace: o.Retention.Namespace, NoDelete: o.Retention.NoDelete}
	options.Default.ControllerID, options.Default.Window = o.Retention.Policy.ControllerID, o.TrashWindow
	return options
}

// leaseName is shared by replicas, and not by controllers that have different jobs.
func (o Options) leaseName() string {
	return lease.Name(o.Retention.Policy.ControllerID, o.Retention.Namespace, strconv.FormatBool(o.RetentionOn))
}

// Run runs the controller until ctx ends.
func Run(ctx context.Context, config *rest.Config, log logrus.FieldLogger, options Options) error {
	settleHolds, err := checkRights(ctx, config, log, &options)
	var runTrash bool
	if err == nil {
		runTrash, err = checkTrashRights(ctx, config, log, options)
	}
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		return err
	}
	mgr, err := manager.New(config, manager.Options{
		Scheme:                        kube.Scheme,
		Cache:                         cacheOptions(options.Retention, settleHolds),
		Metrics:                       metricsserver.Options{BindAddress: cmp.Or(options.MetricsAddress, "0")},
		HealthProbeBindAddress:        options.ProbeAddress,
		LeaderElection:                options.LeaderElect,
		LeaderElectionID:              options.leaseName(),
		LeaderElectionNamespace:       options.LeaseNamespace,
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil && options.LeaderElect && options.LeaseNamespace == "" {
		return fmt.Errorf("starting the controller (outside a pod, --leader-elect needs --leader-election-namespace): %w", err)
	}
	if err != nil {
		return fmt.Errorf("starting the controller: %w", err)
	}
	if err := errors.Join(mgr.AddHealthzCheck("running", healthz.Ping), mgr.AddReadyzCheck("caches", cachesAreFilled(mgr))); err != nil {
		return err
	}
	// The cache notices, and this client decides.
	live, err := kube.NewClient(config)
	if err != nil {
		return err
	}
	if options.LeaderElect {
		if err := lease.TieToAccount(ctx, config, live, options.LeaseNamespace, options.leaseName()); err != nil {
			log.WithError(err).Warn("The Lease will outlast this account. holdfast uninstall removes it")
		}
	}
	if settleHolds {
		if err := errors.Join(holds.Add(mgr, live, log, runTrash), restored.Add(mgr, live, log)); err != nil {
			return err
		}
	}
	if options.RetentionOn {
		if err := retention.Add(mgr, live, log, options.Retention); err != nil {
			return err
		}
	}
	if runTrash {
		if err := trash.Add(ctx, mgr, live, log, options.trash()); err != nil {
			return err
		}
	}
	if err := addMonitor(ctx, config, mgr, live, log, options); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// cachesAreFilled passes on a standby replica too, or a rolling update would never end.
func cachesAreFilled(mgr manager.Manager) healthz.Checker {
	return func(request *http.Request) error {
		ctx, cancel := context.WithTimeout(request.Context(), 500*time.Millisecond)
		defer cancel()
		if !mgr.GetCache().WaitForCacheSync(ctx) {
			return errors.New("the caches are still filling")
		}
		return nil
	}
}
