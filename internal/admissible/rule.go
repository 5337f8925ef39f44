package admissible

import (
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/schema"
)

//go:embed rules.txt
var rulesText string

// rule is one word of rules.txt, which explains the notation.
type rule struct {
	scope      route
	premises   []term
	conclusion term
}

type relation uint8

const (
	set relation = iota
	unset
	absent
	lone
	atMost
	below
)

type term struct {
	text     string
	relation relation
	route    route
	// values narrow set and unset; bound is the other side of a comparison.
	values []any
	bound  route
}

var rules = sync.OnceValue(func() map[string][]rule {
	abbreviations := strings.NewReplacer(
		"CONTAINERS", "containers|initContainers|ephemeralContainers",
		"SOURCES", "nfs|hostPath|csi|gcePersistentDisk|awsElasticBlockStore|iscsi|glusterfs|rbd|flexVolume|cinder|cephfs|flocker|fc|"+
			"azureFile|azureDisk|vsphereVolume|quobyte|photonPersistentDisk|portworxVolume|scaleIO|storageos")
	table := map[string][]rule{}
	for typeName, word := range schema.Entries(abbreviations.Replace(rulesText)) {
		if word != "" {
			table[typeName] = append(table[typeName], parseRules(word)...)
		}
	}
	return table
})

func parseRules(word string) []rule {
	if left, right, ok := strings.Cut(word, "<=>"); ok {
		return slices.Concat(parseRules(left+"=>"+right), parseRules(right+"=>"+left))
	}
	var parsed rule
	if scope, rest, ok := strings.Cut(word, ":"); ok {
		parsed.scope, word = parseRoute(scope), rest
	}
	if premises, rest, ok := strings.Cut(word, "=>"); ok {
		for premise := range strings.SplitSeq(premises, "&") {
			parsed.premises = append(parsed.premises, parseTerm(premise))
		}
		word = rest
	}
	if members, ok := strings.CutPrefix(word, "one("); ok {
		some := parsed
		some.conclusion, parsed.conclusion = parseTerm(strings.TrimSuffix(members, ")")), parseTerm("lone("+members)
		return []rule{some, parsed}
	}
	parsed.conclusion = parseTerm(word)
	return []rule{parsed}
}

func parseTerm(text string) term {
	if members, ok := strings.CutPrefix(text, "lone("); ok {
		members = strings.TrimSuffix(members, ")")
		return term{text: "at most one of " + members, relation: lone, route: parseRoute(members)}
	}
	if left, right, ok := strings.Cut(text, "<="); ok {
		return term{text: text, relation: atMost, route: parseRoute(left), bound: parseRoute(right)}
	}
	if left, right, ok := strings.Cut(text, "<"); ok {
		return term{text: text, relation: below, route: parseRoute(left), bound: parseRoute(right)}
	}
	if rest, ok := strings.CutPrefix(text, "!!"); ok {
		return term{text: "no " + rest, relation: absent, route: parseRoute(rest)}
	}
	parsed := term{text: text}
	if rest, negated := strings.CutPrefix(text, "!"); negated {
		parsed, text = term{text: "no " + rest, relation: unset}, rest
	}
	path, values, narrowed := strings.Cut(text, "=")
	parsed.route = parseRoute(path)
	if narrowed {
		// A string that looks like a number, such as a quantity, matches too.
		parsed.values = slices.Concat(schema.Literals(values), doc.List(strings.Split(values, "|")))
	}
	return parsed
}

func (r *rule) brokenBy(object doc.Object) bool {
	for i := range r.premises {
		if !r.premises[i].holds(object) {
			return false
		}
	}
	return !r.conclusion.holds(object)
}

func (r *rule) check(object doc.Object) error {
	broken := r.scope.reaches(object, func(found any) bool {
		scoped, ok := found.(doc.Object)
		return ok && r.brokenBy(scoped)
	})
	if !broken {
		return nil
	}
	cause := "needs " + r.conclusion.text
	for _, premise := range r.premises {
		cause += ", given " + premise.text
	}
	if r.scope != nil {
		return fmt.Errorf("%s %s", strings.Join(r.scope[0], " or "), cause)
	}
	return errors.New(cause)
}

func (t *term) holds(object doc.Object) bool {
	switch t.relation {
	case set:
		return t.finds(object, isSet)
	case unset:
		return !t.finds(object, isSet)
	case absent:
		return !t.finds(object, func(value any) bool { return value != nil })
	case lone:
		members := 0
		return !slices.ContainsFunc(t.route[0], func(key string) bool {
			if isSet(object[key]) {
				members++
			}
			return members > 1
		})
	default:
		return !t.route.reaches(object, func(value any) bool {
			return t.bound.reaches(object, func(bound any) bool { return t.exceeds(value, bound) })
		})
	}
}

// finds looks for one of the term's values or, if it has none, for a field that counts.
func (t *term) finds(object doc.Object, counts func(any) bool) bool {
	if t.values != nil {
		return t.route.reaches(object, func(value any) bool { return slices.Contains(t.values, value) })
	}
	last := len(t.route) - 1
	return t.route[:last].reaches(object, func(found any) bool {
		owner, _ := found.(doc.Object)
		return slices.ContainsFunc(t.route[last], func(key string) bool { return counts(owner[key]) })
	})
}

func (t *term) exceeds(value, bound any) bool {
	if amounts, ok := value.(doc.Object); ok {
		return slices.ContainsFunc(sortedKeys(amounts), func(key string) bool { return t.exceeds(amounts[key], doc.Get[any](bound, key)) })
	}
	a, aOK := schema.QuantityOf(value)
	b, bOK := schema.QuantityOf(bound)
	return aOK && bOK && (a.Cmp(b) > 0 || t.relation == below && a.Cmp(b) == 0)
}
