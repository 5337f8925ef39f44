package handover

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/cluster/coverage"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
)

// selection turns a classic rule's match and exclude into a native policy's. It refuses what it cannot say exactly.
type selection struct {
	admissionv1.MatchResources
	types *kube.Types
}

// plain returns the resources of a block's filters, any one of which is enough, if they have nothing that only Kyverno can match.
func plain(block *spec.Match) (described []spec.Resources, err error) {
	if block != nil && len(block.All) > 1 {
		return nil, errors.New("all has more than one entry")
	}
	for _, filter := range block.Filters() {
		r := filter.Resources
		if r.Name != "" {
			r.Names = append(r.Names, r.Name)
		}
		switch {
		case filter.NamesUsers():
			return nil, errors.New("roles, clusterRoles and subjects have no native form")
		case len(r.Annotations) > 0:
			return nil, errors.New("annotations have no native form")
		case slices.ContainsFunc(slices.Concat(r.Names, r.Namespaces), glob.HasWildcard) || hasWildcard(r.Selector) || hasWildcard(r.NamespaceSelector):
			return nil, errors.New("wildcards in names, namespaces and selectors have no native form")
		case !r.Empty():
			described = append(described, r)
		}
	}
	return described, nil
}

func hasWildcard(selector *metav1.LabelSelector) bool {
	for key, value := range cmp.Or(selector, &metav1.LabelSelector{}).MatchLabels {
		if glob.HasWildcard(key + value) {
			return true
		}
	}
	return false
}

func (s *selection) match(block *spec.Match) error {
	described, err := plain(block)
	if err != nil {
		return err
	}
	for _, r := range described {
		if len(described) > 1 && (r.Selector != nil || r.NamespaceSelector != nil || !slices.Equal(r.Namespaces, described[0].Namespaces)) {
			return errors.New("the entries of any cannot have selectors, or namespaces of their own")
		}
		if s.ResourceRules, err = s.add(s.ResourceRules, r); err != nil {
			return err
		}
		s.ObjectSelector, s.NamespaceSelector = r.Selector, narrow(r.NamespaceSelector, metav1.LabelSelectorOpIn, r.Namespaces)
	}
	return nil
}

func (s *selection) exclude(block *spec.Match) error {
	described, err := plain(block)
	for _, r := range described {
		switch {
		case r.Selector != nil || r.NamespaceSelector != nil:
			err = errors.New("selectors have no native form")
		case slices.ContainsFunc(r.Kinds, s.isOneOfSeveralVersions):
			err = errors.New("one version of a kind cannot be left out without the others")
		case len(r.Namespaces) == 0:
			s.ExcludeResourceRules, err = s.add(s.ExcludeResourceRules, r)
		case len(r.Kinds)+len(r.Names) > 0 || !s.onlyAbout(operationsOf(r)):
			err = errors.New("a namespace can only be left out as a whole")
		default:
			s.NamespaceSelector = narrow(s.NamespaceSelector, metav1.LabelSelectorOpNotIn, r.Namespaces)
		}
		if err != nil {
			break
		}
	}
	return err
}

// isOneOfSeveralVersions matters because kube-apiserver takes the versions of a kind as equivalent, in exclusions too.
func (s *selection) isOneOfSeveralVersions(kind string) bool {
	selector := spec.ParseKind(kind)
	for known := range s.types.All() {
		if selector.Version != coverage.All && known.Kind == selector.Kind && glob.Match(selector.Group, known.Group) && len(known.Versions) > 1 {
			return true
		}
	}
	return false
}

// onlyAbout reports whether s matches no other operations than these.
func (s *selection) onlyAbout(operations []admissionv1.OperationType) bool {
	return !slices.ContainsFunc(s.ResourceRules, func(rule resourceRule) bool {
		return slices.ContainsFunc(rule.Operations, func(own admissionv1.OperationType) bool { return !slices.Contains(operations, own) })
	})
}

func operationsOf(r spec.Resources) (operations []admissionv1.OperationType) {
	for _, operation := range r.Operations {
		operations = append(operations, admissionv1.OperationType(operation))
	}
	if operations == nil {
		return []admissionv1.OperationType{admissionv1.Create, admissionv1.Update, admissionv1.Connect, admissionv1.Delete}
	}
	return operations
}

// add returns rules with those for r. Resources that differ in nothing else share one.
func (s *selection) add(rules []resourceRule, r spec.Resources) ([]resourceRule, error) {
	if len(r.Kinds) == 0 {
		every := newRule(coverage.All, coverage.All, []string{"*/*"}, operationsOf(r)...)
		every.ResourceNames = r.Names
		return append(rules, every), nil
	}
	for _, kind := range r.Kinds {
		found, err := s.rulesFor(kind, r)
		if err != nil {
			return nil, err
		}
		for _, next := range found {
			next.ResourceNames = r.Names
			i := slices.IndexFunc(rules, func(rule resourceRule) bool {
				return rule.APIGroups[0] == next.APIGroups[0] && rule.APIVersions[0] == next.APIVersions[0] &&
					slices.Equal(rule.Operations, next.Operations) && slices.Equal(rule.ResourceNames, next.ResourceNames)
			})
			if i < 0 {
				rules = append(rules, next)
			} else {
				rules[i].Resources = slices.Compact(slices.Sorted(slices.Values(append(rules[i].Resources, next.Resources...))))
			}
		}
	}
	return rules, nil
}

func (s *selection) rulesFor(kind string, r spec.Resources) (rules []resourceRule, err error) {
	const ephemeral = "pods/ephemeralcontainers"
	// A native namespaceSelector lets through whatever is in no namespace.
	errUnplaced := fmt.Errorf("%s can be outside any namespace, where a native selector does not hold", kind)
	placed, selector := len(r.Namespaces) > 0 || r.NamespaceSelector != nil, spec.ParseKind(kind)
	switch {
	case kind == coverage.All && placed:
		return nil, errUnplaced
	case kind == coverage.All:
		return []resourceRule{newRule(coverage.All, coverage.All, []string{coverage.All, ephemeral}, operationsOf(r)...)}, nil
	case glob.HasWildcard(selector.Kind+selector.Subresource) || selector.Version != coverage.All && glob.HasWildcard(selector.Version):
		return nil, fmt.Errorf("the wildcard in %s has no native form", kind)
	}
	for known := range s.types.All() {
		if known.Kind != selector.Kind || !glob.Match(selector.Group, known.Group) {
			continue
		}
		if placed && !known.Namespaced && (known.Kind != "Namespace" || r.NamespaceSelector != nil) {
			return nil, errUnplaced
		}
		version, resources := selector.Version, []string{strings.TrimSuffix(known.Resource+"/"+selector.Subresource, "/")}
		if version == coverage.All && len(known.Versions) == 1 {
			version = known.Versions[0]
		}
		if known.Group == "" && resources[0] == "pods" {
			resources = append(resources, ephemeral)
		}
		rules = append(rules, newRule(known.Group, version, resources, operationsOf(r)...))
	}
	if rules == nil {
		return nil, fmt.Errorf("the cluster has no kind %s", kind)
	}
	return rules, nil
}
