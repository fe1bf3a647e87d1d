apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
# Only the node's own network reaches it.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
resolvConf: ""
clusterDNS: ["${ADDRESS}"]
clusterDomain: cluster.local
volumePluginDir: /var/lib/kubelet/flexvolumes
localStorageCapacityIsolation: false
# An image that is collected cannot be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 10Mi}
nodeStatusUpdateFrequency: 2s
