package judge

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"sanmon.dev/sanmon/internal/cluster/live"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	redacted = "[redacted]"
	// A shorter value would be found in ordinary words.
	minSecretBytes = 4
	// A line of a longer value is hidden too, since a message may be reflowed.
	minLineBytes = 16
)

// redact hides in results the data of the request's own Secret and of those that rules could read.
func redact(results []policy.Result, request *policy.Request, view *live.View) {
	secrets := view.Secrets
	if request.Kind.Kind == "Secret" {
		secrets = append(slices.Clip(secrets), request.Object, request.OldObject)
	}
	for i := range results {
		result := &results[i]
		if result.Message == "" && len(result.Findings)+len(result.AuditAnnotations) == 0 {
			continue
		}
		reachable := secrets
		// A namespaced policy cannot reach the caches, and must not learn from a redaction that its guess was right.
		if result.Rule.Reads.Inventory && result.Decision != policy.Allow && result.Rule.Policy.Namespace == "" {
			reachable = slices.Concat(secrets, view.CachedSecrets())
		}
		if len(reachable) > 0 {
			hide(&result.Outcome, spellings(reachable))
		}
	}
}

// hide copies what it changes, because the decision cache may share it.
func hide(outcome *policy.Outcome, texts []string) {
	clean := func(text string) string {
		for _, secret := range texts {
			text = strings.ReplaceAll(text, secret, redacted)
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
}

// spellings returns the ways in which the values of secrets may be printed, the longest first.
func spellings(secrets []doc.Object) (texts []string) {
	for _, secret := range secrets {
		for _, field := range []string{"data", "stringData"} {
			for _, value := range doc.Get[doc.Object](secret, field) {
				written := doc.Get[string](value)
				plain, err := base64.StdEncoding.DecodeString(written)
				if err != nil || field == "stringData" {
					plain = []byte(written)
				}
				asGo := strconv.Quote(string(plain))
				asJSON, _ := json.Marshal(string(plain)) // A string always encodes.
				texts = append(texts, written, strings.TrimSpace(string(plain)), asGo[1:len(asGo)-1], string(asJSON[1:len(asJSON)-1]))
				for line := range strings.Lines(string(plain)) {
					if line = strings.TrimSpace(line); len(line) >= minLineBytes {
						texts = append(texts, line)
					}
				}
			}
		}
	}
	texts = slices.DeleteFunc(texts, func(text string) bool { return len(text) < minSecretBytes })
	slices.SortFunc(texts, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return slices.Compact(texts)
}
