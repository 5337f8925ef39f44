package target

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/schema"
)

// resolved turns each use of one of p.Variables into a node that holds its definition.
func resolved(p *form.Policy) *form.Policy {
	known := map[string]*expr.Expr{}
	resolve := func(e *expr.Expr) *expr.Expr {
		if e.Op == expr.OpSelect && e.Args[0].IsIdent("variables") {
			return known[e.Name]
		}
		return nil
	}
	for _, variable := range p.Variables {
		known[variable.Name] = &expr.Expr{Op: expr.OpNamed, Name: variable.Name, Args: []*expr.Expr{expr.Rewrite(variable.Value, resolve)}}
	}
	p = p.Rewrite(resolve)
	p.Variables = nil
	return p
}

// variables declares each variable before its first use.
type variables struct {
	reserved []string
	declared []*expr.Expr
	// wanted has the name that each of declared asked for.
	wanted []string
}

// print returns e as text, and declares the variables that it reads.
func (v *variables) print(e *expr.Expr) string {
	if e == nil {
		return ""
	}
	return expr.Rewrite(e, v.declare).String()
}

// printAs is print for an expression that must be known to have a type.
func (v *variables) printAs(e *expr.Expr, form schema.Form) string {
	if e == nil {
		return ""
	}
	return expr.Checked(expr.Rewrite(e, v.declare), form).String()
}

func (v *variables) declare(e *expr.Expr) *expr.Expr {
	if e.Op != expr.OpNamed {
		return nil
	}
	definition := expr.Rewrite(e.Args[0], v.declare)
	if definition.Op == expr.OpNamed {
		return definition
	}
	taken := slices.Clone(v.reserved)
	for i, known := range v.declared {
		if v.wanted[i] == e.Name && expr.Equal(known.Args[0], definition) {
			return known
		}
		taken = append(taken, known.Name)
	}
	named := *e
	named.Name, named.Args = unique(e.Name, "", taken), []*expr.Expr{definition}
	v.declared, v.wanted = append(v.declared, &named), append(v.wanted, e.Name)
	return &named
}

func (v *variables) list() []admissionv1.Variable {
	var list []admissionv1.Variable
	for _, named := range v.declared {
		list = append(list, admissionv1.Variable{Name: named.Name, Expression: named.Args[0].String()})
	}
	return list
}

func unique(name, separator string, taken []string) string {
	free := name
	for n := 2; slices.Contains(taken, free); n++ {
		free = name + separator + strconv.Itoa(n)
	}
	return free
}

// matchConditions prints conditions, which no engine lets read variables.
func matchConditions(conditions []form.Named) []admissionv1.MatchCondition {
	return printConditions(form.EditAll(conditions, expr.InlineAll), &variables{})
}

func printConditions(conditions []form.Named, v *variables) []admissionv1.MatchCondition {
	var printed []admissionv1.MatchCondition
	var taken []string
	for _, condition := range conditions {
		if condition.Value.Is(true) {
			continue
		}
		name := unique(cmp.Or(form.Slug(condition.Name), "condition"), "-", taken)
		printed, taken = append(printed, admissionv1.MatchCondition{Name: shortened(name), Expression: v.printAs(condition.Value, schema.Boolean)}), append(taken, name)
	}
	return printed
}

func (v *variables) validations(checks []form.Validation) []admissionv1.Validation {
	var printed []admissionv1.Validation
	for _, check := range checks {
		if check.Allow.Is(true) {
			continue
		}
		if check.MessageExpression != nil {
			if message, constant := expr.InlineAll(check.MessageExpression).Literal.(string); constant {
				check.Message, check.MessageExpression = message, nil
			}
		}
		validation := admissionv1.Validation{
			Expression: v.printAs(check.Allow, schema.Boolean), MessageExpression: v.printAs(check.MessageExpression, schema.String),
			Message: oneLine(check.Message),
		}
		if check.Reason != "" {
			validation.Reason = new(metav1.StatusReason(check.Reason))
		}
		printed = append(printed, validation)
	}
	if len(printed) == 0 {
		// A policy must have a check.
		return []admissionv1.Validation{{Expression: "true"}}
	}
	return printed
}

// oneLine folds a message, in which kube-apiserver takes no line break.
func oneLine(message string) string {
	if strings.ContainsAny(message, "\r\n") {
		return strings.Join(strings.Fields(message), " ")
	}
	return strings.TrimSpace(message)
}

func (v *variables) auditAnnotations(annotations []form.Named) []admissionv1.AuditAnnotation {
	var printed []admissionv1.AuditAnnotation
	for _, annotation := range annotations {
		printed = append(printed, admissionv1.AuditAnnotation{Key: annotation.Name, ValueExpression: v.print(annotation.Value)})
	}
	return printed
}
