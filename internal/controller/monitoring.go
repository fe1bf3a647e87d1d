package controller

import (
	"context"

	"github.com/sirupsen/logrus"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/holdfast-dev/holdfast/internal/controller/monitor"
)

// addMonitor downloads no backup for a controller that serves no metrics.
func addMonitor(ctx context.Context, config *rest.Config, mgr manager.Manager, live client.Client, log logrus.FieldLogger, options Options) error {
	if options.MetricsAddress == "" || options.MetricsAddress == "0" {
		return nil
	}
	reviews, err := newReviews(config)
	if err != nil {
		return err
	}
	monitored := options.Monitor
	monitored.Namespace, monitored.NoDelete, monitored.Interval = options.Retention.Namespace, options.Retention.NoDelete, options.Retention.ResyncInterval
	monitored.Allowed, err = monitor.CheckRights(ctx, reviews, log, monitored.VeleroNamespace)
	if ctx.Err() != nil {
		return nil
	}
	if err != nil || !monitored.Allowed.Cluster {
		return err
	}
	return monitor.Add(mgr, live, log, monitored)
}
