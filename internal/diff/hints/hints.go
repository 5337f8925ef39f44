// Package hints guesses from a policy's text which fields and values matter to it.
//
// It reads every language in the same rough way, as words and literals. That is
// enough, because a wrong guess costs the search only a few requests.
package hints

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lazyregexp"
)

// Hints is what some documents mention. Every list is in a fixed order.
type Hints struct {
	// Words are the identifiers, in keys and in code.
	Words map[string]bool
	// Constants are the strings and numbers.
	Constants []any
	// Scopes are the groups, versions, kinds and resources that match blocks name.
	Scopes []string
	// Aims has what each filter asks for beside a kind.
	Aims []Aim

	known map[any]bool
	// near holds the constants that stand close to a word, and follows the keys that are looked up in it.
	near    map[string][]any
	follows map[string][]string
	paths   pathFinder
}

// From reads the specs of policies, and the whole of any other document.
func From(documents ...doc.Object) *Hints {
	h := &Hints{Words: map[string]bool{}, known: map[any]bool{}, near: map[string][]any{}, follows: map[string][]string{}}
	for _, document := range documents {
		for _, key := range slices.Sorted(maps.Keys(document)) {
			if key != "apiVersion" && key != "kind" && key != "metadata" && key != "status" {
				h.walk(key, document[key], place{literal: key != "spec"})
			}
		}
	}
	if h.Words["serviceAccountName"] || h.Words["serviceAccountNamespace"] {
		h.Aims = append(h.Aims, Aim{Username: "system:serviceaccount:default:robot"})
	}
	return h
}

// Has reports whether value is among the constants.
func (h *Hints) Has(value any) bool { return h.known[value] }

// Near returns the constants that stand close to word.
func (h *Hints) Near(word string) []any { return h.near[word] }

// Keys returns what is looked up in the maps that are called word.
func (h *Hints) Keys(word string) []string { return h.follows[word] }

// place is where in a document the walk is.
type place struct {
	// around are the words of the nearest keys and siblings.
	around []string
	// literal is set where keys are the user's data, not the policy language's.
	literal bool
}

func (h *Hints) walk(key string, value any, at place) {
	if !at.literal {
		switch key {
		case "message", "messageExpression", "description", "crd", "operator", "operations", "target", "engine", "name", "reason",
			"validationActions", "failureAction", "validationFailureAction", "failurePolicy", "enforcementAction", "policyName", "patchType":
			return
		case "apiGroups", "apiVersions", "kinds", "resources":
			h.addScopes(value)
		case "match", "matchConstraints", "matchResources":
			block := doc.Get[doc.Object](value)
			for _, filter := range slices.Concat([]any{block}, doc.Get[[]any](block, "any"), doc.Get[[]any](block, "all")) {
				h.addAim(doc.Get[doc.Object](filter))
			}
		case "failureActionOverrides", "validationFailureActionOverrides":
			for _, override := range doc.Get[[]any](value) {
				h.addAim(doc.Get[doc.Object](override))
			}
		case "pattern", "anyPattern", "patchStrategicMerge", "parameters", "data", "subjects", "matchLabels", "matchExpressions", "annotations":
			at.literal = true
		}
	}
	switch value := value.(type) {
	case doc.Object:
		h.walkObject(key, value, at)
	case []any:
		for _, element := range value {
			h.walk(key, element, at)
		}
	case string:
		if isCode(key, value) {
			h.code(value, at.around)
		} else if !slices.Contains(h.Scopes, value) || at.literal {
			h.operands(value, at.around)
		}
	case int64, float64:
		h.add(value, at.around)
	}
}

func (h *Hints) walkObject(key string, object doc.Object, at place) {
	h.paths.structure(key, object, at.literal)
	if object["kind"] == "ServiceAccount" {
		h.add("system:serviceaccount:"+doc.Get[string](object, "namespace")+":"+doc.Get[string](object, "name"), []string{"username"})
	}
	// A condition's value is about the fields that its key names.
	around := slices.Concat(at.around[max(0, len(at.around)-1):], identifier().FindAllString(doc.Get[string](object, "key"), -1))
	for _, written := range slices.Sorted(maps.Keys(object)) {
		name := withoutAnchor(written)
		h.Words[name] = true
		if at.literal {
			h.follow(key, name)
		}
		h.walk(name, object[written], place{around: slices.Concat(around, fieldsMeantBy(name)), literal: at.literal})
	}
	if selected, ok := object["key"].(string); ok && key == "matchExpressions" {
		h.follow("labels", selected)
	}
}

