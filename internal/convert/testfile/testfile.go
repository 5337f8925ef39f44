// Package testfile converts test files along with their policies, and runs what it wrote.
//
// A Kyverno test stays one, and a gator suite too if the target is Gatekeeper; for another target
// it becomes a contract. The tests go into hidden folders, where kubectl apply does not find their objects.
package testfile

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/convert"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/convert/target"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/suite"
)

// Converter converts the tests of policies that were written to Folder.
type Converter struct {
	Folder  *convert.Folder
	Results []*convert.Result
	Target  form.Target
	// Registries may be nil.
	Registries policy.Registries
}

// Convert converts the tests in the folders among paths, and those beside the files, and adds
// them to the results that they are about. It returns why any such test was not converted.
func (c *Converter) Convert(ctx context.Context, paths []string) (warnings []policy.Diagnostic) {
	// What cannot be listed has been reported as input already.
	files, _ := suite.Find(places(paths)...)
	for _, file := range files {
		c.Folder.Sources = append(c.Folder.Sources, file.Path)
	}
	for _, file := range files {
		documents, err := manifest.ParseFile(file.Path)
		for _, document := range documents {
			switch {
			case err != nil:
			case file.Format == suite.KyvernoTest:
				err = c.kyvernoTest(ctx, document.Source)
			case file.Format == suite.GatorSuite && c.Target == form.Gatekeeper:
				err = c.gatorSuite(ctx, document.Source)
			case file.Format == suite.GatorSuite:
				err = c.contracts(ctx, document.Source)
			}
		}
		if err != nil {
			warnings = append(warnings, policy.Diagnostic{Location: policy.Location{File: file.Path}, Message: "this test was not converted: " + err.Error()})
		}
	}
	return warnings
}

func places(paths []string) []string {
	var found []string
	for _, path := range paths {
		candidates := []string{path}
		if info, err := os.Stat(path); err != nil {
			continue
		} else if !info.IsDir() {
			folder := filepath.Dir(path)
			candidates = []string{filepath.Join(folder, ".kyverno-test"), filepath.Join(folder, "kyverno-test.yaml"), filepath.Join(folder, "suite.yaml")}
		}
		found = append(found, slices.DeleteFunc(candidates, func(candidate string) bool {
			_, err := os.Stat(candidate)
			return err != nil
		})...)
	}
	return found
}

// resolve returns the path of a file that a test names.
func resolve(test *policy.Source, name any) string {
	path := doc.Get[string](name)
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(test.Location.File), path)
}

// convertedFrom returns the results whose source is in, or below, one of the paths that a test names.
func (c *Converter) convertedFrom(test *policy.Source, names ...any) []*convert.Result {
	absolute := func(path string) string {
		whole, _ := filepath.Abs(path) // Without a working directory no file would have been read.
		return whole + string(filepath.Separator)
	}
	return slices.DeleteFunc(slices.Clone(c.Results), func(result *convert.Result) bool {
		return result.Status != convert.Converted || !slices.ContainsFunc(names, func(name any) bool {
			return strings.HasPrefix(absolute(result.Source.Location.File), absolute(resolve(test, name)))
		})
	})
}

// draft is a converted test with copies of the files that it needs, so that it outlives the source.
type draft struct {
	folder   *convert.Folder
	source   *policy.Source
	about    *convert.Result
	path     string
	contents map[string][]byte
	// copies has the name of each file's copy.
	copies   map[string]string
	loosened int
	leftOut  []string
	err      error
}

func (c *Converter) newDraft(source *policy.Source, hidden string, about *convert.Result, file string) *draft {
	name := strings.TrimSuffix(filepath.Base(about.Files[0].Path), ".yaml")
	return &draft{
		folder: c.Folder, source: source, about: about, path: filepath.Join(c.Folder.Claim(filepath.Join(hidden, name), ""), file),
		contents: map[string][]byte{}, copies: map[string]string{},
	}
}

// link returns how the test refers to a file of the output.
func (d *draft) link(path string) string {
	relative, _ := filepath.Rel(filepath.Dir(d.path), path) // Both are in one folder.
	return filepath.ToSlash(relative)
}

// copy copies the file, or the list of files, that the source names, and returns the new names.
func (d *draft) copy(named any) any {
	if list, ok := named.([]any); ok {
		copies := make([]any, len(list))
		for i, name := range list {
			copies[i] = d.copy(name)
		}
		return copies
	}
	from := resolve(d.source, named)
	if d.copies[from] == "" {
		content, err := os.ReadFile(from)
		if err != nil {
			d.err = err
		}
		inFolder, _ := filepath.Rel(d.folder.Path, filepath.Dir(d.path))
		to := d.folder.Claim(filepath.Join(inFolder, strings.TrimSuffix(filepath.Base(from), filepath.Ext(from))), ".yaml")
		d.copies[from], d.contents[to] = filepath.Base(to), append([]byte(convert.Header+", as a copy.\n"), content...)
	}
	return d.copies[from]
}

// copyFields returns object with copies in place of the files that its keys name.
func (d *draft) copyFields(object doc.Object, keys ...string) doc.Object {
	for _, key := range keys {
		if object[key] != nil && object[key] != "" {
			object = doc.Set(object, doc.Path{key}, d.copy(object[key]))
		}
	}
	return object
}

// write writes the test, and returns it as it reads back, with its lines.
func (d *draft) write(test doc.Object) (*policy.Source, error) {
	text, err := target.YAML([]doc.Object{test})
	if err != nil || d.err != nil {
		return nil, errors.Join(d.err, err)
	}
	d.contents[d.path] = fmt.Appendf(nil, "%s from %s.\n%s", convert.Header, filepath.Base(d.source.Location.File), text)
	if err := d.folder.Put(d.contents); err != nil {
		return nil, err
	}
	documents, err := manifest.ParseFile(d.path)
	if err != nil {
		return nil, err
	}
	return documents[0].Source, nil
}

// discard removes what was written.
func (d *draft) discard() error {
	var errs []error
	for path := range d.contents {
		errs = append(errs, os.Remove(path))
	}
	return errors.Join(errs...)
}

// conclude records how the cases of the converted test ended.
func (d *draft) conclude(cases []suite.Case) {
	test := convert.Test{Source: d.source.Location.File, Output: d.path, Loosened: d.loosened, LeftOut: d.leftOut}
	if len(cases) == 0 && len(d.leftOut) > 0 {
		test.Output = ""
	}
	for _, c := range cases {
		switch c.Status {
		case suite.Passed:
			test.Passed++
		case suite.Failed:
			test.Problems = append(test.Problems, c.Name+": "+c.Message)
		}
	}
	d.about.Tests = append(d.about.Tests, test)
}

// casesAt returns the cases that a file states at path.
func casesAt(cases []suite.Case, file *policy.Source, path doc.Path) []suite.Case {
	line := file.At(path).Line
	return slices.DeleteFunc(slices.Clone(cases), func(c suite.Case) bool { return c.Location.Line != line })
}
