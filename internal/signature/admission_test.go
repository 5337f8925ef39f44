package signature_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/signature"
	"sanmon.dev/sanmon/internal/signature/signaturetest"
)

// shop is a registry and the key that its images should be signed with.
type shop struct {
	*signaturetest.Registry
	key *signaturetest.Key
}

func newShop(t *testing.T) shop {
	return shop{signaturetest.NewRegistry(t, true), signaturetest.NewKey(t)}
}

func (s shop) sign(image signaturetest.Image) signaturetest.Image {
	image.SetLayers(".sig", signaturetest.Signing{Key: s.key}.Signature(image))
	return image
}

func (s shop) signed(reference string) signaturetest.Image { return s.sign(s.Push(reference)) }

// eachFamily runs a test with a shop of its own, and a policy that wants its signature.
func eachFamily(t *testing.T, test func(t *testing.T, s shop, text string), spec ...string) {
	for _, family := range []string{"classic", "CEL"} {
		t.Run(family, func(t *testing.T) {
			t.Parallel()
			s := newShop(t)
			test(t, s, families(s.key.PublicKey(), spec...)[family])
		})
	}
}

func TestMovingTag(t *testing.T) {
	t.Parallel()
	eachFamily(t, func(t *testing.T, s shop, text string) {
		good, bad, g := s.signed("web:good"), s.Push("web:bad"), newGate(t, online(), text)
		moving := good.Retag("1")
		mutated := g.phase(policy.Mutate, pod(moving.Tagged()))
		bad.Retag("1")
		g.expect(g.phase(policy.Validate, mutated.Object), allow)
		if got := firstImage(mutated.Object); got != moving.Pinned() {
			t.Errorf("admitted %s, verified %s", got, moving.Pinned())
		}
		// The cache does not know tags.
		g.expect(g.admit(pod(moving.Tagged())), violation)
		mutated = g.phase(policy.Mutate, pod(moving.Tagged()))
		good.Retag("1")
		g.expect(g.phase(policy.Validate, mutated.Object), violation)
		// Another webhook has had the last word.
		g.expect(g.phase(policy.Validate, pod(moving.Tagged()+"@"+bad.Digest.String())), violation)
		g.expect(g.phase(policy.Validate, pod(moving.Tagged())), violation, "digest")
	})
}

func TestPatternsOutliveThePin(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	good, bad, debug := s.signed("web:1"), s.Push("web:2"), s.Push("web:debug")
	key := s.key.PublicKey()
	for _, text := range []string{
		classic(fmt.Sprintf(`imageReferences: ["%s:?"], %s`, good.Repository, by(classicKey(key)))),
		modern(modernKey(key), isSigned, fmt.Sprintf(`matchImageReferences: [{glob: "%s:{1,2}"}]`, good.Repository)),
		modern(modernKey(key), isSigned, `matchImageReferences: [{expression: "image(ref).tag() in ['1', '2']"}]`),
	} {
		g := newGate(t, online(), text)
		g.expect(g.admit(pod(good.Tagged(), debug.Tagged())), allow)
		g.expect(g.admit(pod(bad.Tagged())), violation)
		g.expect(g.admit(pod(bad.Pinned())), violation)
	}
	g := newGate(t, online(), classic(fmt.Sprintf(`skipImageReferences: ["%s"], %s`, debug.Tagged(), by(classicKey(key)))))
	g.expect(g.admit(pod(debug.Tagged())), policy.Skip, "image skipped, skipped images: "+debug.Digested())
	g.expect(g.admit(pod(debug.Tagged(), good.Tagged())), allow, "image verified, skipped images: ")
	g.expect(g.admit(pod(debug.Tagged()+"@"+bad.Digest.String())), violation, "no signatures found")
}

