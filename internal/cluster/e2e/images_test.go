package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/install"
	"sanmon.dev/sanmon/internal/signature/signaturetest"
)

func images(b *testbed) {
	registry := signaturetest.NewRegistry(b.T, true)
	cosign := signaturetest.NewCosign(b.T, registry)
	tagged, bundled, unsigned := registry.Push("private/classic:signed"), registry.Push("private/cel:signed"), registry.Push("private/classic:unsigned")
	stray := registry.Push("private/cel:unsigned")
	cosign.Sign([]string{signaturetest.UnderTags}, tagged)
	cosign.Sign(nil, bundled)
	pod := func(namespace, image string) doc.Object {
		return b.object(`{apiVersion: v1, kind: Pod, metadata: {namespace: %s, name: web, labels: {checked: images}},
  spec: {imagePullSecrets: [{name: pull}], containers: [{name: web, image: %q}]}}`, namespace, image)
	}
	login := func(namespace, name string) doc.Object {
		return b.object(`{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: %s}, stringData: {.dockerconfigjson: %q}}`, namespace, name, registry.DockerConfig())
	}
	existing := doc.Set(pod("shop", unsigned.Pinned()), doc.Path{"metadata", "name"}, "existing")
	b.grant("pods")
	b.enforce(login("shop", "pull"), login("sanmon", "shared"), existing)
	b.enforce(b.read("images.yaml", "REGISTRY", registry.Host, "KEY", string(must(json.Marshal(cosign.PublicKey))))...)
	b.eventually(func() error {
		return b.denies(pod("shop", tagged.Tagged()), "no permission to read the Secret shop/pull")
	})

	b.ok(install.Install(b.Context(), b.admin, install.Options{External: true, Values: b.object(`{images: {policySecrets: [shared], podSecrets: [pull]}}`)}))
	for _, image := range []signaturetest.Image{tagged, bundled} {
		b.eventually(func() error {
			admitted, err := b.try(pod("shop", image.Tagged()))
			return contains(fmt.Sprint(admitted["spec"], err), image.Pinned())
		})
	}
	b.ok(contains(b.admitted(pod("shop", tagged.Tagged()))["metadata"], `kyverno.io/verify-images:{"`+tagged.Digested()+`":"pass"}`))
	forged := doc.Set(pod("shop", unsigned.Digested()), doc.Path{"metadata", "annotations", "kyverno.io/verify-images"}, `{"`+unsigned.Digested()+`":"pass"}`)
	b.denied(forged, "no signatures found")
	b.denied(pod("shop", stray.Tagged()), "Policy cel-images failed: not signed")
	// A tenant's policy cannot borrow the Secret that the cluster's has.
	b.denied(pod("other", bundled.Tagged()), "a policy in the namespace other cannot read the Secret sanmon/shared")

	b.eventually(func() error { return contains(b.reportOn("existing")["results"], "result:fail") })
	registry.Intercept("private/", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(http.StatusTooManyRequests)
	})
	b.denied(pod("shop", tagged.Tagged()), "429 Too Many Requests")
	b.admitted(pod("shop", tagged.Pinned()))
}
