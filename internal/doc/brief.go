package doc

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Brief writes a value on one line, for people. An object's name comes first, so that it survives a cut.
func Brief(value any) string {
	var parts []string
	switch value := value.(type) {
	case nil:
		return "null"
	case string:
		return strconv.Quote(value)
	case []any:
		for _, element := range value {
			parts = append(parts, Brief(element))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case Object:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if part := key + ": " + Brief(value[key]); key == "name" {
				parts = slices.Insert(parts, 0, part)
			} else {
				parts = append(parts, part)
			}
		}
		return "{" + strings.Join(parts, ", ") + "}"
	default:
		return fmt.Sprint(value)
	}
}
