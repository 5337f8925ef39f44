package cli_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/signature/signaturetest"
)

func TestImageScripts(t *testing.T) {
	t.Parallel()
	scripts := must(filepath.Glob("testdata/images/*.txtar"))
	if len(scripts) == 0 {
		t.Fatal("there is no script")
	}
	for _, script := range scripts {
		runWithRegistry(t, script)
	}
}

// runWithRegistry gives a script a registry of its own, whose requests it can count.
func runWithRegistry(t *testing.T, script string) {
	registry, key := signaturetest.NewRegistry(t, true), signaturetest.NewKey(t)
	signed, unsigned := registry.Push("web:signed"), registry.Push("web:unsigned")
	signed.SetLayers(".sig", signaturetest.Signing{Key: key}.Signature(signed))
	signed.SetLayers(".att", signaturetest.Signing{Key: key}.Attestation(signed, "https://example.com/scan", doc.Object{"critical": 2}))
	fill := strings.NewReplacer("REGISTRY", registry.Host, "DIGEST", signed.Digest.String(), "OTHER_KEY", string(must(json.Marshal(signaturetest.NewKey(t).PublicKey()))),
		"KEY", string(must(json.Marshal(key.PublicKey()))))
	testscript.Run(t, testscript.Params{
		Files: []string{script},
		Setup: func(env *testscript.Env) error {
			env.Vars = append(append(env.Vars, signaturetest.NoInternet(t)...), "GOGC="+lazyCollector, "PINNED="+signed.Pinned(), "UNSIGNED="+unsigned.Tagged())
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits,
			"fill": func(ts *testscript.TestScript, _ bool, files []string) {
				for _, file := range files {
					write(t, ts.MkAbs(file), fill.Replace(ts.ReadFile(file)))
				}
			},
			// offline is exits for a command that must leave the registry alone.
			"offline": func(ts *testscript.TestScript, _ bool, args []string) {
				before := registry.Requests("")
				if exits(ts, false, args); registry.Requests("") != before {
					ts.Fatalf("the registry was contacted")
				}
			},
		},
	})
}

func TestServeVerifiesImages(t *testing.T) {
	t.Parallel()
	registry, key := signaturetest.NewRegistry(t, true), signaturetest.NewKey(t)
	signed, unsigned := registry.Push("web:signed"), registry.Push("web:unsigned")
	signed.SetLayers(".sig", signaturetest.Signing{Key: key}.Signature(signed))
	policy := write(t, t.TempDir()+"/policy.yaml", `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: images}, spec: {rules: [{name: signed,
  match: {any: [{resources: {kinds: [Pod]}}]}, verifyImages: [{failureAction: Enforce, imageReferences: ["*"],
  attestors: [{entries: [{keys: {rekor: {ignoreTlog: true}, publicKeys: `+string(must(json.Marshal(key.PublicKey())))+`}}]}]}]}]}}`)
	review := func(image string) string { return podReview(`{"name": "web", "image": "` + image + `"}`) }
	s := serve(t, "--policies", policy, "--registry")
	s.expect("POST", "/mutate", review(signed.Tagged()), `"allowed":true,"patch":`)
	s.expect("POST", "/validate", review(signed.Pinned()), `"allowed":true`)
	s.expect("POST", "/validate", review(unsigned.Tagged()), `"allowed":false.*no signatures found`)
	serve(t, "--policies", policy).expect("POST", "/validate", review(signed.Pinned()), `"allowed":false.*--registry`)
}
