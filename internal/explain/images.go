package explain

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyverno"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/policy"
)

// pinsImages is true of the mutating half of an image rule, which nobody wrote.
func pinsImages(rule *policy.Rule) bool {
	return rule.Stage == policy.Mutate && rule.Repeat == policy.Last
}

// verifiesImages is true of the validating half.
func verifiesImages(rule *policy.Rule) bool {
	return rule.Stage == policy.Validate && (strings.HasSuffix(rule.Policy.Kind, "ImageValidatingPolicy") ||
		slices.ContainsFunc(doc.Get[[]any](rule.Policy.Source.Object, "spec", "rules"), func(written any) bool {
			return doc.Get[string](written, "name") == kyverno.WrittenName(rule) && len(doc.Get[[]any](written, "verifyImages")) > 0
		}))
}

// imagesOf lists the containers' images as the rule matched them: pinned by now, and for a classic rule with their registry.
func imagesOf(run policy.Evaluation) (variables []Variable) {
	found, _ := image.Containers(run.Request.Kind.Kind, run.Request.Subject()) // The rule reports a name that does not parse.
	for _, each := range found {
		if run.Rule.Executor == policy.Kyverno {
			each.Written = each.String()
		}
		variables = append(variables, Variable{Name: each.Path.String(), Value: each.Written})
	}
	return variables
}

// asAttestation turns a block of an attestation's conditions, which is traced like one of deny, into what must hold.
func (s *Step) asAttestation(clause *policy.Clause) {
	if i := slices.Index(clause.Path, "attestations"); i >= 0 && clause.Role == policy.Prohibition {
		s.Role, s.Text = policy.Requirement, clause.Path[i:].String()
	}
}
