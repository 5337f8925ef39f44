package report

import (
	"cmp"
	"maps"
	"slices"

	"sanmon.dev/sanmon/internal/policy"
)

// The wgpolicyk8s.io/v1alpha2 format.
type (
	policyReport struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Metadata   struct {
			Name      string `json:"name"`
			Namespace string `json:"namespace,omitempty"`
		} `json:"metadata"`
		Summary map[grade]int        `json:"summary"`
		Results []policyReportResult `json:"results,omitempty"`
	}
	policyReportResult struct {
		Source     string            `json:"source"`
		Policy     string            `json:"policy"`
		Rule       string            `json:"rule,omitempty"`
		Result     grade             `json:"result"`
		Scored     bool              `json:"scored"`
		Message    string            `json:"message,omitempty"`
		Category   string            `json:"category,omitempty"`
		Severity   string            `json:"severity,omitempty"`
		Resources  []Resource        `json:"resources,omitempty"`
		Properties map[string]string `json:"properties,omitempty"`
	}
)

// policyReports returns a report for each namespace, and one for the cluster-scoped objects.
func (r *Report) policyReports() []*policyReport {
	reports := map[string]*policyReport{}
	for i := range r.Records {
		record := &r.Records[i]
		namespace := record.Resource.Namespace
		if reports[namespace] == nil {
			reports[namespace] = newPolicyReport(namespace)
		}
		result := record.policyReportResult()
		reports[namespace].Results = append(reports[namespace].Results, result)
		reports[namespace].Summary[result.Result]++
	}
	var ordered []*policyReport
	for _, namespace := range slices.Sorted(maps.Keys(reports)) {
		ordered = append(ordered, reports[namespace])
	}
	return ordered
}

func newPolicyReport(namespace string) *policyReport {
	report := &policyReport{
		APIVersion: "wgpolicyk8s.io/v1alpha2", Kind: "PolicyReport",
		Summary: map[grade]int{gradePass: 0, gradeFail: 0, gradeWarn: 0, gradeError: 0, gradeSkip: 0},
	}
	report.Metadata.Name, report.Metadata.Namespace = "sanmon", namespace
	if namespace == "" {
		report.Kind = "ClusterPolicyReport"
	}
	return report
}

func (r *Record) policyReportResult() policyReportResult {
	result := policyReportResult{
		Source: "sanmon", Policy: cmp.Or(r.PolicyID, r.Case), Rule: r.Rule, Result: r.grade(), Message: r.Message,
		Scored:     r.annotation("policies.kyverno.io/scored") != "false",
		Category:   r.annotation("policies.kyverno.io/category"),
		Properties: map[string]string{"executor": string(r.Executor), "action": string(r.Action), "reason": string(r.Reason), "case": r.Case},
	}
	maps.DeleteFunc(result.Properties, func(_, value string) bool { return value == "" })
	if r.rule != nil {
		result.Severity = Severity(r.rule.Policy)
	}
	if result.Result == gradeFail && r.OK == nil && (!result.Scored || r.Action == policy.ActionWarn) {
		result.Result = gradeWarn
	}
	if r.Resource != (Resource{}) {
		result.Resources = []Resource{r.Resource}
	}
	return result
}

// Severity returns a policy's, unless a report's schema would refuse it.
func Severity(p *policy.Policy) string {
	if severity := p.Annotations.Get("policies.kyverno.io/severity"); slices.Contains([]string{"critical", "high", "medium", "low", "info"}, severity) {
		return severity
	}
	return ""
}
