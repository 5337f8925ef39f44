// Package connect turns a kubeconfig, or a Pod's own credentials, into clients.
package connect

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Options choose a cluster as kubectl does: Kubeconfig, else $KUBECONFIG, else
// ~/.kube/config, else the service account of the Pod that the process runs in.
type Options struct {
	Kubeconfig, Context string
}

// Register adds --kubeconfig and --context.
func (o *Options) Register(flags *pflag.FlagSet) {
	flags.StringVar(&o.Kubeconfig, "kubeconfig", "", "kubeconfig `file` (default $KUBECONFIG, ~/.kube/config, or the Pod's service account)")
	flags.StringVar(&o.Context, "context", "", "the kubeconfig's context `name` to use")
}

// Open returns clients for the chosen cluster. It makes no request.
func (o Options) Open() (*Clients, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = o.Kubeconfig, nil
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: o.Context}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; give --kubeconfig FILE or set KUBECONFIG")
	}
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	return New(config)
}

// Clients reach one cluster over one pool of connections.
type Clients struct {
	Config    *rest.Config
	Dynamic   dynamic.Interface
	Discovery *discovery.DiscoveryClient
	// REST speaks JSON to any path, given with AbsPath.
	REST rest.Interface
}

// As returns clients that impersonate a user.
func (c *Clients) As(user string) (*Clients, error) {
	config := rest.CopyConfig(c.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user}
	return New(config)
}

// New returns clients for config. They leave throttling to kube-apiserver's priority
// and fairness, since a wait on this side would count against an admission's time limit.
func New(config *rest.Config) (*Clients, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.UserAgent, config.WarningHandler = -1, "sanmon", rest.NoWarnings{}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	raw, err := rest.UnversionedRESTClientForConfigAndClient(dynamic.ConfigFor(config), client)
	if err != nil {
		return nil, err
	}
	discoverer, err := discovery.NewDiscoveryClientForConfigAndClient(config, client)
	if err != nil {
		return nil, err
	}
	return &Clients{Config: config, Dynamic: dynamic.New(raw), Discovery: discoverer, REST: raw}, nil
}
