package builtin

import (
	"math"
	"net/netip"
	"strconv"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/growth"
	"sanmon.dev/sanmon/internal/lang/rego/value"
	"sanmon.dev/sanmon/internal/policy"
)

// Predictor tells about how large a built-in's result will be. Operands of a wrong type count for nothing.
type Predictor func(a, b, c any) int

// FindPredictor returns nil for a built-in whose result is never much larger than its operands.
func FindPredictor(name string) Predictor {
	switch name {
	case "numbers.range":
		return func(from, to, _ any) int { return rangeSize(from, to, 1) }
	case "numbers.range_step":
		return func(from, to, step any) int { return rangeSize(from, to, max(float(step), 1)) }
	case "net.cidr_expand":
		return func(cidr, _, _ any) int {
			prefix, err := netip.ParsePrefix(textOf(cidr))
			if err != nil {
				return 0
			}
			return 4 * doc.ValueSize << min(prefix.Addr().BitLen()-prefix.Bits(), 24)
		}
	case "array.concat":
		return func(a, b, _ any) int {
			front, _ := a.([]any)
			back, _ := b.([]any)
			return (len(front) + len(back)) * doc.ValueSize
		}
	case "concat":
		return func(separator, parts, _ any) int {
			items, _ := unordered(parts)
			return growth.Join(items, textOf(separator))
		}
	case "split":
		return func(text, separator, _ any) int { return growth.Split(textOf(text), textOf(separator)) }
	case "replace":
		return func(text, old, with any) int { return growth.Replace(textOf(text), textOf(old), textOf(with)) }
	case "regex.replace":
		return func(text, pattern, with any) int {
			return growth.ReplaceMatches(textOf(pattern), textOf(text), textOf(with))
		}
	case "strings.replace_n":
		return func(pairs, text, _ any) int {
			size := len(textOf(text))
			olds, replacements := value.Entries(pairs)
			for i, old := range olds {
				size += strings.Count(textOf(text), textOf(old)) * len(textOf(replacements[i]))
			}
			return size
		}
	case "sprintf", "json.marshal", "yaml.marshal", "base64.encode", "base64url.encode", "hex.encode", "urlquery.encode":
		return func(a, b, _ any) int { return value.Size(a) + value.Size(b) }
	default:
		return nil
	}
}

func textOf(v any) string {
	text, _ := v.(string)
	return text
}

// float reads a number in any of its forms.
func float(v any) float64 {
	if _, isText := v.(string); isText {
		return 0
	}
	number, _ := strconv.ParseFloat(string(value.AppendText(nil, v)), 64) // What is no number counts as 0, and one too large as infinite.
	return number
}

func rangeSize(from, to any, step float64) int {
	// OPA takes several times a value's size for each number.
	size := math.Abs(float(to)-float(from)) / step * 4 * doc.ValueSize
	if size <= policy.MaxValueBytes {
		return int(size)
	}
	return math.MaxInt
}
