package manifest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/policy"
)

// Listing is what lies at a path.
type Listing struct {
	// Files are the path itself, or the YAML and JSON files below it, in order.
	Files []string
	// Hidden are the folders and the YAML and JSON files that were passed over because their name starts with a dot.
	Hidden []string
	Folder bool

	entersHidden bool
}

// List finds the files at path, following symbolic links. Hidden entries are left out
// because they hold tests, editors' copies and the old versions of a mounted ConfigMap.
func List(path string) (Listing, error) { return list(path, Listing{}) }

// ListAll is [List] with the hidden folders, all but .git.
func ListAll(path string) (Listing, error) { return list(path, Listing{entersHidden: true}) }

func list(path string, listing Listing) (Listing, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Listing{}, fileError(path, err)
	}
	if !info.IsDir() {
		return Listing{Files: []string{path}}, nil
	}
	listing.Folder = true
	err = listing.walk(path, []fs.FileInfo{info})
	return listing, err
}

func (l *Listing) walk(folder string, ancestors []fs.FileInfo) error {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return fileError(folder, err)
	}
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		if entry.Name() == ".git" || strings.HasPrefix(entry.Name(), ".") && !l.entersHidden {
			if entry.Name() != ".git" && (entry.IsDir() || hasManifestExtension(path)) {
				l.Hidden = append(l.Hidden, path)
			}
			continue
		}
		info, err := os.Stat(path)
		switch {
		case err == nil && info.IsDir():
			if slices.ContainsFunc(ancestors, func(above fs.FileInfo) bool { return os.SameFile(above, info) }) {
				continue
			}
			if err := l.walk(path, append(ancestors, info)); err != nil {
				return err
			}
		case !hasManifestExtension(path) && entry.Name() != "Kustomization":
		case err != nil:
			return fileError(path, err)
		case !info.Mode().IsRegular():
			// Reading a pipe or a device that lies in a folder might never end.
			return fileError(path, errors.New("not a regular file"))
		default:
			l.Files = append(l.Files, path)
		}
	}
	return nil
}

func hasManifestExtension(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json", ".jsonl"}, strings.ToLower(filepath.Ext(path)))
}

func fileError(path string, err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return policy.Diagnostic{Location: policy.Location{File: path}, Message: err.Error()}
}