func TestPreconditionsOutliveAnotherRulesPin(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	released := strings.NewReplacer("{name: images}", "{name: released}", "      verifyImages:",
		`      preconditions: {all: [{key: "{{ request.object.spec.containers[].image }}", operator: AnyIn, value: ["*:live"]}]}`+"\n      verifyImages:",
	).Replace(classic(by(classicKey(signaturetest.NewKey(t).PublicKey()))))
	g := newGate(t, online(), classic(by(classicKey(s.key.PublicKey()))), released)
	for name, want := range map[string]bool{"web:live": true, "web:draft": false} {
		if verdict := g.admit(pod(s.signed(name).Tagged())); verdict.Denied() != want {
			t.Errorf("%s: denied is %t: %+v", name, !want, verdict.Results)
		}
	}
}

func TestForgedMark(t *testing.T) {
	t.Parallel()
	eachFamily(t, func(t *testing.T, s shop, text string) {
		bad, g := s.Push("web:1"), newGate(t, online(), text)
		marks := fmt.Sprintf(`{%q: "pass"}`, bad.Digested())
		forged := doc.Set(pod(bad.Digested()), doc.Path{"metadata", "annotations"}, doc.Object{
			"kyverno.io/verify-images": marks, "kyverno.io/verify-images-scoped": `{"version": 1, "policies": {"/images": {"signed": ` + marks + `}}}`,
			"kyverno.io/image-verification-outcomes": `{"images": {"name": "images", "status": "pass"}}`,
		})
		g.expect(g.admit(forged), violation)
		update := policy.NewRequest(g.world, policy.Update, forged)
		update.OldObject = forged
		g.expect(g.run(update, policy.Validate), violation)
	})
}

func TestRecord(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	good, bad := s.signed("web:1"), s.Push("web:2")
	g := newGate(t, online(), strings.Replace(classic("mutateDigest: false, verifyDigest: false, "+by(classicKey(s.key.PublicKey()))), "Enforce", "Audit", 1))
	verdict := g.admit(doc.Set(pod(good.Tagged(), bad.Tagged()), doc.Path{"metadata", "annotations"}, doc.Object{
		"kyverno.io/verify-images": fmt.Sprintf(`{%q: "pass", "other": "pass"}`, bad.Tagged()), "kyverno.io/verify-images-scoped": "Kyverno's own",
	}))
	want := doc.Object{"kyverno.io/verify-images-scoped": "Kyverno's own", "kyverno.io/verify-images": fmt.Sprintf(`{%q:"pass",%q:"fail"}`, good.Tagged(), bad.Tagged())}
	if got := doc.Object(kube.Annotations(verdict.Object)); g.expect(verdict, violation).Action != policy.ActionObserve || verdict.Denied() || !doc.Equal(got, want) || firstImage(verdict.Object) != good.Tagged() {
		t.Errorf("denied is %t, with %v", verdict.Denied(), verdict.Object)
	}
}

