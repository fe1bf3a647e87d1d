package lab

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	serviceRange      = "10.96.0.0/16"
	apiServiceAddress = "10.96.0.1"
)

func (c *Cluster) startAPIServer(ctx context.Context) error {
	etcd, err := c.startEtcd()
	if err != nil {
		return err
	}
	address, err := FreeAddress()
	if err != nil {
		return err
	}
	_, port, _ := net.SplitHostPort(address)
	host := c.Lab.host()
	if err := c.writeCredentials(net.JoinHostPort(host, port)); err != nil {
		return err
	}
	// The Service "kubernetes" cannot point at loopback.
	endpoints := "none"
	if c.Lab.hasNode() {
		endpoints = "lease"
	}
	c.APIServer, err = c.runPart("kube-apiserver",
		"--etcd-servers="+etcd, "--bind-address="+host, "--advertise-address="+host, "--secure-port="+port,
		"--tls-cert-file="+c.file("serving.crt"), "--tls-private-key-file="+c.file("serving.key"),
		"--token-auth-file="+c.file("tokens.csv"), "--authorization-mode=RBAC",
		"--service-account-key-file="+c.file("accounts.key"), "--service-account-signing-key-file="+c.file("accounts.key"),
		"--service-account-issuer=https://kubernetes.default.svc", "--service-cluster-ip-range="+serviceRange,
		"--endpoint-reconciler-type="+endpoints, "--kubelet-preferred-address-types=InternalIP", "--profiling=false")
	if err != nil {
		return err
	}
	if err := c.AwaitAPIServer(ctx); err != nil {
		return err
	}
	return c.connect()
}

// AwaitAPIServer returns when the API server is ready.
func (c *Cluster) AwaitAPIServer(ctx context.Context) error {
	server, err := discovery.NewDiscoveryClientForConfig(c.Config)
	if err != nil {
		return err
	}
	return c.APIServer.await(ctx, func(ctx context.Context) error {
		return server.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}

func (c *Cluster) startEtcd() (url string, err error) {
	clients, clientsErr := FreeAddress()
	peers, peersErr := FreeAddress()
	if err := errors.Join(clientsErr, peersErr); err != nil {
		return "", err
	}
	clients, peers = "http://"+clients, "http://"+peers
	_, err = c.runPart("etcd", "--data-dir="+c.file("etcd"), "--unsafe-no-fsync", "--log-level=warn",
		"--listen-client-urls="+clients, "--advertise-client-urls="+clients,
		"--listen-peer-urls="+peers, "--initial-advertise-peer-urls="+peers, "--initial-cluster=default="+peers)
	return clients, err
}

func (c *Cluster) writeCredentials(address string) error {
	certificate, key, err := cert.GenerateSelfSignedCertKey(c.Lab.host(), []net.IP{net.ParseIP(apiServiceAddress)}, nil)
	if err != nil {
		return err
	}
	accountsKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	token := rand.Text()
	for name, data := range map[string][]byte{
		"serving.crt": certificate, "serving.key": key, "accounts.key": accountsKey,
		"tokens.csv": []byte(token + ",admin,admin,system:masters\n"),
	} {
		if err := os.WriteFile(c.file(name), data, 0o600); err != nil {
			return err
		}
	}
	c.Config = &rest.Config{
		Host: "https://" + address, BearerToken: token, QPS: -1,
		TLSClientConfig: rest.TLSClientConfig{CAData: certificate}, WarningHandler: rest.NoWarnings{},
	}
	return c.WriteKubeconfig(c.Kubeconfig, token)
}

// WriteKubeconfig writes a kubeconfig that reaches the cluster with token.
func (c *Cluster) WriteKubeconfig(path, token string) error {
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: c.Config.Host, CertificateAuthorityData: c.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"lab": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "lab"}},
		CurrentContext: "lab",
	}, path)
}

func (c *Cluster) startControllers(ctx context.Context) error {
	connection := []string{"--kubeconfig=" + c.Kubeconfig, "--kube-api-qps=200", "--kube-api-burst=400"}
	sidecar := append([]string{"--csi-address=" + c.Lab.driverSocket(), "--extra-create-metadata", "--retry-interval-max=5s"}, connection...)
	for program, args := range map[string][]string{
		"snapshot-controller": append([]string{"--retry-interval-max=5s", c.groupGate()}, connection...),
		"csi-snapshotter":     append([]string{c.groupGate()}, sidecar...),
		"csi-provisioner":     slices.Concat(sidecar, c.ProvisionerFlags),
	} {
		if _, err := c.runPart(program, args...); err != nil {
			return err
		}
	}
	controllers := "*"
	if !c.Lab.hasNode() {
		// No kubelet reports here, so this controller would evict every pod.
		controllers += ",-node-lifecycle-controller"
	}
	manager, err := c.runPart("kube-controller-manager", append([]string{
		"--leader-elect=false", "--secure-port=0", "--root-ca-file=" + c.file("serving.crt"),
		"--service-account-private-key-file=" + c.file("accounts.key"), "--flex-volume-plugin-dir=" + c.file("flexvolumes"),
		"--controllers=" + controllers,
	}, connection...)...)
	if err != nil {
		return err
	}
	return manager.await(ctx, func(ctx context.Context) error {
		return c.Client.Get(ctx, client.ObjectKey{Namespace: "default", Name: "kube-root-ca.crt"}, &corev1.ConfigMap{})
	})
}
