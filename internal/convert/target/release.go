package target

import (
	"fmt"
	"slices"
	"strings"

	celgo "github.com/google/cel-go/cel"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/version"
	admissioncel "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/cel/environment"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/schema"
)

// oldestRelease made ValidatingAdmissionPolicy stable.
const oldestRelease = 30

// checkCEL refuses the expressions that kube-apiserver would not accept in a new policy.
func checkCEL(in *form.Input, p *form.Policy, clauses form.Clauses) {
	// Gatekeeper compiles what a server would still run, not only what it would accept anew.
	mode := environment.NewExpressions
	if in.Target == form.Gatekeeper && in.KubeVersion == nil {
		mode = environment.StoredExpressions
	}
	newest, wanted := environment.DefaultCompatibilityVersion(), uint(oldestRelease)
	if in.KubeVersion != nil {
		wanted = min(in.KubeVersion.Minor(), newest.Minor()+1)
	}
	var fault string
	if mode == environment.NewExpressions {
		// What one release accepts, the later ones do too.
		if fault = faultIn(wanted, clauses); fault == "" {
			return
		}
	}
	if fault := firstFault(clauses, newest, mode); fault != "" {
		note := form.Note{Kind: form.Refusal, Name: "invalid-output", At: p.At, Text: fmt.Sprintf("%s would not compile: %s", noun(in.Target), fault)}
		if strings.Contains(fault, "undeclared reference") {
			note.KeptBy = form.KyvernoCEL
		}
		in.Note(note)
		return
	}
	if fault == "" {
		return
	}
	needed := wanted + 1
	for needed <= newest.Minor() && faultIn(needed, clauses) != "" {
		needed++
	}
	note := form.Note{Kind: form.Loss, Name: "kube-version", At: p.At, Text: fmt.Sprintf("Kubernetes accepts the output only from 1.%d on", needed)}
	if in.KubeVersion != nil {
		note.Kind, note.KeptBy, note.Text = form.Refusal, form.KyvernoCEL, fmt.Sprintf("%s, and 1.%d says: %s", note.Text, wanted, fault)
	}
	in.Note(note)
}

// faultIn is for the release 1.minor, which accepts only what the one before it can run, so that it can be rolled back.
func faultIn(minor uint, clauses form.Clauses) string {
	return firstFault(clauses, version.MajorMinor(1, minor-1), environment.NewExpressions)
}

// withPlainMessages drops the computed messages that the wanted release would not accept.
func withPlainMessages(in *form.Input, p *form.Policy) *form.Policy {
	accepted := func(checks ...form.Validation) bool {
		v, messages := &variables{}, []admissionv1.Validation{}
		for _, check := range checks {
			if check.MessageExpression != nil && check.MessageExpression.Op != expr.OpLiteral {
				messages = append(messages, admissionv1.Validation{MessageExpression: v.printAs(check.MessageExpression, schema.String)})
			}
		}
		return len(messages) == 0 || faultIn(in.KubeVersion.Minor(), form.Clauses{Variables: v.list(), Validations: messages}) == ""
	}
	if in.KubeVersion == nil || accepted(p.Validations...) {
		return p
	}
	plain := *p
	plain.Validations = slices.Clone(p.Validations)
	for i, check := range plain.Validations {
		if !accepted(check) {
			plain.Validations[i].MessageExpression = nil
			in.Note(form.Note{Kind: form.Loss, Name: "message-detail", At: p.At, Text: "a message leaves out its computed parts, which need a later release of Kubernetes"})
		}
	}
	return &plain
}

// firstFault is costly: kube-apiserver's compiler builds a dozen environments, and serves only one policy.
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
