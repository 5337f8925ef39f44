package condition

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyverno/pattern"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
)

// membership is AnyIn, AllIn, AnyNotIn or AllNotIn. Members are compared as text.
type membership struct{ all, negated bool }

func (m membership) holds(key, value any) bool {
	switch keys := key.(type) {
	case nil, doc.Object:
		return false
	case []any:
		return m.holdsForList(keys, value)
	default:
		found, valid := contains(value, text(key))
		return valid && found != m.negated
	}
}

func (m membership) holdsForList(keys []any, value any) bool {
	var members []any
	switch typed := value.(type) {
	case nil, doc.Object:
		return false
	case []any:
		members = typed
	case string:
		if len(keys) == 1 && text(keys[0]) == typed {
			return !m.negated
		}
		if pattern.IsRange(typed) {
			return m.holdsForRange(keys, typed)
		}
		var valid bool
		if members, valid = membersOf(typed); !valid {
			return false
		}
	default:
		if m.all {
			return false
		}
		members = []any{value}
	}
	return m.quantify(keys, func(key string) bool { return resemblesAny(members, key) != m.negated })
}

func (m membership) holdsForRange(keys []any, span string) bool {
	if m.negated && !m.all {
		// Text that is no size is not inside the range, and yet not outside it.
		outside := pattern.CompileScalar(strings.Replace(span, "-", "!-", 1))
		return m.quantify(keys, func(key string) bool { return outside.Match(key) })
	}
	inside := pattern.CompileScalar(span)
	return m.quantify(keys, func(key string) bool { return inside.Match(key) != m.negated })
}

func (m membership) quantify(keys []any, holds func(key string) bool) bool {
	for _, key := range keys {
		if holds(text(key)) != m.all {
			return !m.all
		}
	}
	return m.all
}

// contains looks for one key in a list, or in text that is a wildcard, a range or a JSON list.
func contains(value any, key string) (found, valid bool) {
	switch value := value.(type) {
	case []any:
		return resemblesAny(value, key), true
	case string:
		if glob.Match(value, key) {
			return true, true
		}
		if pattern.IsRange(value) {
			inside := pattern.CompileScalar(value)
			return inside.Match(key), true
		}
		members, valid := membersOf(value)
		return hasText(members, key), valid
	default:
		return false, false
	}
}

// resemblesAny lets either side be the wildcard, as Kyverno does.
func resemblesAny(members []any, key string) bool {
	for _, member := range members {
		if member := text(member); glob.Match(member, key) || glob.Match(key, member) {
			return true
		}
	}
	return false
}

func hasText(members []any, key string) bool {
	return slices.ContainsFunc(members, func(member any) bool { return text(member) == key })
}

// membersOf reads text that is JSON as a list of strings, and other text as one member.
func membersOf(value string) (members []any, valid bool) {
	if !json.Valid([]byte(value)) {
		return []any{value}, true
	}
	return jsonStrings(value)
}

func jsonStrings(value string) ([]any, bool) {
	var members []string
	err := json.Unmarshal([]byte(value), &members)
	return doc.List(members), err == nil
}

// legacyMembership is In or NotIn. With a list as key it compares exactly, and NotIn means "not all in".
func legacyMembership(negated bool) operator {
	return func(key, value any) bool {
		keys, keyIsList := key.([]any)
		members, valid := value.([]any)
		if _, isObject := key.(doc.Object); isObject || key == nil {
			return false
		}
		if written, isText := value.(string); isText {
			if keyIsList && len(keys) == 1 && text(keys[0]) == written {
				return true
			}
			if !keyIsList && glob.Match(written, text(key)) {
				return !negated
			}
			members, valid = jsonStrings(written)
			if !keyIsList {
				return valid && hasText(members, text(key)) != negated
			}
		}
		if !keyIsList {
			return valid && resemblesAny(members, text(key)) != negated
		}
		for _, member := range members {
			_, isText := member.(string)
			valid = valid && isText
		}
		allIn := membership{all: true}.quantify(keys, func(key string) bool { return hasText(members, key) })
		return valid && allIn != negated
	}
}

// text prints a member. A whole number has the same digits whether it was computed or read.
func text(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case int64:
		return strconv.FormatInt(value, 10)
	case float64:
		if value == math.Trunc(value) && math.Abs(value) < math.MaxInt64 {
			return strconv.FormatInt(int64(value), 10)
		}
	}
	return fmt.Sprint(value)
}
