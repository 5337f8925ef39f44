// Package reports keeps one PolicyReport for each object that has results, as Kyverno does,
// but with nothing stored in between: a report is itself the only record of its results.
package reports

import (
	"cmp"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// maxMessage keeps a report of some hundred results within what etcd stores.
const maxMessage = 4096

// disabledLabel, with any value, keeps a policy or a binding out of reports.
const disabledLabel = "reports.kyverno.io/disabled"

// Grade is a result in a report's words.
type Grade string

// The grades. Warn is a failure of a policy that is not scored.
const (
	Pass  Grade = "pass"
	Fail  Grade = "fail"
	Warn  Grade = "warn"
	Error Grade = "error"
	Skip  Grade = "skip"
)

// Grades returns them all.
func Grades() []Grade { return []Grade{Pass, Fail, Warn, Error, Skip} }

// Result is an entry of a report's results.
type Result struct {
	Source     string            `json:"source"`
	Policy     string            `json:"policy"`
	Rule       string            `json:"rule,omitempty"`
	Result     Grade             `json:"result"`
	Scored     bool              `json:"scored"`
	Message    string            `json:"message,omitempty"`
	Category   string            `json:"category,omitempty"`
	Severity   string            `json:"severity,omitempty"`
	Properties map[string]string `json:"properties,omitempty"`
	Timestamp  metav1.Timestamp  `json:"timestamp"`
}

// Disabled reports whether a stored policy or binding asks to be left out of reports.
func Disabled(stored doc.Object) bool { return kube.Labels(stored).Has(disabledLabel) }

// resultOf returns false for what is not reported.
func resultOf(found *policy.Result) (Result, bool) {
	if !reported(found) {
		return Result{}, false
	}
	p := found.Rule.Policy
	r := identify(found.Rule)
	r.Scored, r.Category = p.Annotations.Get("policies.kyverno.io/scored") != "false", p.Annotations.Get("policies.kyverno.io/category")
	r.Severity, r.Result, r.Message = report.Severity(p), gradeOf(found.Decision), found.Message
	r.describe(found)
	r.Message = report.Shorten(cmp.Or(r.Properties["message"], r.Properties[string(r.Result)+"Message"], r.Message), maxMessage)
	for key, value := range r.Properties {
		r.Properties[key] = report.Shorten(value, maxMessage)
	}
	if r.Result == Fail && !r.Scored {
		r.Result = Warn
	}
	return r, true
}

func reported(found *policy.Result) bool {
	rule, heldBack := found.Rule, found.Decision == policy.Skip && found.Reason == ""
	switch {
	case found.Decision == policy.NoMatch, Disabled(rule.Policy.Source.Object):
		return false
	case rule.Stage == policy.Mutate && rule.Repeat == policy.Last:
		// The rule that pins an image has a validating half, which reports.
		return false
	case rule.Executor.Family() == policy.GatekeeperFamily:
		// Gatekeeper's audit knows no passes, and a constraint without kinds would bring a report for every object.
		return found.Decision == policy.Violation || found.Decision == policy.Error
	case rule.Executor == policy.KyvernoCEL && strings.HasSuffix(rule.Policy.Kind, "ValidatingPolicy"):
		return !heldBack
	default:
		// A mutation that finds its work done must not replace the result of the one that did it.
		return !heldBack || rule.Stage != policy.Mutate
	}
}

func gradeOf(decision policy.Decision) Grade {
	switch decision {
	case policy.Allow:
		return Pass
	case policy.Violation:
		return Fail
	case policy.Skip:
		return Skip
	default:
		return Error
	}
}

// identify returns a result that only names rule.
func identify(rule *policy.Rule) Result {
	p := rule.Policy
	r := Result{Policy: strings.TrimPrefix(p.Namespace+"/"+p.Name, "/"), Properties: map[string]string{}}
	switch rule.Executor {
	case policy.Kyverno:
		r.Source, r.Rule = classicSource, rule.Name
	case policy.KyvernoCEL:
		r.Source = "Kyverno" + strings.TrimPrefix(p.Kind, "Namespaced")
	case policy.VAP, policy.MAP:
		r.Source, r.Rule = p.Kind, p.Name
	default:
		r.Source, r.Rule = "Gatekeeper", p.Kind
	}
	return r
}

const classicSource = "kyverno"

// describe adds the properties, and what Kyverno words differently in a report.
func (r *Result) describe(found *policy.Result) {
	rule, generates := found.Rule, strings.HasSuffix(r.Source, "GeneratingPolicy")
	maps.Copy(r.Properties, found.Properties)
	if rule.Executor == policy.KyvernoCEL {
		maps.Copy(r.Properties, found.AuditAnnotations)
		if found.Reason == policy.Excepted {
			r.Rule = "exception"
		} else if generates {
			r.Rule = rule.Policy.Name
		}
	}
	r.Properties["process"] = "background scan"
	if generates || !rule.Policy.Scans && rule.Executor.Family() == policy.KyvernoFamily {
		r.Properties["process"] = "admission review"
	}
	var exceptions, generated, patched []string
	for _, key := range found.Exceptions {
		exceptions = append(exceptions, key[strings.IndexByte(key, '/')+1:])
	}
	for _, object := range found.Generated {
		generated = append(generated, describeObject(object))
	}
	for _, target := range found.Targets {
		patched = append(patched, describeObject(target.After))
	}
	r.set("exceptions", strings.Join(exceptions, ","))
	r.set("generated-resources", strings.Join(generated, "; "))
	r.set("patched-target", strings.Join(patched, "; "))
	if rule.Executor == policy.VAP {
		r.set("binding", rule.Name)
	}
	if found.Reason == policy.UserRequired {
		r.set("reason", string(found.Reason))
	}
}

func (r *Result) set(property, value string) {
	if value != "" {
		r.Properties[property] = value
	}
}

func describeObject(object doc.Object) string {
	text := kube.KindOf(object).String() + " Name=" + kube.Name(object)
	if namespace := kube.Namespace(object); namespace != "" {
		return text + " Namespace=" + namespace
	}
	return text
}

// lacksUser reports whether r only says that a scan could not decide.
func (r *Result) lacksUser() bool { return r.Properties["reason"] == string(policy.UserRequired) }

func (r *Result) objects() bool { return slices.Contains([]Grade{Fail, Warn, Error}, r.Result) }

// same ignores the time.
func (r *Result) same(other Result) bool {
	return r.Source == other.Source && r.Policy == other.Policy && r.Rule == other.Rule && r.Result == other.Result && r.Scored == other.Scored &&
		r.Message == other.Message && r.Category == other.Category && r.Severity == other.Severity && maps.Equal(r.Properties, other.Properties)
}

// Key stands for the rule that a result is of. It is short, because reports list some in an annotation.
type Key string

// KeyOf returns the key of rule's results.
func KeyOf(rule *policy.Rule) Key {
	r := identify(rule)
	return r.Key()
}

// Key returns that of r's rule.
func (r *Result) Key() Key {
	name := r.Source + "/" + r.Policy
	// Elsewhere the rule's name changes with the result.
	if r.Source == classicSource {
		name += "/" + r.Rule
	}
	digest := doc.Hash(name)
	return Key(hex.EncodeToString(digest[:6]))
}
