package window

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"sanmon.dev/sanmon/internal/cluster/dryrun"
	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	nativeTime  = "apiserver_validating_admission_policy_check_duration_seconds"
	webhookTime = "apiserver_admission_webhook_admission_duration_seconds"
)

type sample struct {
	native, isSum bool
	labels        map[string]string
	value         float64
}

// metrics are the times that one kube-apiserver has spent in native policies and in webhooks.
type metrics []sample

func readMetrics(ctx context.Context, api *inspect.API) (all metrics, err error) {
	text, err := api.REST.Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").DoRaw(ctx)
	if err != nil {
		return nil, fmt.Errorf("latency is not known, since kube-apiserver's metrics cannot be read: %w", err)
	}
	// The labels of these series are names of Kubernetes objects, which need no escaping.
	series := regexp.MustCompile(`(?m)^(` + nativeTime + `|` + webhookTime + `)_(sum|count)\{(.*)\} (\S+)$`)
	label := regexp.MustCompile(`(\w+)="([^"]*)"`)
	for _, found := range series.FindAllStringSubmatch(string(text), -1) {
		s := sample{native: found[1] == nativeTime, isSum: found[2] == "sum", labels: map[string]string{}}
		for _, pair := range label.FindAllStringSubmatch(found[3], -1) {
			s.labels[pair[1]] = pair[2]
		}
		if s.value, err = strconv.ParseFloat(found[4], 64); err == nil {
			all = append(all, s)
		}
	}
	return all, nil
}

// of adds to observed what was counted for rules. kube-apiserver times a native policy only when it objects or fails.
func (m metrics) of(rules []*policy.Rule, observed Observed) Observed {
	var seconds float64
	for _, s := range m {
		switch {
		case !slices.ContainsFunc(rules, s.isOf):
		case s.isSum:
			seconds += s.value
		default:
			if observed.Calls += int(s.value); s.native && s.labels["enforcement_action"] == "allow" {
				observed.IgnoredErrors += int(s.value)
			}
		}
	}
	if observed.Calls > 0 {
		observed.MeanSeconds = seconds / float64(observed.Calls)
	}
	return observed
}

func (s sample) isOf(rule *policy.Rule) bool {
	if s.native {
		return dryrun.Voice{Executor: policy.VAP, Policy: s.labels["policy"], Rule: s.labels["policy_binding"]}.IsOf(rule)
	}
	name := s.labels["name"]
	return s.labels["type"] == "validating" && dryrun.RunsPolicies(name) && dryrun.EngineOf(name).Runs(rule.Executor.Family())
}
