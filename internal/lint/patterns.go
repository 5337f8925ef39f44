package lint

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyverno/anchor"
	"sanmon.dev/sanmon/internal/dialect/kyverno/pattern"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
)

// checkPattern looks at a pattern, or at one alternative of an anyPattern.
func (d *document) checkPattern(path doc.Path) {
	if !demands(d.get(path)) {
		d.report(NeverFails, path, "the pattern demands nothing: its anchors only choose where it applies", "Put what must hold beside the anchors, under plain keys.")
	}
	d.checkNode(path, anchor.None, false)
}

// demands reports whether a pattern can fail on an object that has the parents of its keys.
func demands(tree any) bool {
	switch tree := tree.(type) {
	case []any:
		return len(tree) == 0 || demands(tree[0])
	case doc.Object:
		for written, value := range tree {
			switch kind, _ := anchor.Parse(written); {
			case kind.Conditional(), kind == anchor.Equality && value == "*":
			case kind == anchor.Negation, kind == anchor.Existence, demands(value), doc.Equal(value, doc.Object{}):
				return true
			}
		}
		return false
	default:
		return true
	}
}

// checkNode looks at the value at path, whose key has the anchor under.
func (d *document) checkNode(path doc.Path, under anchor.Kind, inCondition bool) {
	switch value := d.get(path).(type) {
	case []any:
		if _, ofLists := doc.Get[any](value, "0").([]any); len(value) > 1 && under != anchor.Existence && !ofLists {
			d.report(PatternQuirk, path.Index(1), "Kyverno holds every element to the first entry of a list, and ignores the others", "Use anyPattern, a ^() anchor or foreach.")
		}
		for i := range value {
			d.checkNode(path.Index(i), anchor.None, inCondition)
		}
	case doc.Object:
		for _, written := range sortedKeys(value) {
			kind, key := anchor.Parse(written)
			d.checkKey(path.Child(written), kind, key)
			if kind != anchor.Negation {
				d.checkNode(path.Child(written), kind, inCondition || kind.Conditional())
			}
		}
	case string:
		if !template.HasVariable(value) && !inCondition {
			d.checkLeaf(path, value, under)
		}
	}
}

func (d *document) checkKey(path doc.Path, kind anchor.Kind, key string) {
	_, parent := anchor.Parse(path[len(path)-2])
	switch value := d.get(path); {
	case kind == anchor.Negation && !slices.Contains([]string{"null", `"null"`, `"*"`, `"?*"`, `"*?"`, `""`, "{}", "[]"}, doc.Brief(value)):
		d.report(PatternQuirk, path, "X("+key+") forbids the key whatever its value, so "+doc.Brief(value)+" is ignored", `Write "null" here, or =(`+key+`) with the values that are allowed.`)
	case kind == anchor.Existence && key != "containers":
		d.report(PatternQuirk, path, "^("+key+") passes an object that has no "+key+" at all", "Add a deny condition on the list's length.")
	case kind == anchor.Global && mayBeMissing(path):
		d.report(PatternQuirk, path, "<("+key+") holds if the key is missing, so the rule also applies to an object without it", "Use a precondition or a selector.")
	case kind == anchor.Condition && mayBeMissing(path) && strings.HasPrefix(d.text(path), "!"):
		d.report(PatternQuirk, path, "("+key+") skips an object without the key, although that is not "+quote(d.text(path)[1:])+" either", "Use exclude, or a precondition with a default.")
	case (parent == "labels" || parent == "annotations") && glob.HasWildcard(key) && kind != anchor.Negation && !kind.Conditional() && value != "*" && value != "?*":
		d.report(PatternQuirk, path, "Kyverno checks only one of the keys that a wildcard matches, and not always the same one", "Check them all with foreach or CEL.")
	}
}

func (d *document) checkLeaf(path doc.Path, text string, under anchor.Kind) {
	var excluded []string
	bounded := false
	for _, terms := range pattern.Terms(text) {
		if len(terms) == 1 && len(terms[0].Bounds) == 1 && terms[0].Bounds[0].Operator == "!" && !glob.HasWildcard(terms[0].Bounds[0].Operand) {
			excluded = append(excluded, terms[0].Bounds[0].Operand)
		}
		for _, term := range terms {
			bounded = bounded || !term.Either && strings.HasPrefix(term.Bounds[len(term.Bounds)-1].Operator, "<")
		}
	}
	// A Scale leaves out its replicas only if they are 0.
	if leaf := pattern.CompileScalar(text); under == anchor.None && bounded && leaf.Match(nil) && !d.says(path[:3].Child("match"), "/scale") {
		d.report(PatternQuirk, path, "a missing field counts as 0, and so passes "+quote(text), "Ask for the field in a second rule, or write =() around the key if it may be missing.")
	}
	if len(slices.Compact(excluded)) > 1 {
		d.report(NeverFails, path, quote(text)+" holds for every value, since none is both", "Join the terms with &.")
	}
}
