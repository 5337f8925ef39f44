package doc_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
	kjson "sigs.k8s.io/json"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
)

func keys() *rapid.Generator[string] {
	return rapid.SampledFrom([]string{"a", "b", "c", "a/b", "~", "é\"\n"})
}

func values(depth int) *rapid.Generator[any] {
	choices := []*rapid.Generator[any]{
		rapid.Just[any](nil), rapid.Bool().AsAny(), rapid.Int64().AsAny(), rapid.String().AsAny(), rapid.Just[any](0.25),
	}
	if depth > 0 {
		choices = append(choices, objects(depth-1).AsAny(), rapid.SliceOfN(values(depth-1), 0, 4).AsAny())
	}
	return rapid.OneOf(choices...)
}

func objects(depth int) *rapid.Generator[doc.Object] {
	return rapid.MapOfN(keys(), values(depth), 0, 4)
}

func encode(t rapid.TB, value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestDiffAppliesToTheSecondObject(t *testing.T) {
	corpustest.Check(t, 500, func(t *rapid.T) {
		before, after := objects(3).Draw(t, "before"), objects(3).Draw(t, "after")
		patch, err := jsonpatch.DecodePatch(encode(t, doc.Diff(before, after)))
		if err != nil {
			t.Fatal(err)
		}
		patched, err := patch.Apply(encode(t, before))
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := doc.Decode(string(patched)); !doc.Equal(got, after) {
			t.Fatalf("patched to %s, want %v", patched, after)
		}
		if same := reflect.DeepEqual(before, after); same != (doc.Hash(before) == doc.Hash(after)) {
			t.Fatalf("equal = %v, but the digests say otherwise", same)
		}
	})
}

func TestDecodingASelectionEqualsApplyingIt(t *testing.T) {
	corpustest.Check(t, 500, func(t *rapid.T) {
		object := objects(3).Draw(t, "object")
		var paths []doc.Path
		for _, path := range rapid.SliceOfN(rapid.SliceOfN(keys(), 1, 3), 0, 4).Draw(t, "paths") {
			paths = append(paths, path)
		}
		selection, decoder := doc.Select(paths...), doc.NewDecoder(string(encode(t, object)))
		got := decoder.Value(selection)
		if want := selection.Apply(object); decoder.Close() != nil || !doc.Equal(got, want) {
			t.Fatalf("decoded %v (%v), want %v", got, decoder.Close(), want)
		}
		for _, path := range paths {
			whole, inWhole := doc.Lookup(object, path...)
			part, inPart := doc.Lookup(got, path...)
			if inWhole != inPart || !doc.Equal(whole, part) {
				t.Fatalf("%s is %v in the selection and %v in the object", path, part, whole)
			}
		}
	})
}

func TestEditsLeaveTheOriginalAlone(t *testing.T) {
	const text = `{"a": {"list": [1, {"b": 2}, 3]}, "c": null}`
	original := corpustest.Object(t, text)
	for want, got := range map[string]doc.Object{
		`{"a": {"list": [1, {"b": 9}, 3]}, "c": null}`:     doc.Set(original, doc.Path{"a", "list", "1", "b"}, int64(9)),
		`{"a": {"list": [1, {"b": 2}, 3]}, "c": {"d": 9}}`: doc.Set(original, doc.Path{"c", "d"}, int64(9)),
		`{"a": {"list": [1, 3]}, "c": null}`:               doc.Delete(original, doc.Path{"a", "list", "1"}),
		`{"a": {}, "c": null}`:                             doc.Delete(original, doc.Path{"a", "list"}),
		`{"c": null}`:                                      doc.Delete(original, doc.Path{"a"}),
		text:                                               doc.Delete(original, doc.Path{"a", "absent"}),
	} {
		if diff := cmp.Diff(corpustest.Object(t, want), got); diff != "" {
			t.Error(diff)
		}
	}
	if diff := cmp.Diff(corpustest.Object(t, text), original); diff != "" {
		t.Errorf("the original changed: %s", diff)
	}
}

// FuzzDecode holds the decoder to kube-apiserver's: the same texts, the same values.
func FuzzDecode(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,-0,1.0,1e3,9223372036854775808,"x\u00e9\ud800\n",true,null],"a":{}}`, "\"\xff long enough for a word\"",
		`{"a":1,}`, `[1,]`, `01`, `1e999`, `"\x"`, `"\u12"`, "\"a\tb\"", `{"a" 1}`, `nul`, `-`, `1 2`, ``, "[\x00]", `"open`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Count(text, "[")+strings.Count(text, "{") > doc.MaxDepth {
			t.Skip()
		}
		var want any
		wantErr := kjson.UnmarshalCaseSensitivePreserveInts([]byte(text), &want)
		got, err := doc.Decode(text)
		if (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v, %v; want %#v, %v", got, err, want, wantErr)
		}
		skipper := doc.NewDecoder(text)
		skipper.Skip()
		if valid := json.Valid([]byte(text)); (skipper.Close() == nil) != valid {
			t.Fatalf("skipping gave %v, but valid = %v", skipper.Close(), valid)
		}
	})
}

func TestDecodeRefusesDeepNesting(t *testing.T) {
	if _, err := doc.Decode(strings.Repeat("[", 1<<20)); err == nil || !strings.Contains(err.Error(), "nested deeper") {
		t.Errorf("got %v", err)
	}
}

func BenchmarkDecode(b *testing.B) {
	text := encode(b, corpustest.Read(b, corpustest.Path(b, "bench", "reviews.jsonl"))[0].Object)
	b.Run("encoding-json", func(b *testing.B) {
		for b.Loop() {
			var value any
			_ = json.Unmarshal(text, &value)
		}
	})
	for name, selection := range map[string]*doc.Selection{"whole": nil, "spec": doc.Select(doc.Path{"request", "object", "spec"})} {
		b.Run(name, func(b *testing.B) {
			var decoder doc.Decoder
			for b.Loop() {
				decoder.Reset(string(text))
				decoder.Value(selection)
			}
		})
	}
}
