// Package suite finds test files and holds their results, whatever their format.
package suite

import (
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Status is how a case ended.
type Status string

const (
	// Passed says that a rule ran and did what the case expects.
	Passed Status = "pass"
	// Failed says that it did something else.
	Failed Status = "fail"
	// Vacuous says that the original tool passes the case although it checks nothing:
	// it names no real rule or resource, or the rule never matched.
	Vacuous Status = "vacuous"
	// Skipped says that the file or a filter turned the case off.
	Skipped Status = "skipped"
)

// Case is one expectation.
type Case struct {
	Name     string
	Location policy.Location
	Status   Status
	// Expected and Actual are in the words of the file's format.
	Expected, Actual string
	// Message says why the case failed or is vacuous, beyond what Expected and Actual do.
	Message string
	// Object is what was decided, and Result the rule's answer, where there is one.
	Object doc.Object
	Result *policy.Result
}

// Result is the cases of one test file.
type Result struct {
	Name     string
	File     string
	Cases    []Case
	Warnings []policy.Diagnostic
}

// Count returns how many cases ended with status.
func (r Result) Count(status Status) int {
	count := 0
	for _, c := range r.Cases {
		if c.Status == status {
			count++
		}
	}
	return count
}
