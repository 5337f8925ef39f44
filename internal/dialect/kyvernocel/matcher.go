package kyvernocel

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/match"
	"sanmon.dev/sanmon/internal/policy"
)

// matcher is matchConstraints as Kyverno applies them.
type matcher struct {
	// resources is nil if there are no constraints, and then nothing matches.
	resources *match.Resources
	// namespace is that of a namespaced policy.
	namespace      string
	selectsObjects bool
	// names are the resourceNames of all rules, and excluded matches what the exclusions do.
	names    []string
	excluded *match.Resources
}

func (u *unit) matcher(path doc.Path, constraints *admissionv1.MatchResources) *matcher {
	m := &matcher{resources: match.Compile(u.build, u.source, path, constraints), namespace: u.policy.Namespace}
	if constraints == nil {
		return m
	}
	m.selectsObjects = constraints.ObjectSelector != nil
	for _, rule := range slices.Concat(constraints.ResourceRules, constraints.ExcludeResourceRules) {
		m.names = append(m.names, rule.ResourceNames...)
	}
	if len(m.names) > 0 && len(constraints.ExcludeResourceRules) > 0 {
		m.excluded = match.Compile(u.build, u.source, path, &admissionv1.MatchResources{ResourceRules: constraints.ExcludeResourceRules})
	}
	return m
}

// existingMatcher is for objects that already exist, to which no operation is being done.
func (u *unit) existingMatcher(path doc.Path, constraints *admissionv1.MatchResources) *matcher {
	if constraints = constraints.DeepCopy(); constraints != nil {
		for i := range constraints.ResourceRules {
			constraints.ResourceRules[i].Operations = []admissionv1.OperationType{admissionv1.OperationAll}
		}
	}
	return u.matcher(path, constraints)
}

// match returns request in the version that the policy names, or nil if it is not selected.
func (m *matcher) match(request *policy.Request) (*policy.Request, error) {
	if m.resources == nil || isPayload(request) {
		return nil, nil
	}
	// Kyverno's CLI applies a namespaced policy everywhere.
	if m.namespace != "" && m.namespace != request.Namespace && request.Origin != policy.KyvernoCLI {
		return nil, nil
	}
	seen := request
	// The CLI also tries the selector on the absent object, which has no labels.
	// In a cluster kube-apiserver has applied it properly before Kyverno is asked.
	if m.selectsObjects && request.Origin == policy.KyvernoCLI && (request.Object == nil || request.OldObject == nil) {
		seen = request.WithObject(request.Subject())
		seen.OldObject = doc.Object{}
	}
	resource, matched := m.resources.Match(seen)
	if request.Name == "" && len(m.names) > 0 {
		// An object that has no name yet goes by each listed name with which its generateName starts.
		alias, prefix := seen.WithObject(seen.Object), doc.Get[string](request.Object, "metadata", "generateName")
		for _, name := range m.names {
			if !strings.HasPrefix(prefix, name) {
				continue
			}
			alias.Name = name
			if m.excluded != nil && m.excluded.Matches(alias) {
				return nil, nil
			}
			if !matched {
				resource, matched = m.resources.Match(alias)
			}
		}
	}
	if !matched {
		return nil, nil
	}
	return match.Convert(request, resource)
}

// unmatched is the outcome when [matcher.match] returns no request.
func unmatched(err error) policy.Outcome {
	if err != nil {
		return failed("failed to execute matching", err)
	}
	return policy.Outcome{Decision: policy.NoMatch}
}
