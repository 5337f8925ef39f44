package convert

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/convert/target"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/manifest"
)

// Header starts every file that is written, and tells it from those that must not be replaced.
const Header = "# Written by sanmon convert"

// Folder is where the output goes.
type Folder struct {
	Path string
	// Sources are the files that were read. None of them is ever replaced.
	Sources []string

	taken map[string]bool
}

// File is a part of a result. Kyverno's and Gatekeeper's tools want some kinds in files of their own.
type File struct {
	Path      string
	Documents []doc.Object
}

// HoldsExceptions reports whether the file has PolicyExceptions, and so nothing else.
func (f File) HoldsExceptions() bool { return f.Documents[0]["kind"] == api.ExceptionKind }

// Write gives each converted policy files that are named after it. If one of
// those is in the way, it writes nothing.
func (f *Folder) Write(results []*Result) error {
	contents := map[string][]byte{}
	for _, result := range results {
		if result.Status != Converted {
			continue
		}
		name := form.Slug(kube.Namespace(result.Source.Object) + " " + kube.Name(result.Source.Object))
		result.Files = f.split(name, result.Documents)
		for _, file := range result.Files {
			text, err := target.YAML(file.Documents)
			if err != nil {
				return err
			}
			contents[file.Path] = append([]byte(result.Heading()), text...)
		}
	}
	if err := f.refuseClashes(results); err != nil {
		return err
	}
	return f.Put(contents)
}

// refuseClashes looks at what earlier runs made from policies that this one has not read. It must
// not be replaced, neither in the folder nor in a cluster to which the folder is applied.
func (f *Folder) refuseClashes(results []*Result) error {
	made := map[identity]bool{}
	for _, result := range results {
		for _, file := range result.Files {
			for _, document := range file.Documents {
				made[identityOf(document)] = true
			}
		}
	}
	entries, _ := os.ReadDir(f.Path) // Nothing may have been written yet.
	for _, entry := range entries {
		path := filepath.Join(f.Path, entry.Name())
		content, _ := os.ReadFile(path) // Put reports a file that is in the way and cannot be read.
		if !bytes.HasPrefix(content, []byte(Header+" from ")) || isMadeFrom(content, results) {
			continue
		}
		documents, _ := manifest.Parse(path, content) // What does not parse cannot be applied.
		if f.taken[path] || slices.ContainsFunc(documents, func(earlier manifest.Document) bool { return made[identityOf(earlier.Source.Object)] }) {
			return fmt.Errorf("%s was made from another policy, and would be replaced; convert the two together, or choose another --out", path)
		}
	}
	return nil
}

func isMadeFrom(content []byte, results []*Result) bool {
	return slices.ContainsFunc(results, func(result *Result) bool { return bytes.HasPrefix(content, []byte(result.Heading())) })
}

func (f *Folder) split(name string, documents []doc.Object) []File {
	var files []File
	for _, document := range documents {
		switch kind, last := kube.KindOf(document), len(files)-1; {
		case kind.Group == gatekeeper.ConstraintGroup:
			files = append(files, File{Path: f.Claim(name+"-constraint", ".yaml")})
		case kind.Kind == api.ExceptionKind && (last < 0 || !files[last].HoldsExceptions()):
			files = append(files, File{Path: f.Claim(name+"-exceptions", ".yaml")})
		case last < 0, kind.Group == gatekeeper.TemplateGroup:
			files = append(files, File{Path: f.Claim(name, ".yaml")})
		}
		files[len(files)-1].Documents = append(files[len(files)-1].Documents, document)
	}
	return files
}

// Leftovers returns the files that an earlier run made from one of the results' sources, and this one did not.
func (f *Folder) Leftovers(results []*Result) []string {
	entries, _ := os.ReadDir(f.Path) // Nothing may have been written yet.
	var left []string
	for _, entry := range entries {
		path := filepath.Join(f.Path, entry.Name())
		if f.taken[path] || filepath.Ext(path) != ".yaml" {
			continue
		}
		content, _ := os.ReadFile(path) // What cannot be read cannot be applied either.
		if isMadeFrom(content, results) {
			left = append(left, path)
		}
	}
	return left
}

// Heading is the comment line that says where the output came from.
func (r *Result) Heading() string {
	return fmt.Sprintf("%s from %s %q.\n", Header, kube.KindOf(r.Source.Object).Kind, kube.Name(r.Source.Object))
}

// Claim returns a path in the folder that this run has not used.
func (f *Folder) Claim(name, extension string) string {
	if f.taken == nil {
		f.taken = map[string]bool{}
	}
	path := filepath.Join(f.Path, name+extension)
	for n := 2; f.taken[path]; n++ {
		path = filepath.Join(f.Path, name+"-"+strconv.Itoa(n)+extension)
	}
	f.taken[path] = true
	return path
}

// Put writes all of the files or, if one may not be replaced, none.
func (f *Folder) Put(contents map[string][]byte) error {
	var errs []error
	for _, file := range slices.Sorted(maps.Keys(contents)) {
		errs = append(errs, f.mayReplace(file))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for file, content := range contents {
		if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil {
			return err
		}
		if err := os.WriteFile(file, content, 0o666); err != nil {
			return err
		}
	}
	return nil
}

func (f *Folder) mayReplace(file string) error {
	existing, err := os.Stat(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	for _, source := range f.Sources {
		if info, err := os.Stat(source); err == nil && os.SameFile(existing, info) {
			return fmt.Errorf("%s is a source, and is never overwritten; choose another --out", file)
		}
	}
	content, err := os.ReadFile(file)
	if err == nil && !bytes.HasPrefix(content, []byte(Header)) {
		return fmt.Errorf("%s is in the way, and convert did not write it; remove it or choose another --out", file)
	}
	return err
}