func TestDigestSettings(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	good, bare, key := s.signed("web:1"), s.Push("web:2"), s.key.PublicKey()
	const unchecked = "validationConfigurations: {required: false}"
	for _, c := range []struct {
		text, sent, admitted string
		want                 policy.Decision
		message              string
	}{
		{classic("mutateDigest: false, " + by(classicKey(key))), good.Tagged(), "", violation, "missing digest for " + good.Tagged()},
		{classic("mutateDigest: false, " + by(classicKey(key))), good.Digested(), good.Digested(), allow, ""},
		{classic("mutateDigest: false, verifyDigest: false, " + by(classicKey(key))), good.Tagged(), good.Tagged(), allow, ""},
		{classic("required: false, " + by(classicKey(key))), bare.Tagged(), "", violation, "no signatures found"},
		{classic("required: false"), bare.Tagged(), bare.Pinned(), allow, ""},
		{classic("required: false"), bare.Repository + ":absent", "", failure, "failed to update digest"},
		{classic("required: true"), bare.Tagged(), "", violation, "unverified image"},
		{classic(by(classicKey(key))), bare.Repository + ":absent", "", violation, "MANIFEST_UNKNOWN"},
		{classic(by(classicKey(key)), "failurePolicy: Ignore"), "Not A Name", "", failure, "invalid image"},
		{classic(by(classicKey("{{ request.object.metadata.annotations.key }}")), "failurePolicy: Ignore"), bare.Tagged(), "", failure, "failed to substitute variables"},
		{modern(modernKey(key), isSigned, "validationConfigurations: {mutateDigest: false}"), good.Tagged(), "", violation, "image " + good.Tagged() + " does not have a digest"},
		{modern(modernKey(key), isSigned, "validationConfigurations: {mutateDigest: false, verifyDigest: false}"), good.Tagged(), good.Tagged(), allow, "success"},
		{modern(modernKey(key), isSigned, "failurePolicy: Ignore"), bare.Repository + ":absent", "", failure, "failed to resolve digest"},
		{modern(modernKey(key), "true", unchecked), bare.Tagged(), bare.Pinned(), allow, ""},
		{modern(modernKey(key), "true"), good.Tagged(), "", violation, "no policy performed a signature or attestation check on it"},
		{modern(modernKey(key), "verifyImageSignatures(image, [attestors.a]) >= 0"), bare.Tagged(), "", violation, "failed signature or attestation verification"},
		{modern(modernKey(key), "extractPayload(image, attestations.s) != null", inToto(sbom), unchecked), good.Tagged(), "", failure, "before verifying"},
		// The policy that only requires comes first by name.
		{strings.Replace(modern(modernKey(key), "true"), "name: images", "name: all", 1) + "---" + modern(modernKey(key), isSigned), good.Tagged(), good.Pinned(), allow, ""},
	} {
		g := newGate(t, online(), c.text)
		verdict := g.admit(pod(c.sent))
		if g.expect(verdict, c.want, c.message); verdict.Denied() != (c.admitted == "") || !verdict.Denied() && firstImage(verdict.Object) != c.admitted {
			t.Errorf("denied is %t with %s, for%s", verdict.Denied(), firstImage(verdict.Object), c.text)
		}
	}
}

func TestOutages(t *testing.T) {
	t.Parallel()
	answer := func(status int) signaturetest.Interceptor {
		return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(status) }
	}
	for name, outage := range map[string]signaturetest.Interceptor{
		"failing": answer(http.StatusServiceUnavailable), "rate-limiting": answer(http.StatusTooManyRequests),
		"slow":       func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() },
		"hanging up": func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) },
	} {
		for _, onFailure := range []string{"Fail", "Ignore"} {
			t.Run(name+" "+onFailure, func(t *testing.T) {
				t.Parallel()
				eachFamily(t, func(t *testing.T, s shop, text string) {
					good, g := s.signed("web:1"), newGate(t, online(), text)
					if name == "slow" {
						g.limit = 100 * time.Millisecond
					}
					for _, c := range []struct{ prefix, sent string }{{"web/", good.Tagged()}, {"web/blobs/", good.Pinned()}} {
						s.Intercept(c.prefix, outage)
						verdict := g.admit(pod(c.sent))
						if reason := g.expect(verdict, failure).Reason; verdict.Denied() != (onFailure == "Fail") || reason != policy.DependencyUnavailable && name != "slow" {
							t.Errorf("at %s, denied is %t for the reason %s", c.prefix, verdict.Denied(), reason)
						}
						s.Intercept(c.prefix, nil)
					}
					g.limit = time.Minute
					g.expect(g.admit(pod(good.Tagged())), allow)
				}, "failurePolicy: "+onFailure)
			})
		}
	}
}

func TestOutageExcusesNothingElse(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	unreachable, bad, swapped := s.signed("down:1"), s.Push("web:1"), s.signed("swapped:1")
	s.Intercept("down/", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(http.StatusTooManyRequests)
	})
	s.Intercept("swapped/blobs/", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		fmt.Fprint(w, "not what the digest says")
	})
	const ignore = "failurePolicy: Ignore"
	key := s.key.PublicKey()
	for _, text := range []string{
		families(key, ignore)["classic"], modern(modernKey(key), "images.containers.map(each, verifyImageSignatures(each, [attestors.a])).all(count, count > 0)", ignore),
	} {
		g := newGate(t, online(), text)
		g.expect(g.admit(pod(unreachable.Tagged(), bad.Tagged())), violation)
		g.expect(g.admit(pod(unreachable.Tagged(), s.signed("web:2").Tagged())), failure, "429")
		g.expect(g.admit(pod(swapped.Tagged())), violation)
	}
	g := newGate(t, online(), modern(modernKey(key), "verifyImageSignatures(image, [attestors.a]) == 0", "validationConfigurations: {required: false}"))
	g.expect(g.admit(pod(unreachable.Pinned())), failure, "429")
}

