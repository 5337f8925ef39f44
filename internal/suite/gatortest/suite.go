// Package gatortest runs gator's Suite files.
package gatortest

import (
	"fmt"
	"regexp"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

type suiteFile struct {
	APIVersion string     `json:"apiVersion"`
	Kind       string     `json:"kind"`
	Metadata   doc.Object `json:"metadata"`
	Skip       bool       `json:"skip"`
	Tests      []testSpec `json:"tests"`
}

// testSpec is one constraint with its cases. Paths are relative to the suite's file.
type testSpec struct {
	Name       string `json:"name"`
	Template   string `json:"template"`
	Constraint string `json:"constraint"`
	Expansion  string `json:"expansion"`
	// Invalid expects the template's schema to refuse the constraint.
	Invalid bool       `json:"invalid"`
	Skip    bool       `json:"skip"`
	Cases   []caseSpec `json:"cases"`
}

type caseSpec struct {
	Name       string      `json:"name"`
	Object     string      `json:"object"`
	Inventory  []string    `json:"inventory"`
	Assertions []assertion `json:"assertions"`
	Skip       bool        `json:"skip"`
}

// Filter picks cases by name. The zero Filter picks all.
type Filter struct {
	test, testCase *regexp.Regexp
	// either is set for a single pattern, which may match the test or the case.
	either bool
}

// ParseFilter reads PATTERN, or TEST//CASE with a pattern for each.
func ParseFilter(text string) (Filter, error) {
	if text == "" {
		return Filter{}, nil
	}
	parts := strings.Split(text, "//")
	if len(parts) > 2 {
		return Filter{}, fmt.Errorf(`invalid test filter %q: it may hold at most one "//"`, text)
	}
	patterns := make([]*regexp.Regexp, len(parts))
	for i, part := range parts {
		var err error
		if patterns[i], err = regexp.Compile(part); err != nil {
			return Filter{}, fmt.Errorf("invalid test filter: %w", err)
		}
	}
	return Filter{test: patterns[0], testCase: patterns[len(patterns)-1], either: len(patterns) == 1}, nil
}

func (f Filter) picksTest(test testSpec) bool {
	if f.test == nil || f.test.MatchString(test.Name) {
		return true
	}
	for _, c := range test.Cases {
		if f.either && f.testCase.MatchString(c.Name) {
			return true
		}
	}
	return false
}

// picksCase is asked only about the cases of a test that was picked.
func (f Filter) picksCase(test testSpec, c caseSpec) bool {
	return f.test == nil || f.testCase.MatchString(c.Name) || f.either && f.test.MatchString(test.Name)
}

func warning(location policy.Location, format string, args ...any) policy.Diagnostic {
	return policy.Diagnostic{Location: location, Message: fmt.Sprintf(format, args...), Warning: true}
}
