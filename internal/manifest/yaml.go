package manifest

import (
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	yaml11 "go.yaml.in/yaml/v2"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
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
		value, err = fromYAML(raw)
	}
	if err != nil {
		return nil, nil, c.explain(err)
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

func fromYAML(raw any) (any, error) {
	switch raw := raw.(type) {
	case map[any]any:
		return objectFromYAML(raw)
	case []any:
		list := make([]any, len(raw))
		for i, element := range raw {
			var err error
			if list[i], err = fromYAML(element); err != nil {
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

func objectFromYAML(raw map[any]any) (doc.Object, error) {
	object := make(doc.Object, len(raw))
	for rawKey, rawValue := range raw {
		key, isString := rawKey.(string)
		if !isString {
			if rawKey == nil {
				return nil, errors.New("a key is null; quote it")
			}
			key = fmt.Sprint(rawKey)
		}
		var err error
		if object[key], err = fromYAML(rawValue); err != nil {
			return nil, err
		}
	}
	return object, nil
}

var (
	yamlErrorLine = regexp.MustCompile(`^line (\d+): `)
	// An action at the start of a line or of a value. Inside quotes it is a Kyverno variable.
	templateAction = regexp.MustCompile(`^\s*(- +)?([\w./-]+: +)?\{\{`)
)

// explain puts the library's error on its line, and names the usual causes.
func (c chunk) explain(err error) policy.Diagnostic {
	cause, line := strings.TrimPrefix(err.Error(), "yaml: "), 0
	if found := yamlErrorLine.FindStringSubmatch(cause); found != nil {
		line, _ = strconv.Atoi(found[1])
		cause = cause[len(found[0]):]
	}
	if strings.Contains(cause, "<document start>") {
		// The library counts this fault's line from zero.
		line, cause = line+1, "text after the end of the document; check the indentation, or put --- before it"
	}
	for number, text := range numberedLines(c.text) {
		near := line == 0 || number >= line-1 && number <= line+1
		switch {
		case near && templateAction.MatchString(text):
			return c.errorf(number, "invalid YAML: {{ outside quotes; render a Helm template first, or quote a Kyverno variable")
		case near && strings.HasPrefix(strings.TrimLeft(text, " "), "\t"):
			return c.errorf(number, "invalid YAML: a tab in the indentation; use spaces")
		}
	}
	return c.errorf(max(line, c.firstLine()), "invalid YAML: %s", cause)
}
