package main

import (
	"context"
	"encoding/base64"
	"errors"
	"net"
	"os"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"

	"sanmon.dev/sanmon/internal/controlplane"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/manifest"
)

// peers are the paths of the programs that Sanmon replaces. Any may be empty.
type peers struct {
	kyverno, kyvernoReports, kyvernoManifest, kyvernoCLI string
	gatekeeper, gatekeeperManifest, gator                string
}

func (p peers) serves(set policySet) bool {
	return set.isGatekeeper() && p.gatekeeper != "" || !set.isGatekeeper() && p.kyverno != ""
}

func (p peers) check() error {
	if (p.kyverno+p.kyvernoReports == "") != (p.kyvernoManifest == "") || (p.gatekeeper == "") != (p.gatekeeperManifest == "") {
		return errors.New("-kyverno and -kyverno-reports go with -kyverno-manifest, and -gatekeeper with -gatekeeper-manifest")
	}
	interfaces, err := net.Interfaces()
	if p != (peers{}) && slices.ContainsFunc(interfaces, func(i net.Interface) bool { return i.Flags&net.FlagLoopback == 0 && i.Flags&net.FlagUp != 0 }) {
		return errors.New("the peers open ports and may call out; run them in a network namespace that has only loopback (see docs/performance.md)")
	}
	return err
}

// peer is an original engine on its own control plane, under the service account that it ships with.
type peer struct {
	endpoint
	plane      *controlplane.ControlPlane
	deployment doc.Object
	kubeconfig string
	stopAll    context.CancelFunc
}

func (p *peer) stop() {
	p.stopAll()
	_ = p.plane.Stop() // Only a scratch folder could stay behind.
}

// startPeer returns once the peer gives every review its verdict.
func (b *bench) startPeer(ctx context.Context, set policySet) (*peer, error) {
	plane, err := b.startPlane(ctx)
	if err != nil {
		return nil, err
	}
	p := &peer{plane: plane, kubeconfig: b.file("peer.kubeconfig")}
	ctx, p.stopAll = context.WithCancel(ctx)
	if set.isGatekeeper() {
		err = b.startGatekeeper(ctx, p)
	} else {
		err = b.startKyverno(ctx, p, set)
	}
	for i := 0; err == nil && i < len(set.objects); i++ {
		err = p.server.await(func() error { return plane.Create(ctx, set.objects[i]) })
	}
	if err == nil {
		client := p.client(1)
		for i := 0; err == nil && i < len(b.load.reviews); i++ {
			err = p.server.await(func() error { return p.send(ctx, client, b.load.reviews[i]) })
		}
	}
	if err != nil {
		p.stop()
		return nil, err
	}
	return p, nil
}

func (b *bench) startKyverno(ctx context.Context, p *peer, set policySet) error {
	port, portErr := freePort()
	if err := errors.Join(portErr, p.install(ctx, b.peers.kyvernoManifest, "kyverno-admission-controller")); err != nil {
		return err
	}
	err := b.startKyvernoProgram(ctx, p, b.peers.kyverno, "--serverIP="+loopback+":"+port, "--webhookServerPort="+port, "--webhookServerHost="+loopback,
		"--controllerRuntimeMetricsAddress=0", "--admissionReports=false")
	if err != nil {
		return err
	}
	p.url = "https://" + loopback + ":" + port + "/validate/fail"
	if set.group() == "policies.kyverno.io" {
		p.url = "https://" + loopback + ":" + port + "/vpol"
		for _, object := range set.objects {
			p.url += "/" + kube.Name(object)
		}
	}
	return p.server.await(func() error {
		namespace := kube.Namespace(p.deployment)
		secrets := p.plane.Resource(doc.Object{"apiVersion": "v1", "kind": "Secret", "metadata": doc.Object{"namespace": namespace}})
		secret, err := secrets.Get(ctx, "kyverno-svc."+namespace+".svc.kyverno-tls-ca", metav1.GetOptions{})
		if err == nil {
			p.ca, err = base64.StdEncoding.DecodeString(doc.Get[string](secret.Object, "data", "tls.crt"))
		}
		return err
	})
}

// startKyvernoProgram runs a controller with the environment and the arguments of its Deployment, and flags.
func (b *bench) startKyvernoProgram(ctx context.Context, p *peer, program string, flags ...string) error {
	container := doc.Get[doc.Object](p.deployment, "spec", "template", "spec", "containers", "0")
	environment := []string{"KYVERNO_NAMESPACE=" + kube.Namespace(p.deployment), "KYVERNO_POD_NAME=kyverno-0"}
	for _, variable := range doc.Get[[]any](container, "env") {
		if value := doc.Get[string](variable, "value"); value != "" {
			environment = append(environment, doc.Get[string](variable, "name")+"="+value)
		}
	}
	var args []string
	metricsPort, err := freePort()
	if err := errors.Join(err, doc.Into(container["args"], &args)); err != nil {
		return err
	}
	p.server, err = b.start(ctx, append(environment, "TUF_ROOT="+b.file("tuf")), program, slices.Concat(args, flags, []string{
		"--kubeconfig=" + p.kubeconfig, "--disableMetrics=true", "--metricsHost=" + loopback, "--metricsPort=" + metricsPort,
		"--enableTracing=false", "--registryCredentialHelpers=",
	})...)
	return err
}

