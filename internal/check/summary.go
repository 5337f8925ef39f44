package check

import (
	"fmt"
	"iter"
	"strings"

	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// Summary counts a run.
type Summary struct {
	Objects int
	// Unmatched counts the objects that no rule matched.
	Unmatched int
	Decisions map[policy.Decision]int
	// Blocking counts the violations that would be denied.
	Blocking int
	// Idle are the policies that matched nothing.
	Idle []*policy.Policy
	// Matched are the rules that matched something, in the order in which they run.
	Matched []*policy.Rule

	policies map[string]int
}

// Summarize counts what rules found.
func Summarize(rules []*policy.Rule, checked iter.Seq[Checked]) Summary {
	s := Summary{Decisions: map[policy.Decision]int{}, policies: map[string]int{}}
	matched, busy := map[*policy.Rule]bool{}, map[*policy.Source]bool{}
	for object := range checked {
		if s.Objects++; len(object.Tally) == 0 {
			s.Unmatched++
		}
		for _, result := range object.Tally {
			s.Decisions[result.Decision]++
			if result.Blocks && result.Decision == policy.Violation {
				s.Blocking++
			}
			if rule := result.Rule; !matched[rule] {
				matched[rule], busy[rule.Policy.Source] = true, true
			}
		}
	}
	counted := map[*policy.Source]bool{}
	for _, rule := range rules {
		if matched[rule] {
			s.Matched = append(s.Matched, rule)
		}
		if source := rule.Policy.Source; !counted[source] {
			counted[source] = true
			s.policies[family(rule.Executor)]++
			// An expansion leaves no record of its own.
			if !busy[source] && rule.Stage != policy.Expand {
				s.Idle = append(s.Idle, rule.Policy)
			}
		}
	}
	return s
}

func family(executor policy.Executor) string {
	if executor.Family() == policy.NativeFamily {
		return strings.ToUpper(string(executor))
	}
	return string(executor.Family())
}

// Policies counts the policies.
func (s Summary) Policies() (total int) {
	for _, count := range s.policies {
		total += count
	}
	return total
}

// Counts returns the figures by their names in JSON.
func (s Summary) Counts() map[string]int {
	return map[string]int{
		"policies": s.Policies(), "objects": s.Objects, "unmatchedObjects": s.Unmatched, "idlePolicies": len(s.Idle),
		"allow": s.Decisions[policy.Allow], "violation": s.Decisions[policy.Violation],
		"skip": s.Decisions[policy.Skip], "error": s.Decisions[policy.Error], "blocking": s.Blocking,
	}
}

func (s Summary) String() string {
	var families []string
	for _, name := range []string{"Kyverno", "Gatekeeper", "VAP", "MAP"} {
		if s.policies[name] > 0 {
			families = append(families, fmt.Sprintf("%d %s", s.policies[name], name))
		}
	}
	line := report.Count(s.Policies(), "policy")
	if len(families) > 0 {
		line += " (" + strings.Join(families, ", ") + ")"
	}
	line += fmt.Sprintf(", %s: %s allow, %s", report.Count(s.Objects, "object"), report.Number(s.Decisions[policy.Allow]),
		report.Count(s.Decisions[policy.Violation], "violation"))
	if s.Decisions[policy.Violation] > 0 {
		line += fmt.Sprintf(" (%s blocking)", report.Number(s.Blocking))
	}
	if s.Decisions[policy.Skip] > 0 {
		line += fmt.Sprintf(", %s skip", report.Number(s.Decisions[policy.Skip]))
	}
	return line + ", " + report.Count(s.Decisions[policy.Error], "error")
}
