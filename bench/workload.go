package main

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/manifest"
)

//go:embed sets
var ownSets embed.FS

// workload is requests with known verdicts, and sets of policies that each give those verdicts.
type workload struct {
	reviews    []review
	namespaces []doc.Object
	sets       []policySet
}

type policySet struct {
	name    string
	objects []doc.Object
}

// group is the API group of the set's first document, which tells its language.
func (s policySet) group() string { return kube.KindOf(s.objects[0]).Group }

func (s policySet) isGatekeeper() bool { return strings.HasSuffix(s.group(), ".gatekeeper.sh") }

func openWorkload(folder string) (*workload, error) {
	if folder == "" {
		return generatedWorkload()
	}
	files := os.DirFS(folder)
	bodies, bodiesErr := fs.ReadFile(files, "reviews.jsonl")
	verdicts, verdictsErr := fs.ReadFile(files, "reviews.expect")
	namespaces, namespacesErr := readObjects(files, "namespaces.yaml")
	sets, setsErr := readSets(files)
	if err := errors.Join(bodiesErr, verdictsErr, namespacesErr, setsErr); err != nil {
		return nil, fmt.Errorf("workload %s: %w", folder, err)
	}
	w := &workload{namespaces: namespaces, sets: sets}
	expected := slices.Collect(bytes.Lines(verdicts))
	for body := range bytes.Lines(bodies) {
		if len(w.reviews) == len(expected) {
			return nil, errors.New("reviews.expect has fewer lines than reviews.jsonl")
		}
		w.reviews = append(w.reviews, review{body: body, allowed: bytes.HasPrefix(expected[len(w.reviews)], []byte("allow"))})
	}
	if !slices.ContainsFunc(w.reviews, func(r review) bool { return r.allowed }) || len(sets) == 0 {
		return nil, fmt.Errorf("workload %s needs a review that is allowed and a file in sets/", folder)
	}
	return w, nil
}

func readSets(files fs.FS) ([]policySet, error) {
	names, err := fs.Glob(files, "sets/*.yaml")
	var sets []policySet
	for _, name := range names {
		objects, err := readObjects(files, name)
		if err != nil {
			return nil, err
		}
		sets = append(sets, policySet{name: strings.TrimSuffix(path.Base(name), ".yaml"), objects: objects})
	}
	return sets, err
}

func readObjects(files fs.FS, name string) ([]doc.Object, error) {
	text, err := fs.ReadFile(files, name)
	if err != nil {
		return nil, err
	}
	batch, err := (&manifest.Reader{Stdin: bytes.NewReader(text), Lenient: true}).Read("-")
	if err == nil && len(batch.Sources) == 0 {
		err = fmt.Errorf("%s is empty", name)
	}
	return batch.Objects(), err
}

// document decodes the review, which the server under test has already accepted as JSON.
func (r review) document() doc.Object {
	value, _ := doc.Decode(string(r.body))
	return doc.Get[doc.Object](value)
}

// manifest returns the review's Pod as a client would send it, under a new name.
func (r review) manifest(name string) doc.Object {
	pod := doc.Get[doc.Object](r.document(), "request", "object")
	metadata := doc.Select(doc.Path{"namespace"}, doc.Path{"labels"}, doc.Path{"annotations"}).Apply(pod["metadata"])
	return doc.Set(doc.Object{"apiVersion": pod["apiVersion"], "kind": pod["kind"], "metadata": metadata, "spec": pod["spec"]}, doc.Path{"metadata", "name"}, name)
}

func (w *workload) firstAllowed() review {
	return w.reviews[slices.IndexFunc(w.reviews, func(r review) bool { return r.allowed })]
}