func TestWithoutRegistry(t *testing.T) {
	t.Parallel()
	eachFamily(t, func(t *testing.T, s shop, text string) {
		good, g := s.signed("web:1"), newGate(t, signature.Options{}, text)
		before := s.Requests("")
		g.expect(g.admit(pod(good.Tagged())), failure, "--registry")
		g.expect(g.admit(pod(good.Pinned())), failure, "--registry")
		if s.Requests("") != before {
			t.Error("the registry was contacted")
		}
	})
}

func TestImagesAreCheckedTogether(t *testing.T) {
	t.Parallel()
	eachFamily(t, func(t *testing.T, s shop, text string) {
		const count = 4
		var sent []string
		for i := range count {
			sent = append(sent, s.signed(fmt.Sprint("web:", i)).Pinned())
		}
		// No signature is served until all have been asked for.
		var waiting atomic.Int32
		all := make(chan struct{})
		s.Intercept("web/blobs/", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if waiting.Add(1) == count {
				close(all)
			}
			select {
			case <-all:
				next.ServeHTTP(w, r)
			case <-r.Context().Done():
			}
		})
		g := newGate(t, online(), text)
		g.expect(g.admit(pod(sent...)), allow)
	})
}

func TestCache(t *testing.T) {
	t.Parallel()
	eachFamily(t, func(t *testing.T, s shop, text string) {
		image, g := s.Push("web:1"), newGate(t, online(), text)
		g.expect(g.admit(pod(image.Tagged())), violation)
		s.sign(image)
		downloads := func(g *gate, requests int) int {
			before := s.Requests("web/blobs/")
			var all sync.WaitGroup
			for range requests {
				all.Go(func() { g.expect(g.admit(pod(image.Pinned(), image.Pinned())), allow) })
			}
			all.Wait()
			return s.Requests("web/blobs/") - before
		}
		if got := downloads(g, 20); got != 1 {
			t.Errorf("20 requests made %d downloads", got)
		}
		stranger := newGate(t, online(), strings.ReplaceAll(text, quoted(s.key.PublicKey()), quoted(signaturetest.NewKey(t).PublicKey())))
		stranger.world = g.world
		stranger.expect(stranger.admit(pod(image.Pinned())), violation)

		uncached := []*gate{newGate(t, signature.Options{Online: true, CacheTTL: time.Nanosecond}, text)}
		if fresh := strings.Replace(text, "failureAction:", "useCache: false, failureAction:", 1); fresh != text {
			uncached = append(uncached, newGate(t, online(), fresh))
		}
		for _, g := range uncached {
			if downloads(g, 1); downloads(g, 1) == 0 {
				t.Error("the signature was not read again")
			}
		}
	})
}

