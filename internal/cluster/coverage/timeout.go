package coverage

import (
	"cmp"
	"time"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// maxTimeoutSeconds is the most that kube-apiserver allows a webhook.
const maxTimeoutSeconds = 30

// Timeout returns how long a rule's policy asks kube-apiserver to wait, or 0.
func Timeout(rule *policy.Rule) time.Duration {
	written := rule.Policy.Source.Object["spec"]
	seconds := cmp.Or(doc.Get[int64](written, "webhookConfiguration", "timeoutSeconds"), doc.Get[int64](written, "webhookTimeoutSeconds"))
	return time.Duration(min(max(seconds, 0), maxTimeoutSeconds)) * time.Second
}
