// Package report writes result records in every output format.
package report

import (
	"cmp"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/suite"
)

// ShiftLeft is the phase of a decision that was made before the object met a cluster.
const ShiftLeft = "shift-left"

// InventoryAudit is the phase of a decision about an object that a cluster already holds.
const InventoryAudit = "inventory-audit"

// Record is one rule's answer about one object. Scripts rely on its JSON keys.
type Record struct {
	PolicyID string          `json:"policyId,omitempty"`
	Revision string          `json:"revision,omitempty"`
	Rule     string          `json:"rule,omitempty"`
	Executor policy.Executor `json:"executor,omitempty"`
	Phase    string          `json:"phase,omitempty"`
	Decision policy.Decision `json:"decision,omitempty"`
	Action   policy.Action   `json:"action,omitempty"`
	Reason   policy.Reason   `json:"reason,omitempty"`
	Message  string          `json:"message,omitempty"`
	Resource Resource        `json:"resource,omitzero"`
	Source   policy.Location `json:"source,omitzero"`
	AuditID  string          `json:"auditId,omitempty"`
	// Blocks says that the request would be refused for this result.
	Blocks    bool       `json:"blocks,omitempty"`
	Findings  []Finding  `json:"findings,omitempty"`
	Generated []Resource `json:"generated,omitempty"`

	// The rest is set for a test's case.
	Case     string       `json:"case,omitempty"`
	Expected string       `json:"expected,omitempty"`
	Actual   string       `json:"actual,omitempty"`
	OK       *bool        `json:"ok,omitempty"`
	Status   suite.Status `json:"status,omitempty"`

	// These are set for a contract. Check names a check beside the cases, in place of Case.
	Check          string `json:"check,omitempty"`
	Implementation string `json:"implementation,omitempty"`
	Fixture        string `json:"fixture,omitempty"`
	Fault          string `json:"fault,omitempty"`
	// Problem says how the contract is not met, and Accepted why a team lives with that.
	Problem  string `json:"problem,omitempty"`
	Accepted string `json:"accepted,omitempty"`
	Stewardship

	// rule is nil for a case that no rule answered.
	rule *policy.Rule
}

// Stewardship is what a contract tells those who must act on a result.
type Stewardship struct {
	ExceptionOwner   string `json:"exceptionOwner,omitempty"`
	RollbackSwitch   string `json:"rollbackSwitch,omitempty"`
	EvidenceLocation string `json:"evidenceLocation,omitempty"`
}

// Lines words the parts that are set.
func (s Stewardship) Lines() (lines []string) {
	for _, part := range [][2]string{{"exception owner", s.ExceptionOwner}, {"rollback switch", s.RollbackSwitch}, {"evidence location", s.EvidenceLocation}} {
		if part[1] != "" {
			lines = append(lines, part[0]+": "+part[1])
		}
	}
	return lines
}

// Resource names an object.
type Resource struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name,omitempty"`
	UID        string `json:"uid,omitempty"`
}

// Finding is one failure, with the line of the offending field and that of the policy's clause.
type Finding struct {
	Message string          `json:"message,omitempty"`
	Path    string          `json:"path,omitempty"`
	Source  policy.Location `json:"source,omitzero"`
	Policy  policy.Location `json:"policy,omitzero"`
	Details any             `json:"details,omitempty"`
}

// ResourceOf names object.
func ResourceOf(object doc.Object) Resource {
	return Resource{
		APIVersion: doc.Get[string](object, "apiVersion"),
		Kind:       doc.Get[string](object, "kind"),
		Namespace:  kube.Namespace(object),
		Name:       cmp.Or(kube.Name(object), doc.Get[string](object, "metadata", "generateName")),
		UID:        doc.Get[string](object, "metadata", "uid"),
	}
}

