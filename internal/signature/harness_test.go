package signature_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/signature"
	"sanmon.dev/sanmon/internal/signature/signaturetest"
)

const (
	allow     = policy.Allow
	violation = policy.Violation
	failure   = policy.Error
)

// offline records what would have left the machine. It stands in for a test, of which there is none yet.
type offline struct {
	testing.TB
	strayed chan string
}

func (offline) Cleanup(func()) {}

func (o offline) Errorf(format string, args ...any) {
	select {
	case o.strayed <- fmt.Sprintf(format, args...):
	default:
	}
}

func TestMain(m *testing.M) {
	guard := offline{strayed: make(chan string, 1)}
	for _, setting := range append(signaturetest.NoInternet(guard), "DOCKER_CONFIG=/nonexistent") {
		name, value, _ := strings.Cut(setting, "=")
		os.Setenv(name, value)
	}
	code := m.Run()
	if len(guard.strayed) > 0 {
		fmt.Println(<-guard.strayed)
		code = 1
	}
	os.Exit(code)
}

func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

// classic returns a ClusterPolicy with one entry of verifyImages, whose fields are in YAML's flow style.
func classic(entry string, spec ...string) string {
	if !strings.Contains(entry, "imageReferences") {
		entry = `imageReferences: ["*"], ` + entry
	}
	return `
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: images}
spec:
  ` + strings.Join(spec, "\n  ") + `
  rules:
    - name: signed
      match: {any: [{resources: {kinds: [Pod]}}]}
      verifyImages: [{failureAction: Enforce, ` + entry + `}]
`
}

const (
	isSigned   = "verifyImageSignatures(image, [attestors.a]) > 0"
	isAttested = "verifyAttestationSignatures(image, attestations.s, [attestors.a]) > 0"
)

// modern returns an ImageValidatingPolicy whose attestor is called a, and whose check is about image.
func modern(attestor, check string, spec ...string) string {
	return `
apiVersion: policies.kyverno.io/v1
kind: ImageValidatingPolicy
metadata: {name: images}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]}
  attestors: [{name: a, ` + attestor + `}]
  validations: [{expression: ` + quoted("images.containers.all(image, "+check+")") + `, message: not as required}]
  ` + strings.Join(spec, "\n  ") + "\n"
}

func classicKey(key string) string {
	return `{keys: {publicKeys: ` + quoted(key) + `, rekor: {ignoreTlog: true}, ctlog: {ignoreSCT: true}}}`
}

func by(entries ...string) string {
	return `attestors: [{entries: [` + strings.Join(entries, ", ") + `]}]`
}

func modernKey(key string) string {
	return `cosign: {key: {data: ` + quoted(key) + `}, ctlog: {insecureIgnoreTlog: true, insecureIgnoreSCT: true}}`
}

// families returns the policy of each that wants a signature by key.
func families(key string, spec ...string) map[string]string {
	return map[string]string{"classic": classic(by(classicKey(key)), spec...), "CEL": modern(modernKey(key), isSigned, spec...)}
}

func pod(images ...string) doc.Object {
	var containers []any
	for i, image := range images {
		containers = append(containers, doc.Object{"name": fmt.Sprint("c", i), "image": image})
	}
	return doc.Object{"apiVersion": "v1", "kind": "Pod", "metadata": doc.Object{"name": "web", "namespace": "shop"}, "spec": doc.Object{"containers": containers}}
}

func firstImage(object doc.Object) string {
	return doc.Get[string](object, "spec", "containers", "0", "image")
}

// gate is compiled policies. Documents beside them are the cluster's objects.
type gate struct {
	t        *testing.T
	snapshot *engine.Snapshot
	world    *policy.World
	limit    time.Duration
}

func online() signature.Options { return signature.Options{Online: true, CacheTTL: time.Hour} }

func newGate(t *testing.T, options signature.Options, documents ...string) *gate {
	t.Helper()
	set, err := load.Standard(load.Options{}).Load(corpustest.Parse(t, strings.Join(documents, "\n---\n")))
	if err != nil {
		t.Fatal(err)
	}
	var objects []doc.Object
	for _, source := range set.Inventory {
		objects = append(objects, source.Object)
	}
	g := &gate{t: t, snapshot: engine.New(set.Rules), world: inventory.New(objects...).World(), limit: time.Minute}
	image.Connect(g.world, signature.New(options))
	return g
}

func (g *gate) run(request *policy.Request, stage policy.Stage) engine.Verdict {
	ctx, cancel := context.WithTimeout(g.t.Context(), g.limit)
	defer cancel()
	return g.snapshot.Run(ctx, request, stage)
}

func (g *gate) phase(stage policy.Stage, object doc.Object) engine.Verdict {
	return g.run(policy.NewRequest(g.world, policy.Create, object), stage)
}

// admit sends the object through both phases, each in a request of its own.
func (g *gate) admit(object doc.Object) engine.Verdict {
	mutated := g.phase(policy.Mutate, object)
	if mutated.Denied() {
		return mutated
	}
	return g.phase(policy.Validate, mutated.Object)
}

// expect checks the last result: its decision, and that its message holds each of the fragments.
func (g *gate) expect(verdict engine.Verdict, want policy.Decision, fragments ...string) policy.Result {
	g.t.Helper()
	got := policy.Result{Outcome: policy.Outcome{Decision: policy.NoMatch}}
	if len(verdict.Results) > 0 {
		got = verdict.Results[len(verdict.Results)-1]
	}
	if got.Decision != want {
		g.t.Errorf("got %s (%s), want %s", got.Decision, got.Message, want)
	}
	for _, fragment := range fragments {
		if !strings.Contains(got.Message, fragment) {
			g.t.Errorf("the message %q lacks %q", got.Message, fragment)
		}
	}
	return got
}
