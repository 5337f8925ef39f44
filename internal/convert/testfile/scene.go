package testfile

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/convert"
	"sanmon.dev/sanmon/internal/convert/classic/mocks"
	"sanmon.dev/sanmon/internal/convert/target"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/kyvernofile"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/suite"
)

const testAPIVersion = "cli.kyverno.io/v1alpha1"

func isClassic(result *convert.Result) bool {
	return kube.KindOf(result.Source.Object).Group == "kyverno.io"
}

func readScene(test *policy.Source, native bool) (*mocks.Scene, error) {
	file := func(key string) string {
		if doc.Get[string](test.Object, key) == "" {
			return ""
		}
		return resolve(test, test.Object[key])
	}
	inputs, err := kyvernofile.Read(kyvernofile.Files{Values: file("variables"), UserInfo: file("userinfo"), Context: file("context")})
	if inline := test.Object["values"]; inline != nil {
		inputs.Values = kyvernofile.Values{}
		err = errors.Join(err, doc.Into(inline, &inputs.Values))
	}
	return &mocks.Scene{Values: inputs.Values, User: inputs.User, Objects: kyvernofile.Plain(inputs.Context.Spec.Resources), Native: native}, err
}

// unmocked carries over the mocks of the source's expectation old, and returns entry with their
// operation. It fails, and notes why, if the cases rest on a mock that cannot be carried over.
func (d *draft) unmocked(entry, old doc.Object, scene *mocks.Scene, results []*convert.Result, cases []suite.Case) (doc.Object, bool) {
	i := slices.IndexFunc(results, func(result *convert.Result) bool {
		return isClassic(result) && kube.Name(result.Source.Object) == path.Base(doc.Get[string](old, "policy"))
	})
	if i < 0 {
		return entry, true
	}
	for _, c := range cases {
		operation, lost := scene.Carry(results[i].Source.Object, doc.Get[string](old, "rule"), c.Object)
		if len(lost) > 0 {
			d.leftOut = append(d.leftOut, fmt.Sprintf("%s: it mocks %s, which the output's test cannot; supply objects in its place", c.Name, strings.Join(lost, " and ")))
			return nil, false
		}
		if operation != "" && entry["operation"] == nil {
			entry = doc.Set(entry, doc.Path{"operation"}, string(operation))
		}
	}
	return entry, true
}

// supply gives a test of classic policies what their output needs in place of their mocks.
func (d *draft) supply(test doc.Object, scene *mocks.Scene, results []*convert.Result, before []suite.Case) {
	reads := func(text string) bool {
		return slices.ContainsFunc(results, func(result *convert.Result) bool { return bytes.Contains(result.YAML, []byte(text)) })
	}
	var objects []doc.Object
	for _, c := range before {
		if c.Object != nil {
			objects = append(objects, c.Object)
		}
	}
	if known := len(scene.Values.Namespaces); reads("namespaceObject") && !scene.Native {
		if scene.AddNamespaces(objects); len(scene.Values.Namespaces) > known {
			values := d.original("variables", doc.Get[doc.Object](test, "values"))
			delete(test, "values")
			d.put(test, "variables", "Values", doc.Set(values, doc.Path{"namespaces"}, doc.List(kyvernofile.Plain(scene.Values.Namespaces))))
		}
	}
	if reads("'rolebindings'") {
		scene.AddBindings()
	}
	if user := d.original("userinfo", nil); scene.User.User.Username != doc.Get[string](user, "userInfo", "username") {
		d.put(test, "userinfo", "UserInfo", doc.Set(user, doc.Path{"userInfo", "username"}, scene.User.User.Username))
	}
	if len(scene.Objects) > 0 {
		d.put(test, "context", "Context", doc.Set(d.original("context", nil), doc.Path{"spec", "resources"}, doc.List(scene.Objects)))
	}
	// Definitions come only as part of a cluster, which would take the place of the context.
	if definitions := mocks.Definitions(objects); len(definitions) > 0 && test["clusterResources"] == nil && test["context"] == nil {
		var files []any
		for _, definition := range definitions {
			files = append(files, d.add(kube.Name(definition), definition))
		}
		scene.AddNamespaces(objects)
		spec := doc.Object{"crds": files, "resources": doc.List(scene.Values.NamespaceObjects())}
		test["clusterResources"] = []any{d.add("cluster", doc.Object{"apiVersion": testAPIVersion, "kind": "ClusterResource", "spec": spec})}
	}
}

// original returns inline, or else the document in the file that the source names under key.
func (d *draft) original(key string, inline doc.Object) doc.Object {
	if inline != nil || doc.Get[string](d.source.Object, key) == "" {
		return inline
	}
	var object kyvernofile.Object
	d.err = errors.Join(d.err, kyvernofile.ReadInto(resolve(d.source, d.source.Object[key]), &object))
	return object
}

// put makes the test name a new document of a kind, in place of any copy.
func (d *draft) put(test doc.Object, key, kind string, object doc.Object) {
	if copied := doc.Get[string](test, key); copied != "" {
		delete(d.contents, filepath.Join(filepath.Dir(d.path), copied))
	}
	test[key] = d.add(key, doc.Set(doc.Set(object, doc.Path{"apiVersion"}, testAPIVersion), doc.Path{"kind"}, kind))
}

// add puts a document beside the test, and returns the name of its file.
func (d *draft) add(name string, object doc.Object) string {
	inFolder, _ := filepath.Rel(d.folder.Path, filepath.Dir(d.path))
	file := d.folder.Claim(filepath.Join(inFolder, name), ".yaml")
	text, err := target.YAML([]doc.Object{object})
	d.contents[file], d.err = fmt.Appendf(nil, "%s, for what the source's test mocks or takes for granted.\n%s", convert.Header, text), errors.Join(d.err, err)
	return filepath.Base(file)
}
