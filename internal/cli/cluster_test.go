package cli_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/client-go/dynamic"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/controlplane"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/install"
	"sanmon.dev/sanmon/internal/install/installtest"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/report"
)

// TestClusterScripts runs the scripts in order on one kube-apiserver. The first installs the definitions,
// and each leaves no webhook and no policy behind.
func TestClusterScripts(t *testing.T) {
	t.Parallel()
	plane := controlplane.ForTest(t, "--watch-cache=false")
	clients, err := connect.New(plane.Config)
	if err != nil {
		t.Fatal(err)
	}
	t.Run("the chart's flags", func(t *testing.T) { checkChartFlags(t, clients) })
	for _, name := range []string{"install", "helm", "check", "doctor"} {
		t.Run(name, func(t *testing.T) {
			c := scriptCluster{t, plane, clients}
			variables := []string{"GOGC=" + lazyCollector, "KUBECONFIG=" + plane.Kubeconfig, "CHART=" + filepath.Join(corpustest.Root(), "charts", "sanmon")}
			switch name {
			case "helm":
				variables = append(variables, "HELM="+controlplane.Helm(t))
			case "doctor":
				variables = append(variables, "CA="+authority(t, 365), "CA_EXPIRING="+authority(t, 7), "CA_EXPIRED="+authority(t, -1), "ADDRESS="+freeAddress(t))
			}
			testscript.Run(t, testscript.Params{
				Files: []string{filepath.Join("testdata", "cluster", name+".txtar")},
				Setup: func(env *testscript.Env) error {
					env.Vars = append(env.Vars, append(variables, "HOME="+env.WorkDir)...)
					return nil
				},
				Cmds: map[string]func(*testscript.TestScript, bool, []string){
					"exits": exits, "await": c.await, "apply": c.apply, "remove": c.remove, "show": c.show, "may": c.may, "login": c.login, "fill": c.fill,
				},
			})
		})
	}
}

// checkChartFlags stands in for a kubelet as far as to have serve parse the container's arguments.
func checkChartFlags(t *testing.T, clients *connect.Clients) {
	objects, err := install.Plan(t.Context(), clients, install.Options{Values: doc.Object{
		"shadow": true, "leaderOnly": true, "allowHosts": []any{"signer"},
		"tls": doc.Object{"secret": "issued", "clientCAConfigMap": "clients", "clientNames": []any{"api"}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	var args []string
	if err := doc.Into(doc.Get[any](objects[len(objects)-1], "spec", "template", "spec", "containers", "0", "args"), &args); err != nil || len(args) == 0 {
		t.Fatal("the last object is not the Deployment", err)
	}
	if text, err := exec.CommandContext(t.Context(), "sanmon", append(args, "--help")...).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, text)
	}
}

// authority returns a caBundle that expires in some days.
func authority(t *testing.T, days int) string {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{NotBefore: time.Now().AddDate(-1, 0, 0), NotAfter: time.Now().AddDate(0, 0, days), IsCA: true, BasicConstraintsValid: true}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	return base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}))
}

func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// retry is for what kube-apiserver learns through a watch.
func retry(ts *testscript.TestScript, attempt func() error) {
	deadline := time.Now().Add(time.Minute)
	for err := attempt(); err != nil; err = attempt() {
		if time.Now().After(deadline) {
			ts.Fatalf("%v", err)
		}
		time.Sleep(300 * time.Millisecond)
	}
}

// scriptCluster gives scripts the little of kubectl that they need.
type scriptCluster struct {
	t       *testing.T
	plane   *controlplane.ControlPlane
	clients *connect.Clients
}

// objects reads files, with the script's variables expanded.
func (c scriptCluster) objects(ts *testscript.TestScript, files []string) (objects []doc.Object) {
	for _, file := range files {
		documents, err := manifest.Parse(file, []byte(os.Expand(ts.ReadFile(file), ts.Getenv)))
		ts.Check(err)
		for _, document := range documents {
			objects = append(objects, document.Source.Object)
		}
	}
	return objects
}

// resource takes an object that names no namespace for one that has none.
func (c scriptCluster) resource(object doc.Object) dynamic.ResourceInterface {
	kind := kube.KindOf(object)
	resource := kube.NewTypes().ForKind(kind.GroupKind()).Resource
	if kind.Group == "constraints.gatekeeper.sh" {
		resource = strings.ToLower(kind.Kind)
	}
	return c.plane.Client.Resource(kind.GroupVersion().WithResource(resource)).Namespace(kube.Namespace(object))
}

