package trigger

import (
	"regexp"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lazyregexp"
)

func pattern(text string) func() *regexp.Regexp {
	return lazyregexp.New(text)
}

// These read the strings of a rule, in either language. They may find too much:
// that costs a write for each request, where too little would give a wrong result.
var (
	requestField = pattern(`\brequest\s*\.\s*\??"?(\w+)`)
	wholeRequest = pattern(`\brequest\s*([\[|),?:\]}]|\.\s*[*{\[])|^\s*request\s*$`)
	oldObject    = pattern(`\boldObject\b`)
	account      = pattern(`(^|[^.\w])serviceAccountName(space)?\b($|[^:])`)
	outside      = pattern(`\b(resource|http|globalContext|image|time)\s*\.\s*\w+\s*\(|\b(random|time_\w+)\s*\(|\bnamespaceObject\b`)
	varying      = pattern(`\b(random|time_\w+|time\s*\.\s*now)\s*\(|\bgenerateName\b`)
)

// anyText reports whether any string in tree, or a key with a variable, passes a test.
func anyText(tree any, test func(string) bool) bool {
	switch tree := tree.(type) {
	case string:
		return test(tree)
	case []any:
		return slices.ContainsFunc(tree, func(element any) bool { return anyText(element, test) })
	case doc.Object:
		for key, value := range tree {
			if strings.Contains(key, "{{") && test(key) || anyText(value, test) {
				return true
			}
		}
	}
	return false
}

func readsOld(text string) bool {
	return oldObject().MatchString(text) || wholeRequest().MatchString(text)
}

// readsRequest reports whether text names a part of the request that the stored object does not give.
func readsRequest(text string) bool {
	unstored := strings.Fields("operation userInfo roles clusterRoles options uid dryRun subResource requestSubResource requestKind requestResource")
	return readsOld(text) || account().MatchString(text) ||
		slices.ContainsFunc(requestField().FindAllStringSubmatch(text, -1), func(found []string) bool { return slices.Contains(unstored, found[1]) })
}

// hasField reports whether a field of one of these names, anywhere in tree, holds anything.
func hasField(tree any, names ...string) bool {
	for key, value := range doc.Get[doc.Object](tree) {
		if slices.Contains(names, key) && len(doc.Get[[]any](value))+len(doc.Get[doc.Object](value)) > 0 || hasField(value, names...) {
			return true
		}
	}
	return slices.ContainsFunc(doc.Get[[]any](tree), func(element any) bool { return hasField(element, names...) })
}
