// Package lint finds mistakes and risks in policies, from their text and from what they compile to.
package lint

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// IgnoreAnnotation lists, with commas, the checks that are silenced for the document that has it.
const IgnoreAnnotation = "sanmon.dev/lint-ignore"

// Finding is one mistake or risk. Scripts rely on its JSON keys.
type Finding struct {
	Check    Check           `json:"check"`
	Severity Severity        `json:"severity"`
	PolicyID string          `json:"policyId,omitempty"`
	Message  string          `json:"message"`
	Fix      string          `json:"fix"`
	Source   policy.Location `json:"source"`
}

// Result is what was found in some documents.
type Result struct {
	// Findings are in the order of their files and lines.
	Findings []Finding
	// Documents counts those that were looked into, Silenced the findings that were left out,
	// and Classic the policies of the kinds that Kyverno has deprecated as a whole.
	Documents, Silenced, Classic int
}

// Options are the caller's choices.
type Options struct {
	// Inventory supplies CustomResourceDefinitions, besides those among the documents.
	Inventory []doc.Object
	// Ignore are the checks that are silenced everywhere.
	Ignore []string
}

type linter struct {
	Options
	types     *kube.Types
	documents []*document
	result    Result
	// reported holds the places of findings, silenced or not.
	reported map[policy.Location][]Check
}

// document is a source that is being looked into.
type document struct {
	*linter
	*policy.Source
	group, kind, name string
}

// Run looks into sources, which are taken to be all the policies of one cluster.
func Run(ctx context.Context, sources []*policy.Source, options Options) Result {
	l := &linter{Options: options, reported: map[policy.Location][]Check{}}
	objects := slices.Clone(options.Inventory)
	for _, source := range sources {
		kind := kube.KindOf(source.Object)
		objects, l.documents = append(objects, source.Object), append(l.documents, &document{l, source, kind.Group, kind.Kind, kube.Name(source.Object)})
	}
	l.types = kube.NewTypes(slices.DeleteFunc(objects, func(object doc.Object) bool { return object["kind"] != "CustomResourceDefinition" })...)
	for _, d := range l.documents {
		if d.inspect() {
			l.result.Documents++
			d.checkVersion()
			d.checkIgnored()
		}
	}
	l.tryMutations(ctx, l.load())
	slices.SortStableFunc(l.result.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Source.File, b.Source.File), cmp.Compare(a.Source.Line, b.Source.Line))
	})
	l.result.Findings = foldVersions(l.result.Findings)
	return l.result
}

// inspect runs the checks of the document's kind, and reports whether that is one of a policy engine.
func (d *document) inspect() bool {
	switch {
	case d.group == "kyverno.io":
		d.inspectClassic()
	case d.group == "policies.kyverno.io":
		d.inspectKyvernoCEL()
	case d.group == nativeGroup:
		d.inspectNative()
	case strings.HasSuffix(d.group, ".gatekeeper.sh") && d.group != "test.gatekeeper.sh":
		d.inspectGatekeeper()
	default:
		return false
	}
	return true
}

func (d *document) checkIgnored() {
	for _, name := range d.ignored() {
		if known := Names(); !slices.Contains(known, name) {
			d.report(LoadWarning, doc.Path{"metadata", "annotations", IgnoreAnnotation}, "there is no check "+quote(name), suggest(name, known, "Remove it."))
		}
	}
}

func (d *document) ignored() []string {
	return strings.FieldsFunc(kube.Annotations(d.Object).Get(IgnoreAnnotation), func(r rune) bool { return r == ',' || r == ' ' || r == '\n' })
}

// report adds a finding about the field at path.
func (d *document) report(check Check, path doc.Path, message, fix string) {
	d.reportAt(check, d.At(path), message, fix)
}

func (d *document) reportAt(check Check, at policy.Location, message, fix string) {
	id := cmp.Or(kube.Annotations(d.Object).Get(policy.IDAnnotation), d.name)
	finding := Finding{Check: check, Severity: catalogue()[check].severity, PolicyID: id, Message: message, Fix: fix, Source: at}
	d.reported[at] = append(d.reported[at], check)
	switch {
	// A policy that does not load is not put right by looking away.
	case check != LoadError && (slices.Contains(d.Ignore, string(check)) || slices.Contains(d.ignored(), string(check))):
		d.result.Silenced++
	case !slices.Contains(d.result.Findings, finding):
		d.result.Findings = append(d.result.Findings, finding)
	}
}

// find returns the documents of a group for which wanted holds.
func (l *linter) find(group string, wanted func(*document) bool) (found []*document) {
	for _, d := range l.documents {
		if d.group == group && wanted(d) {
			found = append(found, d)
		}
	}
	return found
}

func (d *document) get(path doc.Path) any     { return doc.Get[any](d.Object, path...) }
func (d *document) text(path doc.Path) string { return doc.Get[string](d.Object, path...) }

// texts returns the strings of the list at path.
func (d *document) texts(path doc.Path) (texts []string) {
	for _, entry := range d.entries(path) {
		texts = append(texts, d.text(entry))
	}
	return texts
}

// entries returns the paths of the elements of the list at path.
func (d *document) entries(path doc.Path) (paths []doc.Path) {
	for i := range doc.Get[[]any](d.Object, path...) {
		paths = append(paths, path.Index(i))
	}
	return paths
}

// eachText visits the keys and strings at and below path, in a fixed order.
func (d *document) eachText(path doc.Path, visit func(at doc.Path, text string)) {
	switch value := d.get(path).(type) {
	case string:
		visit(path, value)
	case []any:
		for _, entry := range d.entries(path) {
			d.eachText(entry, visit)
		}
	case doc.Object:
		for _, key := range sortedKeys(value) {
			visit(path.Child(key), key)
			d.eachText(path.Child(key), visit)
		}
	}
}

// says reports whether a key or a string at or below path contains word.
func (d *document) says(path doc.Path, word string) (found bool) {
	d.eachText(path, func(_ doc.Path, text string) { found = found || strings.Contains(text, word) })
	return found
}

func spec(keys ...string) doc.Path { return doc.Path{"spec"}.Child(keys...) }

func sortedKeys(object doc.Object) []string { return slices.Sorted(maps.Keys(object)) }

func quote(text string) string { return strconv.Quote(text) }

// suggest returns the fix of writing the known word nearest to word, or otherwise.
func suggest(word string, known []string, otherwise string) string {
	if _, meant, found := strings.Cut(policy.Suggest(word, known), didYouMean); found {
		return "Write " + strings.TrimSuffix(meant, "?") + "."
	}
	return otherwise
}

const didYouMean = "; did you mean "
