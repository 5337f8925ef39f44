package target

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"sanmon.dev/sanmon/internal/doc"
)

// keyOrder is the order in which a reader wants the keys. The others follow alphabetically.
const keyOrder = `apiVersion kind metadata spec name namespace labels annotations key operator policyName policyRefs schedule
	validationActions enforcementAction failurePolicy evaluation autogen paramKind paramRef apiGroups apiVersions operations
	matchConstraints resourceRules excludeResourceRules match matchConditions matchCondition targetMatchConstraints targetMatchConditions
	variables conditions validations patchType expression message messageExpression mutations generate auditAnnotations
	crd target engine source type description policyId implementations policies exceptions policy template constraint resources`

// YAML prints documents for people to read and edit.
func YAML(documents []doc.Object) ([]byte, error) {
	if len(documents) == 0 {
		return nil, nil
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	order := strings.Fields(keyOrder)
	for _, document := range documents {
		node, err := yamlNode(document, "", order)
		if err == nil {
			err = encoder.Encode(node)
		}
		if err != nil {
			return nil, err
		}
	}
	err := encoder.Close()
	return out.Bytes(), err
}

func yamlNode(value any, key string, order []string) (*yaml.Node, error) {
	node := &yaml.Node{}
	switch value := value.(type) {
	case doc.Object:
		node.Kind = yaml.MappingNode
		rank := func(key string) uint { return uint(slices.Index(order, key)) }
		for _, key := range slices.SortedFunc(maps.Keys(value), func(a, b string) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b)) }) {
			for _, part := range []any{key, value[key]} {
				child, err := yamlNode(part, key, order)
				if err != nil {
					return nil, err
				}
				node.Content = append(node.Content, child)
			}
		}
	case []any:
		node.Kind, node.Style = yaml.SequenceNode, yaml.FlowStyle
		length := 0
		for _, element := range value {
			child, err := yamlNode(element, "", order)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
			if length += len(child.Value) + 2; child.Kind != yaml.ScalarNode || length > 70 {
				node.Style = 0
			}
		}
	default:
		// Encode prints and parses its value to choose a style. No word that is longer than false needs quotes.
		if text, _ := value.(string); len(text) > len("false") && !strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLetter(r) }) {
			node.SetString(text)
			break
		}
		if err := node.Encode(value); err != nil {
			return nil, err
		}
		// CEL is full of quotes, which only a block leaves alone.
		if strings.HasSuffix(strings.ToLower(key), "expression") && node.Style != 0 && (len(node.Value) > len("false") || strings.Contains(node.Value, "'")) {
			node.Style = yaml.LiteralStyle
		}
	}
	return node, nil
}