func (r Resource) String() string {
	if r.Namespace == "" {
		return joinSet(" ", r.Kind, r.Name)
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

// NewRecord describes result, which is about resource as it was read from source.
func NewRecord(result *policy.Result, resource Resource, source *policy.Source) Record {
	rule := result.Rule
	record := Record{
		PolicyID: rule.Policy.ID, Revision: rule.Policy.Revision, Rule: rule.Name, Executor: rule.Executor, Phase: ShiftLeft,
		Decision: result.Decision, Action: result.Action, Reason: result.Code(), Message: result.Message,
		Resource: resource, Source: source.Location, Blocks: result.Blocks(), rule: rule,
	}
	for _, object := range result.Generated {
		record.Generated = append(record.Generated, ResourceOf(object))
	}
	if result.Decision != policy.Violation && result.Decision != policy.Error {
		return record
	}
	for _, finding := range result.Failures() {
		at := source.Location
		if result.Implied == nil {
			at = source.At(finding.Path)
		}
		details := finding.Details
		if object, ok := details.(doc.Object); ok && len(object) == 0 {
			details = nil
		}
		record.Findings = append(record.Findings, Finding{
			Message: finding.Message, Path: finding.Path.String(), Source: at,
			Policy: cmp.Or(finding.Location, rule.Location), Details: details,
		})
	}
	return record
}

// CaseRecord describes a test's case. If strict, a vacuous one is not ok.
func CaseRecord(c suite.Case, strict bool) Record {
	record := Record{Phase: ShiftLeft, Resource: ResourceOf(c.Object), Source: c.Location}
	if c.Result != nil && c.Result.Rule != nil {
		record = NewRecord(c.Result, record.Resource, &policy.Source{Location: c.Location})
	}
	record.Case, record.Expected, record.Actual, record.Status = c.Name, c.Expected, c.Actual, c.Status
	record.OK = new(c.Status != suite.Failed && (c.Status != suite.Vacuous || !strict))
	if c.Status != suite.Passed {
		record.Message, record.Findings = cmp.Or(c.Message, record.Message), nil
	}
	return record
}

// grade is a record in the five words that JUnit, SARIF and PolicyReport come down to.
type grade string

const (
	gradePass  grade = "pass"
	gradeFail  grade = "fail"
	gradeWarn  grade = "warn"
	gradeError grade = "error"
	gradeSkip  grade = "skip"
)

func (r *Record) grade() grade {
	switch {
	case r.OK != nil && !*r.OK:
		return gradeFail
	case r.Status == suite.Passed:
		return gradePass
	case r.Status == suite.Vacuous:
		return gradeWarn
	case r.Status == suite.Skipped, r.Decision == policy.Skip:
		return gradeSkip
	case r.Decision == policy.Violation:
		return gradeFail
	case r.Decision == policy.Error:
		return gradeError
	default:
		return gradePass
	}
}

// severe tells a problem that stops a deployment or fails a test from one that only informs.
func (r *Record) severe() bool {
	return r.Blocks && r.OK == nil || r.grade() == gradeError || r.OK != nil && !*r.OK
}

// problems returns what there is to show of a record: nothing for a pass or a skip.
func (r *Record) problems() []Finding {
	switch grade := r.grade(); {
	case grade == gradePass, grade == gradeSkip:
		return nil
	case r.OK == nil:
		return r.Findings
	case r.Problem != "":
		return []Finding{{Message: strings.Join(append([]string{r.Problem}, r.Lines()...), "; "), Source: r.Source}}
	case r.Status == suite.Failed && r.Expected != "" && r.Actual != "" && r.Expected != r.Actual:
		return []Finding{{Message: joinSet(": ", "expected "+r.Expected+", got "+r.Actual, r.Message), Source: r.Source}}
	default:
		return []Finding{{Message: r.Message, Source: r.Source}}
	}
}

// ruleID names the policy and its rule, or the case.
func (r *Record) ruleID() string {
	if r.Implementation != "" || r.Problem != "" {
		return joinSet("/", r.PolicyID, r.Implementation, r.Case, r.Check)
	}
	if r.Case != "" {
		return r.Case
	}
	if r.Rule == r.PolicyID {
		return r.PolicyID
	}
	return joinSet("/", r.PolicyID, r.Rule)
}

// annotation reads an annotation of the record's policy.
func (r *Record) annotation(key string) string {
	if r.rule == nil {
		return ""
	}
	return r.rule.Policy.Annotations.Get(key)
}
