package handover

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

func (p *planner) validatingPolicy(o *order) error {
	var written api.ValidatingSpec
	if err := doc.Into(o.source.Stored["spec"], &written); err != nil {
		return err
	}
	if written.Autogen.PodControllers.Workloads(written.MatchConstraints) != nil {
		return errors.New("pod controllers autogen is enabled")
	}
	spec := admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: written.MatchConstraints, MatchConditions: written.MatchConditions,
		Variables: written.Variables, Validations: written.Validations, AuditAnnotations: written.AuditAnnotations,
	}
	if written.FailurePolicy != "" {
		spec.FailurePolicy = new(admissionv1.FailurePolicyType(written.FailurePolicy))
	}
	if err := p.exceptFrom(&spec, kube.Name(o.source.Stored)); err != nil {
		return err
	}
	actions := written.ValidationActions
	if len(actions) == 0 {
		actions = []admissionv1.ValidationAction{admissionv1.Deny}
	}
	o.pair("vpol-", spec, admissionv1.ValidatingAdmissionPolicyBindingSpec{ValidationActions: actions})
	return nil
}

// pair gives o the two objects of a Kyverno policy.
func (o *order) pair(prefix string, policy admissionv1.ValidatingAdmissionPolicySpec, binding admissionv1.ValidatingAdmissionPolicyBindingSpec) {
	binding.PolicyName = prefix + kube.Name(o.source.Stored)
	o.policy, o.binding = newPolicy(metadata(binding.PolicyName, o.source), policy), newBinding(metadata(binding.PolicyName+"-binding", o.source), binding)
}

// exceptFrom turns each exception of a policy into a match condition or, if it only allows some values, into variables.
func (p *planner) exceptFrom(spec *admissionv1.ValidatingAdmissionPolicySpec, name string) error {
	var images, values []string
	for _, stored := range p.exceptions(feed.KyvernoCELGroup) {
		var exception api.ExceptionSpec
		if err := doc.Into(stored.Stored["spec"], &exception); err != nil {
			return err
		}
		switch holds := allOf(exception.MatchConditions); {
		case !slices.Contains(exception.PolicyRefs, api.PolicyRef{Kind: api.ValidatingKind, Name: name}):
		case exception.ExpiresAt != nil && p.now.After(exception.ExpiresAt.Time):
		case exception.ExpiresAt != nil:
			return fmt.Errorf("the exception %s expires, and a native policy has no clock", kube.Name(stored.Stored))
		case len(exception.MatchConditions) > 0 && spec.FailurePolicy != nil && *spec.FailurePolicy == admissionv1.Ignore:
			return fmt.Errorf("with failurePolicy Ignore, an error in the exception %s would lift a native policy", kube.Name(stored.Stored))
		case len(exception.Images)+len(exception.AllowedValues) > 0:
			images = append(images, fmt.Sprintf("(%s ? %s : [])", holds, celList(exception.Images)))
			values = append(values, fmt.Sprintf("(%s ? %s : [])", holds, celList(exception.AllowedValues)))
		default:
			spec.MatchConditions = append(spec.MatchConditions, admissionv1.MatchCondition{Name: conditionName(spec, exception), Expression: "!" + holds})
		}
	}
	provide(spec, "allowedValues", values)
	provide(spec, "allowedImages", images)
	return nil
}

// allOf returns one expression, in parentheses, for conditions.
func allOf(conditions []admissionv1.MatchCondition) string {
	var terms []string
	for _, condition := range conditions {
		// A comment would swallow the parenthesis.
		if strings.Contains(condition.Expression, "//") {
			condition.Expression += "\n"
		}
		terms = append(terms, "("+condition.Expression+")")
	}
	switch len(terms) {
	case 0:
		return "(true)"
	case 1:
		return terms[0]
	default:
		return "(" + strings.Join(terms, " && ") + ")"
	}
}

// conditionName is that of the exception's first condition, unless spec has it already.
func conditionName(spec *admissionv1.ValidatingAdmissionPolicySpec, exception api.ExceptionSpec) string {
	if own := exception.MatchConditions; len(own) > 0 && !slices.ContainsFunc(spec.MatchConditions, func(c admissionv1.MatchCondition) bool { return c.Name == own[0].Name }) {
		return own[0].Name
	}
	return "exception-" + strconv.Itoa(len(spec.MatchConditions))
}

// provide puts a variable, the sum of lists, in the place of a field of Kyverno's exceptions.
func provide(spec *admissionv1.ValidatingAdmissionPolicySpec, field string, lists []string) {
	var expressions []*string
	for i := range spec.Variables {
		expressions = append(expressions, &spec.Variables[i].Expression)
	}
	for i := range spec.Validations {
		expressions = append(expressions, &spec.Validations[i].Expression, &spec.Validations[i].MessageExpression)
	}
	name, read := field, false
	for slices.ContainsFunc(spec.Variables, func(v admissionv1.Variable) bool { return v.Name == name }) {
		name += "_"
	}
	for _, expression := range expressions {
		read = read || strings.Contains(*expression, "exceptions."+field)
		*expression = strings.ReplaceAll(*expression, "exceptions."+field, "variables."+name)
	}
	if read {
		spec.Variables = slices.Insert(spec.Variables, 0, admissionv1.Variable{Name: name, Expression: strings.Join(append(lists, "[]"), " + ")})
	}
}

func celList(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = strconv.Quote(text)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
