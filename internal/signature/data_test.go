package signature_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"sanmon.dev/sanmon/internal/convert/converttest"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/signature/signaturetest"
)

func secret(namespace, name, key, value string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: %s}, stringData: {%s: %s}}`, namespace, name, key, quoted(value))
}

func TestCredentials(t *testing.T) {
	s := newShop(t)
	private, key := s.signed("private/web:1"), s.key.PublicKey()
	logins := secret("kyverno", "login", ".dockerconfigjson", s.DockerConfig()) + "\n---\n" + secret("shop", "own", ".dockerconfigjson", s.DockerConfig())
	naming := func(name string) string {
		return classic("imageRegistryCredentials: {secrets: [" + name + "]}, " + by(classicKey(key)))
	}
	anonymous := families(key)["classic"]

	for _, text := range []string{naming("login"), naming("shop/own"), modern(modernKey(key), isSigned, "credentials: {secrets: [absent, login]}")} {
		g := newGate(t, online(), text, logins)
		g.expect(g.admit(pod(private.Tagged())), allow)
		// What one policy has read, the cache does not tell another.
		other := newGate(t, online(), anonymous)
		other.world = g.world
		other.expect(other.admit(pod(private.Pinned())), violation, "UNAUTHORIZED")
	}
	g := newGate(t, online(), naming("absent"))
	g.expect(g.admit(pod(private.Tagged())), violation, "UNAUTHORIZED", "there is no Secret absent")

	g = newGate(t, online(), anonymous, logins)
	g.expect(g.admit(doc.Set(pod(private.Tagged()), doc.Path{"spec", "imagePullSecrets"}, []any{doc.Object{"name": "own"}})), allow)

	g = newGate(t, online(), naming("kyverno/login"), logins)
	g.world.Registries = g.world.Registries.Within("shop")
	g.expect(g.admit(pod(private.Tagged())), violation, "a policy in the namespace shop cannot read the Secret kyverno/login")

	options := online()
	options.PullSecrets = []types.NamespacedName{{Name: "login"}}
	g = newGate(t, options, anonymous, logins)
	g.expect(g.admit(pod(private.Tagged())), allow)

	folder := t.TempDir()
	if err := os.WriteFile(filepath.Join(folder, "config.json"), []byte(s.DockerConfig()), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("DOCKER_CONFIG", folder)
	g = newGate(t, online(), anonymous)
	g.expect(g.admit(pod(private.Tagged())), allow)
}

func TestKeysFromTheCluster(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	image := s.signed("web:1")
	fromConfigMap := strings.Replace(families("{{ keys.data.shop }}")["classic"], "      verifyImages", "      context: [{name: keys, configMap: {namespace: keys, name: all}}]\n      verifyImages", 1)
	fromSecret := classic(by(`{keys: {secret: {namespace: keys, name: shop}, rekor: {ignoreTlog: true}}}`))
	for _, text := range []string{
		fromConfigMap, fromSecret, families("k8s://keys/shop")["classic"], converttest.YAML(t, form.KyvernoCEL, 100, fromConfigMap), converttest.YAML(t, form.KyvernoCEL, 100, fromSecret),
		modern(`cosign: {key: {expression: variables.keys.data.shop}, ctlog: {insecureIgnoreTlog: true}}`, isSigned, `variables: [{name: keys, expression: "resource.Get('v1', 'configmaps', 'keys', 'all')"}]`),
	} {
		for key, want := range map[string]policy.Decision{s.key.PublicKey(): allow, signaturetest.NewKey(t).PublicKey(): violation} {
			g := newGate(t, online(), text, secret("keys", "shop", "cosign.pub", key), `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: keys, name: all}, data: {shop: `+quoted(key)+`}}`)
			g.expect(g.admit(pod(image.Tagged())), want)
		}
		if g := newGate(t, online(), text, `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: keys, name: all}, data: {shop: ""}}`); !new(g.admit(pod(image.Tagged()))).Denied() {
			t.Errorf("admitted without a key by%s", text)
		}
	}
}

func revealing(query string) string {
	return `
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: data}
spec:
  rules:
    - name: reveal
      match: {any: [{resources: {kinds: [Pod]}}]}
      context: [{name: data, imageRegistry: {reference: "{{ request.object.spec.containers[0].image }}", jmesPath: "` + query + `"}}]
      validate: {message: "<{{ data }}>", deny: {conditions: {all: [{key: "{{ length(data) }}", operator: GreaterThan, value: 0}]}}}
`
}

func revealingCEL(expression string) string {
	return `
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: data}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  variables: [{name: data, expression: "image.GetMetadata(object.spec.containers[0].image)"}]
  validations: [{expression: "variables.data.size() == 0", messageExpression: "'<' + json.marshal(` + expression + `) + '>'"}]
