package cel

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/cel/celtest"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

// objectsBelow returns the documents in the YAML files below a path that contain a word.
func objectsBelow(tb testing.TB, root, word string) (objects []doc.Object) {
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yaml" {
			return err
		}
		text, err := os.ReadFile(path)
		if err != nil || !strings.Contains(string(text), word) {
			return err
		}
		// Some files are broken on purpose.
		documents, _ := manifest.Parse(path, text)
		for _, document := range documents {
			objects = append(objects, document.Source.Object)
		}
		return nil
	})
	if err != nil {
		tb.Fatal(err)
	}
	return objects
}

// specsIn returns the parts of a document that hold validations.
func specsIn(value any) (specs []doc.Object) {
	switch value := value.(type) {
	case doc.Object:
		if value["validations"] != nil {
			return []doc.Object{value}
		}
		for _, field := range value {
			specs = append(specs, specsIn(field)...)
		}
	case []any:
		for _, element := range value {
			specs = append(specs, specsIn(element)...)
		}
	}
	return specs
}

// compileSpec returns the programs that compile in environment, with Gatekeeper's variables in scope.
func compileSpec(environment *Environment, spec doc.Object) (programs []*Program, fields *doc.Selection) {
	compiler := NewCompiler(environment, nil)
	_ = compiler.Variable("anyObject", `request.operation == "DELETE" && object == null ? oldObject : object`)
	_ = compiler.Variable("params", "!has(params.spec) ? null : !has(params.spec.parameters) ? null : params.spec.parameters")
	for _, variable := range doc.Get[[]any](spec, "variables") {
		_ = compiler.Variable(doc.Get[string](variable, "name"), doc.Get[string](variable, "expression"))
	}
	for _, validation := range doc.Get[[]any](spec, "validations") {
		for _, field := range []string{"expression", "messageExpression"} {
			if program, err := compiler.Compile(doc.Get[string](validation, field)); err == nil {
				programs = append(programs, program)
			}
		}
	}
	return programs, compiler.Fields()
}

func TestLibraryPoliciesAgreeWithReference(t *testing.T) {
	var pods []any
	for _, object := range objectsBelow(t, corpustest.Path(t, "corpus", "gatekeeper-library"), "securityContext") {
		if object["kind"] == "Pod" {
			pods = append(pods, object)
		}
	}
	constraints := map[string][]any{}
	for _, object := range objectsBelow(t, corpustest.Path(t, "corpus", "gatekeeper-library"), "constraints.gatekeeper.sh") {
		kind := strings.ToLower(doc.Get[string](object, "kind"))
		constraints[kind] = append(constraints[kind], object)
	}
	kubernetes := Kubernetes(Declarations{Params: true})
	for library, environment := range map[string]*Environment{"gatekeeper-library": kubernetes, "vap-library": kubernetes, "kyverno-library": kyvernoLike(true)} {
		t.Run(library, func(t *testing.T) {
			var counts tally
			generator := celtest.New(1)
			for _, source := range objectsBelow(t, corpustest.Path(t, "corpus", library), "validations:") {
				choices := append([]any{nil}, constraints[doc.Get[string](source, "metadata", "name")]...)
				for _, spec := range specsIn(source) {
					programs, fields := compileSpec(environment, spec)
					for round := range int(*rounds / 100) {
						input := Input{
							Request: &policy.Request{Operation: policy.Create}, Params: choices[(round+1)%len(choices)],
							Object: generator.Perturb(pods[generator.IntN(len(pods))], 15),
						}
						for _, program := range programs {
							counts.compare(t, program, fields, input)
						}
					}
				}
			}
			if t.Logf("%+v", counts); counts.values < 100 || counts.others > counts.values/50 {
				t.Errorf("too little took the fast path: %+v", counts)
			}
		})
	}
}
