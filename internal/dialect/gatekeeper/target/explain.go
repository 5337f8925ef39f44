package target

import (
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Explain adds each criterion of m, asked of object on its own.
func (m *Matcher) Explain(s *Subject, object doc.Object, criteria *policy.Criteria) {
	add := func(key string, part Matcher, fact policy.Fact) {
		matches, _ := part.Matches(s, object)
		criteria.AddWritten(doc.Path{"spec", "match", key}, matches, fact)
	}
	name, inNamespace := s.namespaceName()
	namespace := policy.Fact{Name: "namespace", Value: name, Absent: !inNamespace}
	add("kinds", Matcher{kinds: m.kinds}, s.KindFact())
	add("scope", Matcher{scope: m.scope}, namespace)
	add("namespaces", Matcher{namespaces: m.namespaces}, namespace)
	add("excludedNamespaces", Matcher{excluded: m.excluded}, namespace)
	add("labelSelector", Matcher{labels: m.labels}, policy.LabelsFact(object))
	add("namespaceSelector", Matcher{namespaceLabels: m.namespaceLabels}, policy.NamespaceLabelsFact(s.request))
	add("name", Matcher{name: m.name}, policy.Fact{Name: "name", Value: kube.Name(object)})
	add("source", Matcher{source: m.source}, policy.Fact{Name: "made up by an expansion", Value: s.request.Implied})
}

// KindFact returns the subject's kind.
func (s *Subject) KindFact() policy.Fact {
	return policy.Fact{Name: "kind", Value: s.Kind.GroupVersion().String() + "/" + s.Kind.Kind}
}

// NotExempt words the criterion that [Exemptions] stand for.
const NotExempt = "the request is not exempted by Gatekeeper's Config, its ignore label or its own account"
