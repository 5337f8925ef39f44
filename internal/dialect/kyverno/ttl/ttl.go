// Package ttl reads the label by which an object asks to be deleted.
package ttl

import (
	"context"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/kube-openapi/pkg/validation/strfmt"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	// Label holds a time to live from the object's creation, or a time in UTC.
	Label = "cleanup.kyverno.io/ttl"
	// PropagationAnnotation says what becomes of the object's dependents.
	PropagationAnnotation = "cleanup.kyverno.io/propagation-policy"
)

// Expiry returns when an object that has the label is to be deleted.
func Expiry(object doc.Object) (time.Time, error) {
	value := kube.Labels(object).Get(Label)
	// A label cannot hold a colon.
	for _, layout := range []string{"2006-01-02T150405Z", time.DateOnly} {
		if at, err := time.Parse(layout, value); err == nil {
			return at, nil
		}
	}
	life, ok := parseLife(value)
	if !ok {
		return time.Time{}, fmt.Errorf("the label %s=%s is neither a duration such as 90m or 7d nor a time such as 2030-01-31T120000Z", Label, value)
	}
	created, err := time.Parse(time.RFC3339, doc.Get[string](object, "metadata", "creationTimestamp"))
	if err != nil {
		return time.Time{}, fmt.Errorf("the label %s counts from creationTimestamp: %w", Label, err)
	}
	return created.Add(life), nil
}

// term is a number with its unit.
var term = regexp.MustCompile(`(\d+(?:\.\d+)?)([A-Za-z]+)`)

// parseLife reads every term or none. The library passes over what it does not know,
// and wraps around, so that it would cut the life of 1y2d or 1.5d short.
func parseLife(text string) (life time.Duration, ok bool) {
	if whole, err := time.ParseDuration(text); err == nil {
		return whole, true
	}
	var total float64
	for _, found := range term.FindAllStringSubmatch(text, -1) {
		count, countErr := strconv.ParseFloat(found[1], 64)
		unit, unitErr := strfmt.ParseDuration("1" + found[2])
		if countErr != nil || unitErr != nil {
			return 0, false
		}
		total += count * float64(unit)
	}
	return time.Duration(total), text != "" && strings.Trim(term.ReplaceAllString(text, ""), "-_") == "" && total < math.MaxInt64
}

// Rule returns a rule that finds a violation in an object whose time is up.
func Rule() *policy.Rule {
	identity := &policy.Policy{ID: Label, Name: Label, Source: &policy.Source{}, Scans: true}
	return &policy.Rule{Policy: identity, Executor: policy.Kyverno, Stage: policy.Cleanup, Action: policy.ActionObserve, Evaluator: evaluator{}}
}

type evaluator struct{}

func (evaluator) Evaluate(_ context.Context, request *policy.Request) policy.Outcome {
	if !kube.Labels(request.Object).Has(Label) {
		return policy.Outcome{Decision: policy.NoMatch}
	}
	switch expiry, err := Expiry(request.Object); {
	case err != nil:
		return policy.Failed(err)
	case expiry.After(request.World.Now()):
		return policy.Outcome{Decision: policy.Allow, Message: "lives until " + expiry.UTC().Format(time.RFC3339)}
	default:
		return policy.Outcome{Decision: policy.Violation, Message: "its time was up at " + expiry.UTC().Format(time.RFC3339)}
	}
}
