package manifest

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	yaml11 "go.yaml.in/yaml/v2"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	// maxAliasedBytes is how much aliases may add to a document.
	maxAliasedBytes  = 16 << 20
	excessiveAliases = "YAML aliases expand this document beyond the limit"
)

// decodeYAML uses the YAML 1.1 library that kubectl uses, so that on, no and 0644
// mean what they will mean to the cluster.
func (c chunk) decodeYAML() (value any, repeated *policy.Diagnostic, err error) {
	if object, ok := readBlock(c.text); ok {
		return object, nil, nil
	}
	var raw any
	if err = c.decodeWhole(&raw, true); err != nil {
		if _, isTypeError := errors.AsType[*yaml11.TypeError](err); isTypeError {
			// Strict mode also objects to a key that overrides a merged one, which is legal.
			raw, repeated = nil, c.repeatedKey()
			err = c.decodeWhole(&raw, false)
		}
	}
	if err == nil {
		value, err = fromYAML(raw, 0)
	}
	if err != nil {
		return nil, nil, c.explain(err)
	}
	// The library counts the values that aliases repeat, but not their length. No byte of plain YAML comes to more than a value.
	if limit := len(c.text)*doc.ValueSize + maxAliasedBytes; strings.Contains(c.text, "*") && doc.Size(value, limit) > limit {
		return nil, nil, c.errorf(c.firstLine(), "%s", excessiveAliases)
	}
	return value, repeated, nil
}

// decodeWhole refuses text after the document. The library's Unmarshal stops there, and the rest would go unchecked.
func (c chunk) decodeWhole(raw *any, strict bool) error {
	decoder := yaml11.NewDecoder(strings.NewReader(c.text))
	decoder.SetStrict(strict)
	err := decoder.Decode(raw)
	if err == nil {
		if err = decoder.Decode(new(any)); err == nil {
			return errors.New("a second document starts after an unusual line break")
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func fromYAML(raw any, depth int) (any, error) {
	if depth > doc.MaxDepth {
		return nil, errors.New(doc.TooDeep)
	}
	switch raw := raw.(type) {
	case map[any]any:
		return objectFromYAML(raw, depth)
	case []any:
		list := make([]any, len(raw))
		for i, element := range raw {
			var err error
			if list[i], err = fromYAML(element, depth+1); err != nil {
				return nil, err
			}
		}
		return list, nil
	case int:
		return int64(raw), nil
	case uint64:
		return float64(raw), nil
	case float64:
		if math.IsInf(raw, 0) || math.IsNaN(raw) {
			return nil, fmt.Errorf("%v is not a JSON number; quote it", raw)
		}
		// On its way through JSON, 1.0 becomes 1.
		if raw == math.Trunc(raw) && math.Abs(raw) < math.MaxInt64 {
			return int64(raw), nil
		}
		return raw, nil
	case time.Time:
		return raw.Format(time.RFC3339Nano), nil
	default:
		return raw, nil
	}
}

func objectFromYAML(raw map[any]any, depth int) (doc.Object, error) {
	object := make(doc.Object, len(raw))
	for rawKey, rawValue := range raw {
		key, isString := rawKey.(string)
		if !isString {
			if rawKey == nil {
				return nil, errors.New("a key is null; quote it")
			}
			key = fmt.Sprint(rawKey)
		}
		// Which of the two counted would be left to chance.
		if _, taken := object[key]; taken {
			return nil, fmt.Errorf("duplicate key %q, written in two ways", key)
		}
		var err error
		if object[key], err = fromYAML(rawValue, depth+1); err != nil {
			return nil, err
		}
	}
	return object, nil
}
