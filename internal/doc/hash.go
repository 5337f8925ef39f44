package doc

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"
)

// Digest identifies a value.
type Digest [sha256.Size]byte

// Hash returns a digest that two values share only if they are the same,
// down to the type of their numbers. An absent field differs from a null one.
func Hash(value any) Digest {
	return sha256.Sum256(appendCanonical(make([]byte, 0, 1024), value))
}

func appendCanonical(b []byte, value any) []byte {
	switch value := value.(type) {
	case Object:
		keys := make([]string, 0, 16)
		for key := range value {
			keys = append(keys, key)
		}
		slices.Sort(keys)
		b = binary.AppendUvarint(append(b, '{'), uint64(len(keys)))
		for _, key := range keys {
			b = appendCanonical(appendSized(b, key), value[key])
		}
		return b
	case []any:
		b = binary.AppendUvarint(append(b, '['), uint64(len(value)))
		for _, element := range value {
			b = appendCanonical(b, element)
		}
		return b
	case string:
		return appendSized(append(b, '"'), value)
	case int64:
		return binary.AppendVarint(append(b, 'i'), value)
	case float64:
		return binary.AppendUvarint(append(b, 'd'), math.Float64bits(value))
	case bool:
		if value {
			return append(b, 't')
		}
		return append(b, 'f')
	case nil:
		return append(b, 'n')
	default:
		panic("doc: a value that is not JSON is in the tree")
	}
}

func appendSized(b []byte, text string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}