// fieldsMeantBy adds to a key of a match block the field that it is about.
func fieldsMeantBy(key string) []string {
	switch key {
	case "namespaces", "excludedNamespaces":
		return []string{"namespace"}
	case "names", "resourceNames":
		return []string{"name"}
	case "subjects":
		return []string{"username", "groups", key}
	default:
		return []string{key}
	}
}

var (
	anchored   = lazyregexp.New(`^[=^<X+]?\((.*)\)$`)
	identifier = lazyregexp.New(`[A-Za-z_]\w*`)
	literal    = lazyregexp.New(`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|` + "`[^`]*`" + `|\b\d+(?:\.\d+)?\b`)
	// lookup finds labels.team, labels["team"], labels[?'team'] and labels."team".
	lookup = lazyregexp.New(`^(?:\.orValue\([^)]*\))?(?:\.\??(\w+)|(?:\[\??|\.)["']([^"']+)["'])`)
	// dotted is Kyverno's other way to write a subresource, as in Pod.status.
	dotted   = lazyregexp.New(`\b([A-Z]\w*)\.([a-z]+)$`)
	comment  = lazyregexp.New(`^\s*(#|//)`)
	operator = lazyregexp.New(`^(?:[<>]=?|!)\s*`)
	interval = lazyregexp.New(`^(\d[\w.]*)!?-(\d[\w.]*)$`)
)

func withoutAnchor(key string) string { return anchored().ReplaceAllString(key, "$1") }

func isCode(key, text string) bool {
	return slices.Contains([]string{"expression", "valueExpression", "rego", "libs", "jmesPath", "list"}, key) || strings.Contains(text, "{{")
}

func (h *Hints) addScopes(value any) {
	names, _ := value.([]any)
	for _, name := range names {
		text, ok := name.(string)
		if text = dotted().ReplaceAllString(text, "$1/$2"); ok && !slices.Contains(h.Scopes, text) {
			h.Scopes = append(h.Scopes, text)
		}
	}
}

// operands reads a plain value, which may be a Kyverno pattern such as ">=1 & <5 | 10-20".
func (h *Hints) operands(text string, around []string) {
	h.add(text, around)
	for operand := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '|' || r == '&' }) {
		operand = operator().ReplaceAllString(strings.TrimSpace(operand), "")
		h.add(operand, around)
		if bounds := interval().FindStringSubmatch(operand); bounds != nil {
			h.add(bounds[1], around)
			h.add(bounds[2], around)
		}
	}
	// A value may name a field, as the volume types that a constraint allows do.
	if !strings.Contains(text, " ") {
		for _, word := range identifier().FindAllString(text, -1) {
			h.Words[word] = true
		}
	}
}

func (h *Hints) code(text string, around []string) {
	lines := slices.DeleteFunc(strings.Split(text, "\n"), comment().MatchString)
	h.paths.code = append(h.paths.code, strings.Join(lines, "\n"))
	for i, line := range lines {
		for _, at := range identifier().FindAllStringIndex(line, -1) {
			word := line[at[0]:at[1]]
			h.Words[word] = true
			if key := lookup().FindStringSubmatch(line[at[1]:]); key != nil {
				h.follow(word, key[1]+key[2])
			}
		}
		nearby := slices.Concat(around, identifier().FindAllString(strings.Join(lines[max(0, i-1):min(len(lines), i+2)], " "), -1))
		for _, written := range literal().FindAllString(line, -1) {
			h.add(unquote(written), nearby)
			if written[0] == '`' {
				for _, inner := range literal().FindAllString(strings.Trim(written, "`"), -1) {
					h.add(unquote(inner), nearby)
				}
			}
		}
	}
}

func unquote(written string) string {
	if !strings.ContainsAny(written[:1], "\"'`") {
		return written
	}
	return strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\'`, `'`).Replace(written[1 : len(written)-1])
}

func (h *Hints) follow(word, key string) {
	if word == "matchLabels" {
		word = "labels"
	}
	if !slices.Contains(h.follows[word], key) {
		h.follows[word] = append(h.follows[word], key)
	}
}

func (h *Hints) add(value any, around []string) {
	if text, ok := value.(string); ok {
		// A sentence is a message, not something to compare with.
		if text == "" || strings.Count(text, " ") > 2 || len(text) > 200 {
			return
		}
		if number, err := strconv.ParseInt(text, 10, 64); err == nil {
			h.add(number, around)
		}
	}
	if !h.known[value] {
		h.known[value] = true
		h.Constants = append(h.Constants, value)
	}
	for _, word := range around {
		if !slices.Contains(h.near[word], value) {
			h.near[word] = append(h.near[word], value)
		}
	}
}