`
}

func TestRegistryData(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	single := s.Push("shop/web:amd64")
	index := single.PushIndex("1")
	for _, c := range []struct{ text, sent, want string }{
		{revealing("sort(keys(@))"), single.Tagged(), `["configData","identifier","image","manifest","manifestList","registry","repository","resolvedImage"]`},
		{revealing("[resolvedImage, registry, repository, identifier, manifestList]"), single.Tagged(), fmt.Sprintf(`[%q,%q,"shop/web","amd64",null]`, single.Digested(), s.Host)},
		{revealing("[identifier, configData.config.User, manifest.layers[0].size, manifestList.manifests[0].digest]"), index.Pinned(), fmt.Sprintf(`["1@%s","1000",14,%q]`, index.Digest, single.Digest)},
		{revealingCEL("variables.data.map(key, string(key)).sort()"), index.Tagged(), `["config","digest","identifier","image","imageIndex","manifest","registry","repository","resolvedImage","tag"]`},
		{revealingCEL("[variables.data.resolvedImage, variables.data.config.created, variables.data.config.config.User]"), single.Tagged(), fmt.Sprintf(`[%q,"2024-05-06T07:08:09Z","1000"]`, single.Pinned())},
	} {
		g := newGate(t, online(), c.text)
		g.expect(g.admit(pod(c.sent)), violation, "<"+c.want+">")
		g.expect(g.admit(pod(single.Repository+":absent")), failure, "MANIFEST_UNKNOWN")
	}
	g := newGate(t, online(), modern(modernKey(s.key.PublicKey()), "[getImageData(image)].all(d, d.config.config.User == d.ConfigData.Config.User && d.ImageDescriptor.Manifest.Layers[0].Size == 14 && d.ConfigData.Created.Time.getFullYear() == 2024)", "validationConfigurations: {required: false}"))
	g.expect(g.admit(pod(index.Tagged())), allow)
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	key := signaturetest.NewKey(t).PublicKey()
	for text, want := range map[string]string{
		classic(by(`{keys: {kms: "awskms:///alias/release"}}`)):                "test.yaml:10: spec.rules[0].verifyImages[0].attestors[0].entries[0].keys.kms: the key awskms:///alias/release is not supported",
		families("hashivault://release")["classic"]:                            "Sanmon reaches no hashivault:// keys",
		modern(`cosign: {key: {kms: "azurekms://vault/release"}}`, isSigned):   "Sanmon reaches no azurekms:// keys",
		classic(`attestors: [{count: 2, entries: [` + classicKey(key) + `]}]`): "count: must be between 1 and the number of entries",
		classic(by("")):   "an entry is required",
		classic(by("{}")): "exactly one of keys, certificates, keyless and attestor",
		classic("type: Notary, " + by(classicKey(key))):           "needs an attestor with certificates",
		classic(`imageReferences: ["{{ request.namespace }}/*"]`): "cannot hold variables",
		classic("attestor: []"):                                   `did you mean "attestors"`,
		modern(`cosign: {keyless: {identities: []}}`, isSigned):   "identities is required",
		modern(`cosign: {certificate: {}}`, isSigned):             "exactly one of key, certificate and keyless",
		strings.Replace(modern(`cosign: {key: {data: x}, tuf: {root: {path: /f}}}`, isSigned), ": I", ": NamespacedI", 1): "cannot read the server's files",
	} {
		if _, err := load.Standard(load.Options{}).Load(corpustest.Parse(t, text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for _, target := range []form.Target{form.VAP, form.Gatekeeper} {
		if report := converttest.Describe(converttest.Text(t, target, 0, families(key)["classic"])); !strings.Contains(report, "REFUSED") || !strings.Contains(report, "verifyImages reads a registry") {
			t.Error(report)
		}
	}
}

func TestLibrary(t *testing.T) {
	t.Parallel()
	loaded := 0
	for _, source := range corpustest.Read(t, corpustest.Path(t, "corpus", "kyverno-library")) {
		text := fmt.Sprint(source.Object["spec"])
		if !strings.Contains(text, "verifyImages:") && !strings.Contains(text, "imageRegistry:") && !strings.Contains(text, "GetMetadata(") {
			continue
		}
		set, err := load.Standard(load.Options{}).Load([]*policy.Source{source})
		if strings.Contains(text, "kms://") != (err != nil) {
			t.Errorf("%s: %v", source.Location, err)
		} else if len(set.Rules) > 0 && set.Rules[0].Reads.Registry {
			loaded++
		}
	}
	if loaded < 20 {
		t.Errorf("only %d policies that read a registry were loaded", loaded)
	}
}