// apply is "apply FILE...". Negated, it expects a refusal and prints it.
func (c scriptCluster) apply(ts *testscript.TestScript, refused bool, files []string) {
	for _, object := range c.objects(ts, files) {
		retry(ts, func() error {
			options := metav1.ApplyOptions{FieldManager: "script", Force: true}
			_, err := c.resource(object).Apply(c.t.Context(), kube.Name(object), &unstructured.Unstructured{Object: object}, options)
			switch {
			case apierrors.IsNotFound(err):
				return err
			case !refused:
				ts.Check(err)
			case err == nil:
				ts.Fatalf("%s was admitted", kube.Name(object))
			default:
				fmt.Fprintln(ts.Stdout(), err)
			}
			return nil
		})
	}
}

// remove is "remove FILE...".
func (c scriptCluster) remove(ts *testscript.TestScript, _ bool, files []string) {
	for _, object := range c.objects(ts, files) {
		ts.Check(c.resource(object).Delete(c.t.Context(), kube.Name(object), metav1.DeleteOptions{}))
	}
}

// read returns the YAML of what is at an API path.
func (c scriptCluster) read(path string) (string, error) {
	text, err := c.clients.REST.Get().AbsPath(path).SetHeader("Accept", "application/json").Do(c.t.Context()).Raw()
	if err != nil {
		return "", err
	}
	value, err := doc.Decode(string(text))
	var out strings.Builder
	err = errors.Join(err, report.WriteYAML(&out, []doc.Object{doc.Delete(doc.Get[doc.Object](value), doc.Path{"metadata", "managedFields"})}))
	return out.String(), err
}

// show is "show API-PATH". It prints YAML or, negated, expects nothing there.
func (c scriptCluster) show(ts *testscript.TestScript, absent bool, args []string) {
	text, err := c.read(args[0])
	if !absent {
		ts.Check(err)
	} else if !apierrors.IsNotFound(err) {
		ts.Fatalf("%s is there: %v", args[0], err)
	}
	fmt.Fprint(ts.Stdout(), text)
}

// await is "await API-PATH TEXT".
func (c scriptCluster) await(ts *testscript.TestScript, _ bool, args []string) {
	retry(ts, func() error {
		if text, err := c.read(args[0]); !strings.Contains(text, args[1]) {
			return errors.Join(fmt.Errorf("%s lacks %q:\n%s", args[0], args[1], text), err)
		}
		return nil
	})
}

// may is "may USER VERB RESOURCE[.GROUP][/SUBRESOURCE] [NAMESPACE [NAME]]".
func (c scriptCluster) may(ts *testscript.TestScript, refused bool, args []string) {
	args = append(args, "", "")
	written, subresource, _ := strings.Cut(args[2], "/")
	resource := schema.ParseGroupResource(written)
	retry(ts, func() error {
		decision, _, err := c.clients.Authorize(c.t.Context(), authorizer.AttributesRecord{
			User: &user.DefaultInfo{Name: args[0]}, ResourceRequest: true, Verb: args[1],
			APIGroup: resource.Group, Resource: resource.Resource, Subresource: subresource, Namespace: args[3], Name: args[4],
		})
		if ts.Check(err); (decision == authorizer.DecisionAllow) == refused {
			return errors.New("kube-apiserver says otherwise")
		}
		return nil
	})
}

// login is "login NAMESPACE ACCOUNT", and sets $ACCOUNT to the path of a kubeconfig.
func (c scriptCluster) login(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv("ACCOUNT", installtest.AccountKubeconfig(c.t, c.plane, args[0], args[1]))
}

// fill is "fill NAMESPACE COUNT", and creates that many empty ConfigMaps.
func (c scriptCluster) fill(ts *testscript.TestScript, _ bool, args []string) {
	count, err := strconv.Atoi(args[1])
	ts.Check(err)
	for i := range count {
		ts.Check(c.plane.Create(c.t.Context(), doc.Object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": doc.Object{"namespace": args[0], "name": fmt.Sprintf("n%04d", i)}}))
	}
}
