package scope

import "sanmon.dev/sanmon/internal/policy"

// ElementFacts returns the element of the innermost loop, if there is one.
func (s *Scope) ElementFacts() []policy.Fact {
	if len(s.elements) == 0 {
		return nil
	}
	return []policy.Fact{{Name: "element", Value: s.elements[len(s.elements)-1].value}}
}
