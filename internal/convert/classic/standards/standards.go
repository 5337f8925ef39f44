// Package standards writes the Pod Security Standards as explicit checks in CEL.
package standards

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"sanmon.dev/sanmon/internal/convert/classic/compare"
	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/podsecurity"
	"sanmon.dev/sanmon/internal/policy"
)

// Exclusion lifts a control for the requests for which When holds.
type Exclusion struct {
	podsecurity.Exclusion
	When *expr.Expr
}

// Validations returns a check for each control of a level at a version, which is empty for the latest.
func Validations(env *query.Env, path doc.Path, level, version string, exclusions []Exclusion) []form.Validation {
	template := env.PodTemplate()
	if template == nil {
		env.Refuse("pod-security", path, "podSecurity cannot be converted in a rule for kinds that keep their Pod in different places")
		return nil
	}
	p := pod{spec: template.Field("spec").Value(), annotations: template.Field("metadata", "annotations"), minor: math.MaxInt}
	if minor, err := strconv.Atoi(strings.TrimPrefix(version, "v1.")); err == nil {
		p.minor = minor
	}
	var validations []form.Validation
	for _, c := range controls() {
		if c.restricted && level == "baseline" {
			continue
		}
		p.exclusions = slices.DeleteFunc(slices.Clone(exclusions), func(e Exclusion) bool { return e.ControlName != c.name })
		allow := c.allows(p)
		if c.linuxOnly && p.minor >= 25 {
			allow = expr.Or(expr.Named("onWindows", expr.Eq(p.spec.Field("os", "name").Or(expr.Lit("")), expr.Lit("windows"))), allow)
		}
		validations = append(validations, form.Validation{Allow: allow, Message: c.name + ": " + c.demand + "."})
	}
	if slices.ContainsFunc(exclusions, func(e Exclusion) bool { return len(e.Images) == 0 }) {
		env.Quirk("placeholder-container", path, "an exclusion without images excuses no container, where Kyverno let it excuse a missing field in the first",
			func(w form.Witness) bool {
				return w.New.Decision == policy.Violation && strings.Contains(w.New.Message, "every container") && slices.ContainsFunc(exclusions, func(e Exclusion) bool {
					return len(e.Images) == 0 && strings.HasPrefix(w.New.Message, e.ControlName+":")
				})
			})
	}
	return validations
}

// pod is what one control is applied to.
type pod struct {
	spec, annotations *expr.Expr
	minor             int
	exclusions        []Exclusion
}

// holder is the Pod's spec or one of its containers.
type holder struct {
	*expr.Expr
	exclusions []Exclusion
	// prefix is how restrictedField spells the way here.
	prefix      string
	isContainer bool
}

func (p pod) own() holder { return holder{p.spec, p.exclusions, "spec.", false} }

// containers tells whether every container passes test.
func (p pod) containers(test func(holder) *expr.Expr) *expr.Expr {
	over := func(list *expr.Expr, name string) *expr.Expr {
		return expr.All(list, "container", func(container *expr.Expr) *expr.Expr {
			return test(holder{container, p.exclusions, "spec." + name + "[*].", true})
		})
	}
	var lists, tests []*expr.Expr
	for _, name := range query.Containers() {
		lists = append(lists, p.spec.Field(name).Or(expr.List()))
		tests = append(tests, over(lists[len(lists)-1], name))
	}
	if slices.ContainsFunc(p.exclusions, func(e Exclusion) bool { return e.RestrictedField != "" && len(e.Images) > 0 }) {
		return expr.And(tests...)
	}
	return over(query.Concat(lists...), "")
}

// everywhere tells whether the Pod and every container pass test.
func (p pod) everywhere(test func(holder) *expr.Expr) *expr.Expr {
	return expr.And(test(p.own()), p.containers(test))
}

// excused tells whether an exclusion covers a field. Listed tells whether its offending values are among some patterns.
func (h holder) excused(field string, listed func(patterns []string) *expr.Expr) *expr.Expr {
	if !strings.HasPrefix(field, "metadata.") {
		field = h.prefix + field
	}
	var tests []*expr.Expr
	for _, e := range h.exclusions {
		if h.isContainer != (len(e.Images) > 0) || e.RestrictedField != "" && e.RestrictedField != field {
			continue
		}
		test := e.When
		if h.isContainer {
			test = expr.And(test, compare.Wildcards(h.Field("image").Value(), e.Images))
		}
		if len(e.Values) > 0 && listed != nil {
			test = expr.And(test, listed(e.Values))
		}
		tests = append(tests, test)
	}
	return expr.Or(tests...)
}

func among(value *expr.Expr) func([]string) *expr.Expr {
	return func(patterns []string) *expr.Expr { return compare.Wildcards(compare.Text(value), patterns) }
}

func (h holder) at(field string) *expr.Expr { return h.Field(strings.Split(field, ".")...) }

// only demands that a field be absent or have one of the allowed values.
func (h holder) only(field string, allowed ...any) *expr.Expr {
	value := h.at(field)
	return expr.Or(expr.In(value.Or(expr.Lit(allowed[0])), expr.Lit(allowed)), h.excused(field, among(value.Value())))
}

// set demands that a field be present. Written is how restrictedField spells it.
func (h holder) set(field, written string) *expr.Expr {
	return expr.Or(h.at(field).Present(), h.excused(written, nil))
}

// each tells whether every element of a list passes test.
func (h holder) each(list string, test expr.Body) *expr.Expr {
	return query.Every(h.at(list).Or(expr.List()), test)
}
