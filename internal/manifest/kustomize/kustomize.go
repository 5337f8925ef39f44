// Package kustomize builds the kustomizations among some files as kubectl kustomize does,
// but from local files only: it fetches nothing and runs no other program.
package kustomize

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/policy"
)

// Builder builds kustomizations.
type Builder struct {
	// Warn hears of the files that were left out.
	Warn func(...policy.Diagnostic)
	// Reading, if set, is told of each file before it is read. Bases may lie anywhere.
	Reading func(file string)
}

// Build is a [manifest.Reader.Build]. It builds each kustomization among files that is not part of another.
//
// A folder from which a kustomization takes a file is kustomize's, and the other objects in it are left out, as they
// would be from a deployment. All other files are returned: the Gatekeeper library keeps its constraints in subfolders.
func (b Builder) Build(files []string) (built []*policy.Source, rest []string, err error) {
	found := newSurvey(b.Reading)
	var candidates []*kustomization
	var errs []error
	for _, file := range files {
		if isKustomization(file) {
			k, err := found.visit(file)
			candidates, errs = append(candidates, k), append(errs, err)
		}
	}
	if len(candidates) == 0 {
		return nil, files, nil
	}
	if err := errors.Join(withoutRepeats(errs)...); err != nil {
		return nil, nil, err
	}
	var leftOut []string
	for _, k := range candidates {
		if k.used {
			continue
		}
		if k.isComponent() {
			leftOut = append(leftOut, k.file)
			continue
		}
		sources, err := found.build(k)
		built, errs = append(built, sources...), append(errs, err)
	}
	for _, file := range files {
		switch path := realPath(file); {
		case found.named[path]:
		case found.folders[filepath.Dir(path)] && holdsObjects(file):
			leftOut = append(leftOut, file)
		default:
			rest = append(rest, file)
		}
	}
	if len(leftOut) > 0 {
		b.Warn(policy.Diagnostic{Message: "left out, as no kustomization names them: " + shortList(leftOut), Warning: true})
	}
	return built, rest, errors.Join(errs...)
}

// withoutRepeats keeps one of the errors that overlays have from a common base.
func withoutRepeats(errs []error) []error {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(errs), func(err error) bool {
		if err == nil || seen[err.Error()] {
			return true
		}
		seen[err.Error()] = true
		return false
	})
}

func shortList(files []string) string {
	const shown = 10
	if len(files) <= shown {
		return strings.Join(files, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(files[:shown], ", "), len(files)-shown)
}

// realPath is the name by which kustomize knows a file, and the one name that every way to it shares.
func realPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}
