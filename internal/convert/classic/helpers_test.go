package classic_test

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"testing"

	"sanmon.dev/sanmon/internal/convert/classic"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/convert/target"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
)

// loader is shared, since its CEL environments cost more than any one policy.
var loader = sync.OnceValue(func() *load.Loader { return load.Standard(load.Options{}) })

// conversion is a source and its output, both ready to run.
type conversion struct {
	old, new *engine.Snapshot
	text     string
	notes    []form.Note
}

// translate converts without the closing search. It returns nil for a policy that does not load, or is refused.
func translate(t *testing.T, to form.Target, source *policy.Source, related ...*policy.Source) *conversion {
	t.Helper()
	old, err := loader().Load(append([]*policy.Source{source}, related...))
	if err != nil {
		t.Logf("the source does not load: %v", err)
		return nil
	}
	in := &form.Input{Main: source, Related: related, Types: kube.NewTypes(), Target: to}
	text, err := target.YAML(target.Write(in, classic.Read(in)))
	if err != nil {
		t.Fatal(err)
	}
	if i := slices.IndexFunc(in.Notes, func(note form.Note) bool { return note.Kind == form.Refusal && note.Name != "invalid-output" }); i >= 0 {
		t.Logf("refused: %s", in.Notes[i].Text)
		return nil
	}
	c := &conversion{old: engine.New(old.Rules), text: string(text), notes: in.Notes}
	output, err := loader().Load(corpustest.Parse(t, c.text))
	if err != nil {
		t.Fatalf("%s\n%s\nthe output does not load: %v", encode(source.Object["spec"]), c.checks(), err)
	}
	c.new = engine.New(output.Rules)
	return c
}

func (c *conversion) decide(t *testing.T, request *policy.Request) form.Witness {
	t.Helper()
	side := func(rules *engine.Snapshot) form.Side {
		gravest := form.Side{Decision: policy.Skip}
		for _, result := range rules.Run(t.Context(), request).Results {
			if !gravest.Objected() {
				gravest = form.Side{Decision: result.Decision, Message: result.Message}
			}
		}
		return gravest
	}
	w := form.Witness{Request: request, Old: side(c.old), New: side(c.new)}
	w.Stricter = w.New.Objected() && !w.Old.Objected()
	return w
}

// checks returns the part of the output that holds its expressions.
func (c *conversion) checks() string {
	for _, key := range []string{"  matchConditions:", "  variables:", "  validations:"} {
		if start := strings.Index(c.text, key); start >= 0 {
			checks, _, _ := strings.Cut(c.text[start:], "\n---")
			return checks
		}
	}
	return c.text
}

func encode(values ...any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	for _, value := range values {
		if value != nil {
			_ = encoder.Encode(value) // Documents always encode.
		}
	}
	return strings.TrimSpace(text.String())
}