// gatekeeperControllers is the role of the process that makes the constraints' CRDs and audits.
const gatekeeperControllers = "--operation=generate --operation=status --operation=audit " +
	"--default-create-vap-for-templates=false --default-create-vap-binding-for-constraints=false"

// startGatekeeper runs the measured webhook, and a second process that makes the constraints' CRDs.
func (b *bench) startGatekeeper(ctx context.Context, p *peer) (err error) {
	if p.ca, err = os.ReadFile(b.file("tls.crt")); err != nil {
		return err
	}
	if err := p.install(ctx, b.peers.gatekeeperManifest, "gatekeeper-controller-manager"); err != nil {
		return err
	}
	if err := b.startGatekeeperProgram(ctx, p, "controllers", gatekeeperControllers+" --audit-interval=0"); err != nil {
		return err
	}
	return b.startGatekeeperProgram(ctx, p, "webhook", "--operation=webhook --operation=mutation-webhook")
}

func (b *bench) startGatekeeperProgram(ctx context.Context, p *peer, name, role string) (err error) {
	namespace := kube.Namespace(p.deployment)
	port, portErr := freePort()
	health, healthErr := freePort()
	// Gatekeeper looks up the Pod that it believes it runs in.
	podErr := p.plane.Create(ctx, doc.Object{
		"apiVersion": "v1", "kind": "Pod", "metadata": doc.Object{"name": name, "namespace": namespace},
		"spec": doc.Object{"containers": []any{doc.Object{"name": "manager", "image": "none"}}},
	})
	if err := errors.Join(portErr, healthErr, podErr); err != nil {
		return err
	}
	p.url = "https://" + loopback + ":" + port + "/v1/admit"
	p.server, err = b.start(ctx, []string{"POD_NAME=" + name, "POD_NAMESPACE=" + namespace}, b.peers.gatekeeper, append(strings.Fields(role),
		"--kubeconfig="+p.kubeconfig, "--disable-cert-rotation", "--cert-dir="+b.scratch, "--host="+loopback, "--port="+port,
		"--health-addr="+loopback+":"+health, "--disable-opa-builtin={http.send}",
		"--metrics-backend=opentelemetry", "--otlp-endpoint="+loopback+":9600", "--otlp-metric-interval=24h")...)
	return err
}

// install applies what a manifest holds beside its workloads and webhooks, and
// writes a kubeconfig for the service account of the named Deployment.
func (p *peer) install(ctx context.Context, file, deployment string) error {
	batch, err := (&manifest.Reader{Lenient: true}).Read(file)
	if err != nil {
		return err
	}
	objects := batch.Objects()
	i := slices.IndexFunc(objects, func(o doc.Object) bool { return o["kind"] == "Deployment" && kube.Name(o) == deployment })
	if i < 0 {
		return errors.New(file + " has no Deployment " + deployment)
	}
	p.deployment = objects[i]
	if err := p.plane.CreateNamespace(ctx, kube.Namespace(p.deployment), nil); err != nil {
		return err
	}
	wanted := []string{"CustomResourceDefinition", "ServiceAccount", "ConfigMap", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"}
	for _, object := range objects {
		if slices.Contains(wanted, kube.KindOf(object).Kind) {
			if err := p.plane.Create(ctx, aggregated(object, objects)); err != nil && !apierrors.IsAlreadyExists(err) {
				return err
			}
		}
	}
	return p.writeKubeconfig(ctx)
}

// aggregated fills in a ClusterRole's rules, since no controller is there to do it.
func aggregated(role doc.Object, all []doc.Object) doc.Object {
	for _, other := range all {
		if other["kind"] == "ClusterRole" && slices.ContainsFunc(doc.Get[[]any](role, "aggregationRule", "clusterRoleSelectors"), func(selector any) bool {
			for key, value := range doc.Get[doc.Object](selector, "matchLabels") {
				if kube.Labels(other)[key] != value {
					return false
				}
			}
			return true
		}) {
			role = doc.Set(role, doc.Path{"rules"}, slices.Concat(doc.Get[[]any](role, "rules"), doc.Get[[]any](other, "rules")))
		}
	}
	return role
}

func (p *peer) writeKubeconfig(ctx context.Context) error {
	metadata := doc.Object{"namespace": kube.Namespace(p.deployment), "name": doc.Get[string](p.deployment, "spec", "template", "spec", "serviceAccountName")}
	request := doc.Object{"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "metadata": metadata}
	accounts := p.plane.Resource(doc.Object{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
	token, tokenErr := accounts.Create(ctx, &unstructured.Unstructured{Object: request}, metav1.CreateOptions{}, "token")
	config, configErr := clientcmd.LoadFromFile(p.plane.Kubeconfig)
	if err := errors.Join(tokenErr, configErr); err != nil {
		return err
	}
	for _, user := range config.AuthInfos {
		user.Token = doc.Get[string](token.Object, "status", "token")
	}
	return clientcmd.WriteToFile(*config, p.kubeconfig)
}
