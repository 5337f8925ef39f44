package judge

import (
	"maps"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/cluster/live"
	"sanmon.dev/sanmon/internal/kube/secret"
	"sanmon.dev/sanmon/internal/policy"
)

const redacted = "[redacted]"

// redact hides in results the data of the request's own Secret and of those that rules could read.
func redact(results []policy.Result, request *policy.Request, view *live.View) {
	secrets := view.Secrets
	if request.Kind.Kind == "Secret" {
		secrets = append(slices.Clip(secrets), request.Object, request.OldObject)
	}
	for i := range results {
		result := &results[i]
		if result.Message == "" && len(result.Findings)+len(result.AuditAnnotations)+len(result.Properties) == 0 {
			continue
		}
		reachable := secrets
		// A namespaced policy cannot reach the caches, and must not learn from a redaction that its guess was right.
		if result.Rule.Reads.Inventory && result.Decision != policy.Allow && result.Rule.Policy.Namespace == "" {
			reachable = slices.Concat(secrets, view.CachedSecrets())
		}
		if len(reachable) > 0 {
			hide(&result.Outcome, secret.Spellings(reachable...))
		}
	}
}

// hide copies what it changes, because the decision cache may share it.
func hide(outcome *policy.Outcome, texts []string) {
	clean := func(text string) string {
		for _, spelling := range texts {
			text = strings.ReplaceAll(text, spelling, redacted)
		}
		return text
	}
	outcome.Message = clean(outcome.Message)
	outcome.Findings, outcome.AuditAnnotations = slices.Clone(outcome.Findings), maps.Clone(outcome.AuditAnnotations)
	for i := range outcome.Findings {
		outcome.Findings[i].Message, outcome.Findings[i].Details = clean(outcome.Findings[i].Message), nil
	}
	for key, value := range outcome.AuditAnnotations {
		outcome.AuditAnnotations[key] = clean(value)
	}
	outcome.Properties = maps.Clone(outcome.Properties)
	for key, value := range outcome.Properties {
		outcome.Properties[key] = clean(value)
	}
}
