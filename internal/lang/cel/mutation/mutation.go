// Package mutation compiles the JSONPatch and ApplyConfiguration mutations of a
// MutatingAdmissionPolicy, which Kyverno's MutatingPolicy borrows, and applies them to trees.
package mutation

import (
	celgo "github.com/google/cel-go/cel"
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/lang/cel/validation"
	"sanmon.dev/sanmon/internal/policy"
)

// Mutation is one compiled mutation. It is safe for concurrent use.
type Mutation struct {
	// Location is that of the expression.
	Location policy.Location

	program   *cel.Program
	patchType admissionv1.PatchType
	schemas   schemaCache
}

// Options say how an apply configuration is merged.
type Options struct {
	// Types supplies the CustomResourceDefinitions. If it is nil no schema is used, not
	// even a built-in one: objects are merged key by key, and lists are replaced.
	Types *kube.Types
	// ReplaceAtomic lets a configuration replace an atomic list, map or struct, which is
	// otherwise an error. It is Kyverno's useServerSideApply.
	ReplaceAtomic bool
}

// Compile compiles the list of mutations at path, in an environment that has
// [cel.PatchTypes]. One that lacks the expression for its patchType is left out with a warning.
func Compile(compiler *validation.Compiler, path doc.Path, specs []admissionv1.Mutation) []*Mutation {
	var mutations []*Mutation
	for i, spec := range specs {
		at := path.Index(i)
		add := func(field, expression string, wanted *celgo.Type) {
			at := at.Child(field, "expression")
			mutations = append(mutations, &Mutation{
				Location: compiler.Source.At(at), program: compiler.Expression(at, expression, wanted), patchType: spec.PatchType,
			})
		}
		switch {
		case spec.PatchType == admissionv1.PatchTypeJSONPatch && spec.JSONPatch != nil:
			add("jsonPatch", spec.JSONPatch.Expression, celgo.ListType(celgo.ObjectType("JSONPatch")))
		case spec.PatchType == admissionv1.PatchTypeApplyConfiguration && spec.ApplyConfiguration != nil:
			add("applyConfiguration", spec.ApplyConfiguration.Expression, celgo.ObjectType("Object"))
		case compiler.Build.OneOf(compiler.Source, at.Child("patchType"), string(spec.PatchType), "ApplyConfiguration", "JSONPatch"):
			compiler.Build.Warnf(compiler.Source, at, "does nothing: it has no expression for patchType %q", spec.PatchType)
		}
	}
	return mutations
}

// Apply evaluates the mutation and returns what it makes of object, which it does not
// change. A JSON Patch whose test fails gives object itself. To let the next mutation
// see the result, the caller puts it into the activation's input.
func (m *Mutation) Apply(activation *cel.Activation, object doc.Object, options Options) (doc.Object, error) {
	value, err := activation.Eval(m.program)
	if err != nil {
		return nil, err
	}
	if m.patchType == admissionv1.PatchTypeJSONPatch {
		operations, err := operationsOf(value.Ref())
		if err != nil {
			return nil, err
		}
		return applyPatch(object, operations)
	}
	configuration, err := configurationOf(value.Ref())
	if err != nil {
		return nil, err
	}
	return m.merge(object, configuration, options)
}

// IsPatch reports whether the mutation is a JSON Patch.
func (m *Mutation) IsPatch() bool { return m.patchType == admissionv1.PatchTypeJSONPatch }
