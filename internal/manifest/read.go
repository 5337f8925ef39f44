package manifest

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// StdinName stands for standard input in locations.
const StdinName = "<stdin>"

// Reader reads Kubernetes objects from paths.
type Reader struct {
	// Stdin is what the path "-" reads. It is read once.
	Stdin io.Reader
	// Lenient reads as the original tools do: a duplicate key is only a warning, and an object that comes twice counts twice.
	Lenient bool
	// Build, if set, makes objects of some of the files at a path, and returns the others. It is how
	// kustomize, which is slow to link, stays out of the programs and tests that do not need it.
	Build func(files []string) (built []*policy.Source, rest []string, err error)
}

// Batch is what a [Reader] found.
type Batch struct {
	Sources []*policy.Source
	// LeftOut are the documents in folders that are not Kubernetes objects.
	LeftOut []policy.Location
	// Hidden are the folders and files that were not read.
	Hidden   []string
	Warnings []policy.Diagnostic
}

// Objects returns the objects without their locations.
func (b Batch) Objects() []doc.Object {
	objects := make([]doc.Object, len(b.Sources))
	for i, source := range b.Sources {
		objects[i] = source.Object
	}
	return objects
}

// Read returns the objects in files, in folders at any depth, and in "-", with
// Lists unwrapped. Its error holds every fault, one a line.
func (r *Reader) Read(paths ...string) (Batch, error) {
	var batch Batch
	var errs []error
	for _, path := range paths {
		if path == "-" {
			errs = append(errs, r.readStdin(&batch))
			continue
		}
		listing, err := List(path)
		batch.Hidden = append(batch.Hidden, listing.Hidden...)
		errs = append(errs, err, r.readListing(&batch, listing))
	}
	if !r.Lenient {
		batch.Sources = withoutRepeats(batch.Sources)
	}
	return batch, errors.Join(errs...)
}

// readListing reads what is built from a listing, and the files that are left.
func (r *Reader) readListing(batch *Batch, listing Listing) error {
	var errs []error
	if r.Build != nil {
		var built []*policy.Source
		var err error
		built, listing.Files, err = r.Build(listing.Files)
		errs = append(errs, err)
		for _, source := range built {
			errs = append(errs, batch.add(source))
		}
	}
	for _, file := range listing.Files {
		documents, err := ParseFile(file)
		errs = append(errs, err, r.Add(batch, documents, listing.Folder))
	}
	return errors.Join(errs...)
}

// withoutRepeats drops an object that its file has already given, as when two paths overlap.
// A copy in another file stays, since it has to be corrected there too.
func withoutRepeats(sources []*policy.Source) []*policy.Source {
	type identity struct{ file, kind, namespace, name string }
	seen := make(map[identity][]doc.Object, len(sources))
	return slices.DeleteFunc(sources, func(source *policy.Source) bool {
		object := source.Object
		id := identity{filepath.Clean(source.Location.File), doc.Get[string](object, "kind"), kube.Namespace(object), kube.Name(object)}
		if slices.ContainsFunc(seen[id], func(earlier doc.Object) bool { return doc.Equal(earlier, object) }) {
			return true
		}
		// A file with very many forms of one object must not take quadratic time.
		if id.name != "" && len(seen[id]) < 8 {
			seen[id] = append(seen[id], object)
		}
		return false
	})
}

func (r *Reader) readStdin(batch *Batch) error {
	if r.Stdin == nil {
		return errors.New(`"-": standard input can be read only once, and not by every command`)
	}
	data, err := ReadAll(StdinName, r.Stdin)
	r.Stdin = nil
	if err != nil {
		return err
	}
	documents, err := Parse(StdinName, data)
	return errors.Join(err, r.Add(batch, documents, false))
}

// Add puts the objects among documents into batch. Another kind of document is
// left out if its file was found in a folder, and an error if the user named it.
func (r *Reader) Add(batch *Batch, documents []Document, inFolder bool) error {
	var errs []error
	for _, document := range documents {
		// A bare list of objects is what jq makes of a List.
		if items, _ := document.Value.([]any); slices.ContainsFunc(items, resemblesObject) {
			source := document.Source
			document.Source = &policy.Source{
				Object: doc.Object{"apiVersion": "v1", "kind": "List", "items": items}, Location: source.Location,
				Lines: func(path doc.Path) int { return source.At(path[1:]).Line },
			}
		}
		if inFolder && !resemblesObject(document.Source.Object) {
			batch.LeftOut = append(batch.LeftOut, document.Source.Location)
			continue
		}
		if repeated := document.Repeated; repeated != nil && r.Lenient {
			batch.Warnings = append(batch.Warnings, policy.Diagnostic{Location: repeated.Location, Message: repeated.Message, Warning: true})
		} else if repeated != nil {
			errs = append(errs, *repeated)
		}
		errs = append(errs, batch.add(document.Source))
	}
	return errors.Join(errs...)
}

// resemblesObject also holds for an object with one misspelt key, which must
// be reported: left out, it would pass unchecked.
func resemblesObject(value any) bool {
	object, _ := value.(doc.Object)
	marks := 0
	for _, key := range []string{"apiVersion", "kind", "metadata"} {
		if _, ok := object[key]; ok {
			marks++
		}
	}
	return marks >= 2
}

func (b *Batch) add(source *policy.Source) error {
	for _, key := range []string{"apiVersion", "kind"} {
		switch text := doc.Get[string](source.Object, key); {
		case text == "":
			return policy.Diagnostic{Location: source.Location, Message: "not a Kubernetes object: it has no " + key}
		case strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }):
			// It may look right, and no rule would match it.
			return policy.Diagnostic{Location: source.At(doc.Path{key}), Message: fmt.Sprintf("%s: %+q has a space or a character outside ASCII", key, text)}
		}
	}
	kind := kube.KindOf(source.Object)
	rawItems, hasItems := source.Object["items"]
	items, isList := rawItems.([]any)
	wrapper := kind.Kind == "List" || strings.HasSuffix(kind.Kind, "List") && hasItems
	if !wrapper {
		// kubectl applies the items of a document of any kind, and other clients the document itself.
		b.Sources = append(b.Sources, source)
	} else if !isList && rawItems != nil {
		return policy.Diagnostic{Location: source.At(doc.Path{"items"}), Message: "items: expected a list, found " + doc.TypeName(rawItems)}
	}
	var errs []error
	for i, item := range items {
		object, _ := item.(doc.Object)
		if !wrapper && object["metadata"] == nil && object["apiVersion"] == nil && object["items"] == nil {
			continue // It is the document's own data, which nobody could apply.
		}
		// The items of a typed list, as the API serves it, do not name their kind.
		if _, named := object["kind"]; !named && object != nil && kind.Kind != "List" {
			object = maps.Clone(object)
			object["apiVersion"], object["kind"] = source.Object["apiVersion"], strings.TrimSuffix(kind.Kind, "List")
		}
		at := doc.Path{"items"}.Index(i)
		errs = append(errs, b.add(&policy.Source{
			Object:   object,
			Location: source.At(at),
			Lines:    func(path doc.Path) int { return source.At(at.Child(path...)).Line },
		}))
	}
	return errors.Join(errs...)
}
