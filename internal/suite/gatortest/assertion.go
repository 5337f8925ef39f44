package gatortest

import (
	"errors"
	"fmt"
	"regexp"
)

// assertion counts the violations whose message matches a regular expression.
type assertion struct {
	// Violations is a number, "yes" (the default) or "no".
	Violations any     `json:"violations"`
	Message    *string `json:"message"`
}

// expectation is an assertion that is known to make sense.
type expectation struct {
	count   int64
	orMore  bool
	wanted  string
	pattern *regexp.Regexp
}

func (a assertion) compile() (e expectation, err error) {
	switch count, isCount := a.Violations.(int64); {
	case a.Violations == nil, a.Violations == "yes":
		e = expectation{count: 1, orMore: true, wanted: "at least 1"}
	case a.Violations == "no":
		e = expectation{wanted: "none"}
	case isCount && count >= 0:
		e = expectation{count: count, wanted: fmt.Sprint("exactly ", count)}
	default:
		return e, errors.New(`invalid yaml: assertion.violation, if set, must be a nonnegative integer, "yes", or "no"`)
	}
	if a.Message != nil {
		if e.pattern, err = regexp.Compile(*a.Message); err != nil {
			return e, fmt.Errorf("message contains invalid regular expression: %w", err)
		}
	}
	return e, nil
}

// subject names what is counted.
func (e expectation) subject() string {
	if e.pattern == nil {
		return "violations"
	}
	return fmt.Sprintf("violations containing %q", e.pattern)
}

func (e expectation) check(messages []string) error {
	var count int64
	for _, message := range messages {
		if e.pattern == nil || e.pattern.MatchString(message) {
			count++
		}
	}
	if count == e.count || e.orMore && count > e.count {
		return nil
	}
	return fmt.Errorf("unexpected number of violations: got %d %s but want %s: got messages %v", count, e.subject(), e.wanted, messages)
}