func TestOtherRules(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	good, bad := s.signed("web:1"), s.Push("web:2")
	text := families(s.key.PublicKey())["classic"]

	t.Run("pinning follows every other mutation", func(t *testing.T) {
		g := newGate(t, online(), text, `
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata: {name: mirror}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'replace', path: '/spec/containers/0/image', value: '`+good.Tagged()+`'}]"}}]`)
		g.expect(g.admit(pod(bad.Tagged())), allow)
	})
	t.Run("applyRules does not let a validation stand in", func(t *testing.T) {
		g := newGate(t, online(), strings.Replace(text, "  rules:\n", `  applyRules: One
  rules:
    - {name: first, match: {any: [{resources: {kinds: [Pod]}}]}, validate: {failureAction: Enforce, pattern: {kind: Pod}}}
`, 1))
		g.expect(g.admit(pod(bad.Tagged())), violation)
	})
	t.Run("controllers", func(t *testing.T) {
		for _, text := range families(s.key.PublicKey()) {
			g := newGate(t, online(), text)
			job := func(image signaturetest.Image) doc.Object {
				return doc.Set(doc.Object{"apiVersion": "batch/v1", "kind": "CronJob", "metadata": pod()["metadata"]}, doc.Path{"spec", "jobTemplate", "spec", "template", "spec"}, pod(image.Tagged())["spec"])
			}
			g.expect(g.admit(job(good)), allow)
			g.expect(g.admit(job(bad)), violation)
		}
	})
	t.Run("finalizers", func(t *testing.T) {
		g := newGate(t, online(), text)
		update := func(image string) *policy.Request {
			request := policy.NewRequest(g.world, policy.Update, pod(image))
			request.OldObject = doc.Set(pod(bad.Digested()), doc.Path{"metadata", "deletionTimestamp"}, "2025-01-01T00:00:00Z")
			return request
		}
		g.expect(g.run(update(bad.Digested()), policy.Validate), policy.NoMatch)
		g.expect(g.run(update(bad.Pinned()), policy.Validate), violation)
	})
	t.Run("exceptions", func(t *testing.T) {
		g := newGate(t, online(), text, families(s.key.PublicKey())["CEL"], `
{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e}, spec: {exceptions: [{policyName: images, ruleNames: [signed]}], match: {any: [{resources: {kinds: [Pod]}}]}}}`, `
{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {name: e}, spec: {policyRefs: [{kind: ImageValidatingPolicy, name: images}]}}`)
		if verdict := g.admit(pod(bad.Tagged())); g.expect(verdict, policy.Skip).Reason != policy.Excepted || verdict.Denied() || firstImage(verdict.Object) != bad.Tagged() {
			t.Errorf("got %v", verdict)
		}
	})
	t.Run("custom kinds", func(t *testing.T) {
		task := func(image string) doc.Object {
			return doc.Object{"apiVersion": "tekton.dev/v1", "kind": "Task", "metadata": pod()["metadata"], "spec": doc.Object{"steps": []any{doc.Object{"name": "build", "image": image}}}}
		}
		extracting := func(extractor string) string {
			return strings.Replace(text, "[Pod]}}]}", "[Task]}}]}\n      imageExtractors: {Task: ["+extractor+"]}", 1)
		}
		g := newGate(t, online(), extracting(`{name: steps, path: "/spec/steps/*", value: image, key: name}`))
		verdict := g.admit(task(good.Tagged()))
		if g.expect(verdict, allow); doc.Get[string](verdict.Object, "spec", "steps", "0", "image") != good.Pinned() {
			t.Errorf("got %v", verdict.Object)
		}
		g.expect(g.admit(task(bad.Tagged())), violation)
		for _, text := range []string{
			strings.Replace(extracting(`{path: "/spec/steps/*/image", jmesPath: "trim_prefix(@, 'oci://')"}`), "failureAction:", "mutateDigest: false, failureAction:", 1),
			strings.NewReplacer(`[""]`, "[tekton.dev]", "[pods]", "[tasks]", "images.containers", "images.steps").
				Replace(modern(modernKey(s.key.PublicKey()), isSigned, `images: [{name: steps, expression: "object.spec.steps.map(s, s.image.substring(6))"}]`)),
		} {
			g := newGate(t, online(), text)
			g.expect(g.admit(task("oci://"+good.Pinned())), allow)
			g.expect(g.admit(task("oci://"+bad.Pinned())), violation)
		}
	})
}

func TestOtherRequestsPayNothing(t *testing.T) {
	const other = `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: other},
  spec: {rules: [{name: named, match: {any: [{resources: {kinds: [ConfigMap]}}]}, validate: {pattern: {metadata: {name: "?*"}}}}]}}`
	allocations := func(documents ...string) float64 {
		g, object := newGate(t, online(), documents...), corpustest.Object(t, settings)
		return testing.AllocsPerRun(100, func() { g.snapshot.Run(t.Context(), policy.NewRequest(g.world, policy.Create, object)) })
	}
	texts := families(signaturetest.NewKey(t).PublicKey())
	without, with := allocations(other), allocations(other, texts["classic"], texts["CEL"])
	if t.Logf("%v allocations", without); with != without {
		t.Errorf("%v with image policies", with)
	}
}
