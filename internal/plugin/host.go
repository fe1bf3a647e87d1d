// Package plugin connects Holdfast's Velero actions to the server that started them, and to its cluster.
package plugin

import (
	"context"
	"slices"

	"github.com/sirupsen/logrus"
	"github.com/spf13/pflag"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	veleroclient "github.com/vmware-tanzu/velero/pkg/client"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/config"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/holds"
)

// Host is the Velero server that started the plugin, and its cluster.
type Host struct {
	Log logrus.FieldLogger
	// EnableCSI says that Velero cuts claims itself.
	EnableCSI bool
	Client    client.WithWatch
	Discovery discovery.AggregatedDiscoveryInterface
	Ledger    *holds.Ledger
	// Config is safe to use even if ConfigErr says that it could not be read.
	Config    config.Config
	ConfigErr error
}

// Retrying returns the Host for one backup or restore, whose calls outlast an API server that is busy.
// Velero offers each item once, so one failed call could cost a claim its data.
func (h *Host) Retrying() *Host {
	retrying := *h
	retrying.Client = kube.WithRetries(h.Client)
	retrying.Ledger = holds.NewWatchingLedger(retrying.Client, h.Config.Concurrency)
	return &retrying
}

// Connect returns the Host. It connects on first use: a plugin that fails at start stops Velero.
type Connect func(veleroNamespace string) (*Host, error)

type serverFlags struct {
	kubeconfig, context, logLevel string
	features                      []string
}

// parseServerFlags reads what matters here from the server's own flags, which Velero passes on.
func parseServerFlags(args []string) serverFlags {
	var parsed serverFlags
	flags := pflag.NewFlagSet("velero", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.StringVar(&parsed.kubeconfig, "kubeconfig", "", "")
	flags.StringVar(&parsed.context, "kubecontext", "", "")
	flags.StringVar(&parsed.logLevel, "log-level", "info", "")
	flags.StringSliceVar(&parsed.features, "features", nil, "")
	_ = flags.Parse(args) // The server has accepted them.
	return parsed
}

// FromArgs returns the plugin's logger and its way to the cluster.
func FromArgs(args []string) (logrus.FieldLogger, Connect) {
	flags := parseServerFlags(args)
	level, err := logrus.ParseLevel(flags.logLevel)
	if err != nil {
		level = logrus.InfoLevel
	}
	log := NewLogger(level)
	var hosts kube.Memo[string, *Host]
	return log, func(veleroNamespace string) (*Host, error) {
		return hosts.Get(veleroNamespace, func() (*Host, error) { return connect(log, flags, veleroNamespace) })
	}
}

func connect(log logrus.FieldLogger, flags serverFlags, veleroNamespace string) (*Host, error) {
	connection, err := veleroclient.Config(flags.kubeconfig, flags.context, "holdfast-plugin", 100, 200)
	if err != nil {
		return nil, err
	}
	host := &Host{Log: log, EnableCSI: slices.Contains(flags.features, velerov1.CSIFeatureFlag)}
	if host.Client, err = kube.NewClient(kube.OutlastingRestarts(connection)); err != nil {
		return nil, err
	}
	host.Config, host.ConfigErr = config.Load(context.Background(), kube.WithRetries(host.Client), veleroNamespace)
	connection = kube.OutlastingRestarts(kube.Bounded(connection, host.Config.Concurrency))
	if host.Client, err = kube.NewClient(connection); err != nil {
		return nil, err
	}
	host.Ledger = holds.NewLedger(host.Client, host.Config.Concurrency)
	host.Discovery, err = discovery.NewDiscoveryClientForConfig(connection)
	return host, err
}
