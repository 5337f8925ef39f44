package target

import (
	"fmt"
	"strings"

	celgo "github.com/google/cel-go/cel"
	"k8s.io/apimachinery/pkg/util/version"
	admissioncel "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/cel/environment"

	"sanmon.dev/sanmon/internal/convert/form"
)

// checkCEL refuses the expressions that kube-apiserver would not accept in a new policy.
func checkCEL(in *form.Input, p *form.Policy, clauses form.Clauses) {
	// Gatekeeper compiles what a server would still run, not only what it would accept anew.
	mode := environment.NewExpressions
	if in.Target == form.Gatekeeper && in.KubeVersion == nil {
		mode = environment.StoredExpressions
	}
	if fault := firstFault(clauses, environment.DefaultCompatibilityVersion(), mode); fault != "" {
		note := form.Note{Kind: form.Refusal, Name: "invalid-output", At: p.At, Text: fmt.Sprintf("%s would not compile: %s", noun(in.Target), fault)}
		if strings.Contains(fault, "undeclared reference") {
			note.KeptBy = form.KyvernoCEL
		}
		in.Note(note)
	} else if release := in.KubeVersion; release != nil {
		// A release accepts only what the one before it can run, so that it can be rolled back.
		if fault := firstFault(clauses, version.MajorMinor(release.Major(), release.Minor()-1), mode); fault != "" {
			in.Refuse("kube-version", p.At, "Kubernetes %s does not accept the CEL that is needed: %s", release, fault)
		}
	}
}

func firstFault(clauses form.Clauses, compatibility *version.Version, mode environment.Type) string {
	compiler, err := admissioncel.NewCompositedCompiler(environment.MustBaseEnvSet(compatibility))
	if err != nil {
		return err.Error()
	}
	declared := admissioncel.OptionalVariableDeclarations{HasAuthorizer: true}
	var results []admissioncel.CompilationResult
	add := func(text string, types ...*celgo.Type) {
		if text != "" {
			results = append(results, compiler.CompileCELExpression(clause{text: text, types: types}, declared, mode))
		}
	}
	for _, condition := range clauses.MatchConditions {
		add(condition.Expression, celgo.BoolType)
	}
	for _, variable := range clauses.Variables {
		results = append(results, compiler.CompileAndStoreVariable(clause{variable.Name, variable.Expression, []*celgo.Type{celgo.AnyType, celgo.DynType}}, declared, mode))
	}
	for _, check := range clauses.Validations {
		add(check.Expression, celgo.BoolType)
		add(check.MessageExpression, celgo.StringType)
	}
	for _, annotation := range clauses.AuditAnnotations {
		add(annotation.ValueExpression, celgo.StringType, celgo.NullType)
	}
	for _, result := range results {
		if result.Error != nil {
			fault, _, _ := strings.Cut(result.Error.Detail, "\n")
			return strings.TrimPrefix(fault, "compilation failed: ERROR: <input>:")
		}
	}
	return ""
}

// clause is an expression as kube-apiserver's compiler takes it.
type clause struct {
	name, text string
	types      []*celgo.Type
}

func (c clause) GetName() string            { return c.name }
func (c clause) GetExpression() string      { return c.text }
func (c clause) ReturnTypes() []*celgo.Type { return c.types }
