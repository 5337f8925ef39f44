package lint

import (
	"cmp"
	"slices"
	"strings"

	classic "sanmon.dev/sanmon/internal/dialect/kyverno/spec"
)

// checkImageDefaults finds the settings of verifyImages that are on when they are left out, against the rule's aim.
func (d *document) checkImageDefaults(written *classic.Policy) {
	for i, rule := range written.Rules {
		path := spec("rules").Index(i).Child("verifyImages")
		enforces := strings.EqualFold(cmp.Or(rule.ImageFailureAction(), written.ValidationFailureAction), "Enforce") || written.ValidationFailureActionOverrides != nil
		verifies := slices.ContainsFunc(rule.VerifyImages, func(entry classic.ImageVerification) bool {
			return len(entry.Attestors)+len(entry.Attestations) > 0 || entry.Key+entry.Roots+entry.Subject+entry.Issuer != ""
		})
		for j, entry := range rule.VerifyImages {
			if !enforces && entry.MutateDigest == nil {
				d.report(ImageQuirk, path.Index(j), "the rule only audits, but mutateDigest is on by default, so it rewrites images", "Write mutateDigest: false.")
			}
			if !verifies && entry.Required == nil {
				d.report(ImageQuirk, path.Index(j), "required is on by default and the rule has no attestor, so every image fails as unverified", "Write required: false, or add attestors.")
			}
		}
	}
}
