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
	"sanmon.dev/sanmon/internal/kube"
)

// header starts every file that is written, and tells it from those that must not be replaced.
const header = "# Written by sanmon convert"

// Folder is where the output goes.
type Folder struct {
	Path string
	// Sources are the files that were read. None of them is ever replaced.
	Sources []string

	files map[*Result]string
	taken []string
}

// File returns the file that [Folder.Write] gave a result, or "".
func (f *Folder) File(result *Result) string { return f.files[result] }

// Write gives each converted policy a file that is named after it. If one of
// those is in the way, it writes nothing.
func (f *Folder) Write(results []*Result) error {
	f.files = map[*Result]string{}
	contents := map[string][]byte{}
	for _, result := range results {
		if result.Status == Converted {
			object := result.Source.Object
			file := f.claim(form.Slug(kube.Namespace(object)+" "+kube.Name(object)), ".yaml")
			f.files[result], contents[file] = file, result.Text()
		}
	}
	return f.put(contents)
}

// Text returns the output below a line that says where it came from.
func (r *Result) Text() []byte {
	return fmt.Appendf(nil, "%s from %s %q.\n%s", header, kube.KindOf(r.Source.Object).Kind, kube.Name(r.Source.Object), r.YAML)
}

// claim returns a path in the folder that this run has not used.
func (f *Folder) claim(name, extension string) string {
	path := filepath.Join(f.Path, name+extension)
	for n := 2; slices.Contains(f.taken, path); n++ {
		path = filepath.Join(f.Path, name+"-"+strconv.Itoa(n)+extension)
	}
	f.taken = append(f.taken, path)
	return path
}

func (f *Folder) put(contents map[string][]byte) error {
	var errs []error
	for _, file := range slices.Sorted(maps.Keys(contents)) {
		errs = append(errs, f.mayReplace(file))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for file, content := range contents {
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(file, content, 0o644); err != nil {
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
	if err == nil && !bytes.HasPrefix(content, []byte(header)) {
		return fmt.Errorf("%s is in the way, and convert did not write it; remove it or choose another --out", file)
	}
	return err
}
