package trial

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
)

// Feature is one thing that a trial says, with the detail left out that does not tell causes apart.
type Feature struct {
	// Path has [] for each list index.
	Path string
	// Class is the kind of value, such as "empty", or "2" for a list with several elements.
	Class string
}

// Features describes t. A constant for which telling is true is a class of its own.
func (s *Space) Features(t Trial, telling func(constant any) bool) []Feature {
	var features []Feature
	t.walk(func(path doc.Path, value any) {
		if class := s.classOf(t, value, telling); class != "" && len(path) > 1 {
			steps := withoutIndexes(path)
			for i, step := range steps {
				if i > 0 && isOpenMap(path[i-1]) && !s.Hints.Words[step] && !telling(step) {
					steps[i] = "<" + s.classOf(t, step, telling) + ">"
				}
			}
			features = append(features, Feature{Path: strings.Join(steps, "."), Class: class})
		}
	})
	slices.SortFunc(features, func(a, b Feature) int { return strings.Compare(a.Path+a.Class, b.Path+b.Class) })
	return slices.Compact(features)
}

func withoutIndexes(path doc.Path) []string {
	steps := slices.Clone(path)
	for i, step := range steps {
		if strings.Trim(step, "0123456789") == "" {
			steps[i] = "[]"
		}
	}
	return steps
}

// Lowered returns the feature as it would be on a Pod's plain containers.
func (f Feature) Lowered() Feature {
	f.Path = strings.Replace(strings.Replace(f.Path, "spec.jobTemplate.", "", 1), "spec.template.", "", 1)
	f.Path = strings.Replace(strings.Replace(f.Path, "initContainers", "containers", 1), "ephemeralContainers", "containers", 1)
	return f
}

func (s *Space) classOf(t Trial, value any, telling func(any) bool) string {
	switch value := value.(type) {
	case doc.Object:
		if len(value) > 0 {
			return ""
		}
		return "empty"
	case []any:
		return []string{"empty", "", "2"}[min(len(value), 2)]
	case string:
		if telling(value) {
			return "=" + value
		}
		return s.classOfText(t, value)
	case int64:
		return "number" + strconv.Itoa(int(max(-1, min(1, value))))
	default:
		return fmt.Sprint(value)
	}
}

func (s *Space) classOfText(t Trial, text string) string {
	parameters := s.Parameters[t.Parameters]
	switch {
	case text == "":
		return "empty"
	case strings.ContainsAny(text, "*?"):
		return "wildcard"
	case strings.HasSuffix(text, "%"):
		return "percentage"
	case s.Hints.Has(text) || parameters.Has(text):
		return "constant"
	}
	class := "other"
	for _, constant := range slices.Concat(s.Hints.Constants, parameters.Constants) {
		switch known, _ := constant.(string); {
		case len(known) < 3:
		case strings.EqualFold(known, text):
			return "case"
		case strings.Contains(text, known):
			class = "around"
		}
	}
	return class
}

// Describe says in a few words what the trial holds.
func (t Trial) Describe() string {
	const most = 3
	var parts []string
	t.walk(func(path doc.Path, value any) {
		if len(path) < 2 || sizeOf(value) > 1 || path[0] == Inventory {
			return
		}
		if path[0] == Object {
			path = path[1:]
		}
		text, _ := json.Marshal(value) // A document tree always encodes.
		parts = append(parts, strings.TrimPrefix(path.String(), "spec.")+"="+string(text))
	})
	if len(parts) > most {
		parts = append(parts[:most], "...")
	}
	for _, existing := range doc.Get[[]any](t.Tree, Inventory) {
		parts = append(parts, "an existing "+doc.Get[string](existing, "kind"))
	}
	if len(parts) == 0 {
		return "only its required fields"
	}
	return strings.Join(parts, ", ")
}
