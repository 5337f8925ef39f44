package scope

import (
	"context"
	"encoding/csv"
	"maps"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
)

// Inputs is what a caller without a cluster supplies in its place, as Kyverno's CLI does.
//
// The name of a value is a path with dots, in which a key may be quoted. A value
// stands in for the context entry of its name, unless that entry is a variable.
// Values below request.object change what patterns see too, unless they
// are a rule's. Choosing the request's operation is left to the caller.
type Inputs struct {
	// GlobalValues and Policies are those of a values file.
	GlobalValues map[string]any
	Policies     []PolicyValues
	// Overrides win over global and resource values. They are --set, and a test's own operation.
	Overrides map[string]any
	// Roles and ClusterRoles, if either is set, replace those that the cluster's bindings give the user.
	Roles, ClusterRoles []string
}

// PolicyValues is an entry of a values file's policies.
type PolicyValues struct {
	Name      string           `json:"name"`
	Resources []ResourceValues `json:"resources"`
	Rules     []RuleValues     `json:"rules"`
}

// ResourceValues hold for the objects of one name.
type ResourceValues struct {
	Name   string         `json:"name"`
	Values map[string]any `json:"values"`
}

// RuleValues hold in one rule and its autogen variants.
type RuleValues struct {
	Name   string         `json:"name"`
	Values map[string]any `json:"values"`
	// Of each of ForeachValues every element sees the first, as in Kyverno's CLI.
	ForeachValues map[string][]any `json:"foreachValues"`
}

type inputsKey struct{}

// WithInputs returns a context in which rules see inputs. A request keeps the inputs that it first met.
func WithInputs(ctx context.Context, inputs *Inputs) context.Context {
	return context.WithValue(ctx, inputsKey{}, inputs)
}

func (in *Inputs) forObject(policyName, objectName string) doc.Object {
	values := withValues(nil, in.GlobalValues)
	for _, entry := range in.Policies {
		for _, resource := range entry.Resources {
			if entry.Name == policyName && resource.Name == objectName {
				values = withValues(values, resource.Values)
			}
		}
	}
	return withValues(values, in.Overrides)
}

func (in *Inputs) forRule(policyName, ruleName string) doc.Object {
	for _, entry := range in.Policies {
		for _, rule := range entry.Rules {
			if entry.Name != policyName || !slices.Contains([]string{rule.Name, "autogen-" + rule.Name, "autogen-cronjob-" + rule.Name}, ruleName) {
				continue
			}
			firsts := map[string]any{}
			for name, values := range rule.ForeachValues {
				if len(values) > 0 {
					firsts[name] = values[0]
				}
			}
			return withValues(withValues(nil, rule.Values), firsts)
		}
	}
	return nil
}

func withValues(tree doc.Object, values map[string]any) doc.Object {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		reader := csv.NewReader(strings.NewReader(name))
		reader.Comma = '.'
		path, err := reader.Read()
		if err != nil {
			path = strings.Split(name, ".")
		}
		tree = mergeObjects(tree, doc.Set(nil, path, values[name]))
	}
	return tree
}

// merge lays one value over another: objects field by field, anything else whole.
func merge(under, over any) any {
	lower, isObject := under.(doc.Object)
	if upper, bothObjects := over.(doc.Object); isObject && bothObjects {
		return mergeObjects(lower, upper)
	}
	return over
}

func mergeObjects(under, over doc.Object) doc.Object {
	if len(over) == 0 {
		return under
	}
	merged := make(doc.Object, len(under)+len(over))
	maps.Copy(merged, under)
	for key, value := range over {
		merged[key] = merge(under[key], value)
	}
	return merged
}
