package doc

import "go.yaml.in/yaml/v2"

// YAML writes any value that encodes as JSON as kubectl would. Unlike kubectl's library it does not
// parse that JSON as YAML, which fails at some control characters and at long keys.
func YAML(value any) ([]byte, error) {
	tree, err := From(value)
	if err != nil {
		return nil, err
	}
	return yaml.Marshal(tree)
}
