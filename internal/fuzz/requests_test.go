package fuzz

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"sanmon.dev/sanmon/internal/admission"
	"sanmon.dev/sanmon/internal/defaults"
	"sanmon.dev/sanmon/internal/dialect/kyverno/measure"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyverno/ttl"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lang/regen"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
	"sanmon.dev/sanmon/internal/schedule"
)

// Decoding some fields must give those of the whole.
func FuzzAdmissionReviews(f *testing.F) {
	const header = `"uid": "u", "kind": {"group": "", "version": "v1", "kind": "Pod"}, "resource": {"version": "v1", "resource": "pods"}, "namespace": "a", "operation": "UPDATE"`
	const rest = `"userInfo": {"username": "u", "groups": ["g"], "extra": {"a": ["b"]}}, "dryRun": true, "options": {}, "oldObject": null, "object": {"kind": "Pod", "spec": {"a": [{"b": 1, "c": 2}]}}`
	for _, request := range []string{header + ", " + rest, rest + ", " + header, rest} {
		f.Add(`{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {` + request + `}}`)
	}
	fields, world := doc.Select(doc.Path{"spec", "a", "b"}), inventory.New().World()
	f.Fuzz(func(t *testing.T, text string) {
		whole, err := new(admission.Decoder).Decode(text, nil)
		if err != nil {
			return
		}
		part, err := new(admission.Decoder).Decode(text, func(*policy.Request) *doc.Selection { return fields })
		if err != nil || !json.Valid([]byte(text)) {
			t.Fatalf("the whole was decoded, and the part gave %v", err)
		}
		if want, got := fields.Apply(whole.Request.Object), fields.Apply(part.Request.Object); !doc.Equal(want, got) {
			t.Fatalf("got %v, want %v", got, want)
		}
		if admission.Complete(whole.Request, world) == nil && whole.Request.Kind.Kind == "" {
			t.Fatal("a request that no rule can match was accepted")
		}
	})
}

// Whatever is read must read the same from JSON, and have lines that exist.
func FuzzManifests(f *testing.F) {
	for _, seed := range []string{
		"%YAML 1.1\n---\n# Source: a\napiVersion: v1\nkind: Pod\nspec: &a\n  containers:\n  - {name: on, image: '{{ a }}'}\nb: {<<: *a}\n...\n--- |\n a\r\n",
		`{"apiVersion": "v1", "kind": "PodList", "items": [{"spec": ` + podSpec + `}]} [{"kind": "A", "apiVersion": "a/v1", "kind": 1.5}]`, "\xff\xfea\x00:\x00",
		"apiVersion: v1\nkind: Service\nspec:\n  ports:\n  - port: 80\n---\n{apiVersion: batch/v1, kind: CronJob, spec: {jobTemplate: {spec: {template: {}}}}}",
	} {
		f.Add([]byte(seed))
	}
	types := kube.NewTypes()
	f.Fuzz(func(t *testing.T, data []byte) {
		documents, _ := manifest.Parse("a.yaml", data)
		var batch manifest.Batch
		_ = new(manifest.Reader).Add(&batch, documents, true)
		for _, source := range batch.Sources {
			encoded := must(json.Marshal(source.Object))
			again, err := manifest.Parse("a.json", encoded)
			if !strings.Contains(string(encoded), "{{") && (err != nil || !doc.Equal(again[0].Value, source.Object) && !strings.Contains(string(encoded), `\ufffd`)) {
				t.Fatalf("%s: %v", encoded, err)
			}
			if line := source.At(doc.Path{"spec", "containers", "0"}).Line; line < 1 || line > len(data) {
				t.Fatalf("line %d", line)
			}
			_, _, _ = defaults.Normalize(source.Object, types)
		}
	})
}

func FuzzGlobs(f *testing.F) {
	f.Add("*a?é*", "baxé/")
	f.Fuzz(func(t *testing.T, pattern, text string) {
		reference, err := regexp.Compile("(?s)^" + strings.NewReplacer(`\\`, `\\`, `\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(pattern)) + "$")
		direct, compiled := glob.Match(pattern, text), glob.Compile(pattern).Match(text)
		if err == nil && utf8.ValidString(text) && (direct != compiled || direct != reference.MatchString(text)) {
			t.Fatalf("direct %v, compiled %v", direct, compiled)
		}
	})
}

func FuzzSchedules(f *testing.F) {
	for _, seed := range []string{"*/5 1-3 * JAN mon", "@every 1h", "TZ=Europe/Paris @daily", "0 0 0 L * 7 2030", "0 0 15W * 1#2"} {
		f.Add(seed)
	}
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, text string) {
		if parsed, err := schedule.Extended(text); err == nil {
			if next := parsed.Next(now); !next.IsZero() && !next.After(now) {
				t.Fatalf("the next time is %v", next)
			}
		}
	})
}

// FuzzWords is for the parsers of one word, which must not panic or hang.
func FuzzWords(f *testing.F) {
	for _, seed := range []string{"1w2d3h", "2026-01-02T030405Z", "1.5e3", "2Gi", "apps/v1/Deployment/scale", "Pod.status", "example.com:5000/a/b:c", `[a-z]{3}(x|y)+\d`, " ::a\x1b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, word string) {
		measure.Duration(word)
		measure.Quantity(word)
		spec.ParseKind(word)
		_, _ = ttl.Expiry(doc.Object{"metadata": doc.Object{"creationTimestamp": "2026-01-01T00:00:00Z", "labels": doc.Object{"cleanup.kyverno.io/ttl": word}}})
		_, _ = regen.Text(word)
		if reference, err := image.Parse(word); err == nil {
			if again, err := image.Parse(reference.String()); err != nil || again.String() != reference.String() {
				t.Fatalf("%s reads again as %s, %v", reference, again, err)
			}
		}
		if line := report.OneLine(word); strings.ContainsFunc(line, unicode.IsControl) || strings.Contains(line, "##[") {
			t.Fatalf("%q can drive a terminal or a runner", line)
		}
	})
}
