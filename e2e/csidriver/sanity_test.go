package csidriver

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/kubernetes-csi/csi-test/v5/pkg/sanity"
	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

var notApplicable = []string{
	// These mount a volume, which needs root. The node tests do that through kubelet.
	"Node Service should work", "Node Service should be idempotent", "should remove target path",
	string(NotRestorable) + " .* should create volume from an existing source snapshot",
	// The lab has no kubelet for this driver.
	LocalName + " Node Service",
}

func TestTheDriverPassesTheCSISanitySuiteUnderEachProfile(t *testing.T) {
	// The path of a test's own folder is too long for a Unix socket.
	folder, err := os.MkdirTemp("", "sanity")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(folder)) })
	storage, err := NewStorage(filepath.Join(folder, "storage"))
	require.NoError(t, err)

	describe := func(name string, service *driver, profile Profile) {
		config := sanity.NewTestConfig()
		connection := serveAll(t, service, filepath.Join(folder, name+".sock"))
		config.TargetPath, config.StagingPath = filepath.Join(folder, "target"), filepath.Join(folder, "staging")
		config.TestVolumeParameters = map[string]string{ProfileKey: string(profile)}
		ginkgo.Describe(name, func() {
			// The suite's own dialing can miss that the connection is ready, and then waits for a minute and fails.
			suite := sanity.GinkgoTest(&config)
			suite.Conn, suite.ControllerConn = connection, connection
		})
	}
	describe("plain", &driver{Storage: storage}, "")
	describe(LocalName, &driver{Storage: storage, local: true}, "")
	for _, profile := range Profiles {
		describe(string(profile), &driver{Storage: storage}, profile)
	}

	suite, reporter := ginkgo.GinkgoConfiguration()
	suite.SkipStrings, reporter.Succinct, reporter.SilenceSkips, reporter.NoColor = notApplicable, true, true, true
	gomega.RegisterFailHandler(ginkgo.Fail)
	ginkgo.RunSpecs(t, "CSI sanity", suite, reporter)
}

// serveAll puts the node service on the controller's socket, as the suite cleans up through both.
func serveAll(t *testing.T, service *driver, socket string) *grpc.ClientConn {
	listener, err := net.Listen("unix", socket)
	require.NoError(t, err)
	server := grpc.NewServer()
	service.register(server)
	csi.RegisterNodeServer(server, &nodeService{Storage: service.Storage, node: "node"})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	connection, err := grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, connection.Close()) })
	return connection
}
