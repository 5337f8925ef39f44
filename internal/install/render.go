package install

import (
	"bytes"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"text/template"

	"sanmon.dev/sanmon/charts"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/manifest"
)

// chartFiles is Helm's .Files.
type chartFiles struct{}

// Get returns a file of the chart.
func (chartFiles) Get(name string) (string, error) {
	text, err := charts.Files.ReadFile(path.Join("sanmon", name))
	return string(text), err
}

// noAPIs is Helm's .Capabilities.APIVersions, which the chart needs only where lookup does not work.
type noAPIs struct{}

// Has reports that nothing is known of an API.
func (noAPIs) Has(string) bool { return false }

// release is Helm's .Release.
type release struct{ Name, Namespace, Service string }

// render returns the chart's objects as Helm would make them, in the order in which to apply them.
func render(release release, overrides doc.Object, existing lookup) ([]doc.Object, error) {
	values, err := completeValues(overrides)
	if err != nil {
		return nil, err
	}
	const pattern = "sanmon/templates/*"
	templates := template.New("")
	if _, err := templates.Funcs(functions(templates, existing)).ParseFS(charts.Files, pattern); err != nil {
		return nil, err
	}
	files, err := fs.Glob(charts.Files, pattern+".yaml")
	if err != nil {
		return nil, err
	}
	data := map[string]any{"Values": values, "Release": release, "Files": chartFiles{}, "Capabilities": map[string]any{"APIVersions": noAPIs{}}}
	var objects []doc.Object
	for _, file := range files {
		var text bytes.Buffer
		if err := templates.ExecuteTemplate(&text, path.Base(file), data); err != nil {
			if refused, ok := errors.AsType[refusal](err); ok {
				return nil, refused
			}
			return nil, err
		}
		documents, err := manifest.Parse(strings.TrimPrefix(file, "sanmon/"), text.Bytes())
		if err != nil {
			return nil, err
		}
		for _, document := range documents {
			objects = append(objects, document.Source.Object)
		}
	}
	slices.SortStableFunc(objects, func(a, b doc.Object) int { return rank(a) - rank(b) })
	return objects, nil
}
