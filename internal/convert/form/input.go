package form

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"

	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/schema"
)

// Target is a language to convert to.
type Target string

// The targets.
const (
	KyvernoCEL Target = "kyverno-cel"
	VAP        Target = "vap"
	Gatekeeper Target = "gatekeeper"
)

// FrontEnd reads one source policy. What it cannot express it refuses through in and leaves
// out, returning the rest: that is what is written if the user accepts the loss.
type FrontEnd func(in *Input) []*Policy

// Input is one policy to convert, which is known to load, and collects the notes on it.
type Input struct {
	// Main is the policy or the template.
	Main *policy.Source
	// Related are the documents that compile with it: exceptions, bindings, constraints.
	Related []*policy.Source
	// Inventory is all that is not a policy: parameters, Namespaces, definitions.
	Inventory []*policy.Source
	// Samples are the objects that lie with the policy, which its tests use and the comparison starts from.
	Samples []*policy.Source
	Types   *kube.Types
	Target  Target
	// KubeVersion, if set, is the oldest release that must accept the output. The target checks that.
	KubeVersion *version.Version
	// Engine picks one half of a Gatekeeper template that has both.
	Engine string

	Notes []Note
	// Used are the objects of Inventory that a front end has built into its policies.
	Used []*policy.Source
}

// Identity returns the identity of a policy made from source. Rule is the name of the
// source's rule, or empty; it becomes part of the name if source has several rules.
func (in *Input) Identity(source *policy.Source, rule string) Identity {
	var shapedBy []*policy.Source
	if source != in.Main {
		shapedBy = append(shapedBy, in.Main)
	}
	known := policy.NewPolicy(source, shapedBy...)
	identity := Identity{
		Name: known.Name, Namespace: in.Namespace(), ID: known.ID, Revision: known.Revision, Rule: rule, At: source.Location,
		Labels: texts(kube.Labels(source.Object)), Annotations: texts(known.Annotations),
	}
	if rule != "" && len(doc.Get[[]any](source.Object, "spec", "rules")) > 1 {
		identity.Name += "-" + Slug(rule)
	}
	return identity
}

// Namespace returns the one to which the policy is confined, or "". The kind decides that, whatever the metadata says.
func (in *Input) Namespace() string {
	kind := kube.KindOf(in.Main.Object).Kind
	if _, namespaced := api.Family(kind); namespaced || kind == "Policy" || kind == "CleanupPolicy" {
		return cmp.Or(kube.Namespace(in.Main.Object), metav1.NamespaceDefault)
	}
	return ""
}

func texts(values kube.StringMap) map[string]string {
	copied := make(map[string]string, len(values))
	for key := range values {
		copied[key] = values.Get(key)
	}
	return copied
}

// Slug returns text in lower case, with a dash for each run of what a name cannot hold.
func Slug(text string) string {
	return strings.Join(strings.FieldsFunc(strings.ToLower(text), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	}), "-")
}

// Schemas returns, for expr.Object, the schema of each kind that scope's resource rules
// match. It is nil for one that is not known, and for a wildcard.
func (in *Input) Schemas(scope Scope) []*schema.Node {
	var nodes []*schema.Node
	for _, rule := range scope.ResourceRules {
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				if node := in.schemaOf(group, resource, rule.APIVersions); !slices.Contains(nodes, node) {
					nodes = append(nodes, node)
				}
			}
		}
	}
	return nodes
}

func (in *Input) schemaOf(group, resource string, versions []string) *schema.Node {
	for _, whole := range []string{"/ephemeralcontainers", "/resize", "/status"} {
		resource = strings.TrimSuffix(resource, whole)
	}
	found, ok := in.Types.ForResource(runtimeschema.GroupResource{Group: group, Resource: resource})
	if slices.Contains(versions, "*") {
		versions = found.Versions
	}
	if !ok || len(versions) == 0 {
		return nil
	}
	return schema.Of(runtimeschema.GroupVersionKind{Group: group, Version: versions[0], Kind: found.Kind}, in.Types)
}

// Decode fills a struct from the value at path, passing over the fields that it lacks.
func (in *Input) Decode(source *policy.Source, into any, path ...string) bool {
	err := doc.Into(doc.Get[any](source.Object, path...), into)
	if err != nil {
		in.Refuse("invalid-output", source.At(path), "%v", err)
	}
	return err == nil
}

// Refuse notes a construct that the target cannot keep. Name is what --accept-loss takes.
// Use [Input.Note] to say also which target could keep it.
func (in *Input) Refuse(name string, at policy.Location, format string, args ...any) {
	in.Note(Note{Kind: Refusal, Name: name, At: at, Text: fmt.Sprintf(format, args...)})
}

// Note records a note, unless an equal one is there.
func (in *Input) Note(note Note) {
	if !slices.ContainsFunc(in.Notes, func(known Note) bool {
		return known.Kind == note.Kind && known.Name == note.Name && known.At == note.At && known.Text == note.Text
	}) {
		in.Notes = append(in.Notes, note)
	}
}
