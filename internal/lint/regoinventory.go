package lint

import (
	"github.com/open-policy-agent/opa/v1/ast"
	kubeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/lazyregexp"
)

var apiVersion = lazyregexp.New(`^([a-z0-9.-]+/)?v\d\w*$`)

// checkInventory finds the look-ups at which nothing is ever stored. They are undefined, which is no error.
func (c *regoCode) checkInventory() {
	inventory := ast.DefaultRootRef.Append(ast.StringTerm("inventory"))
	for _, rule := range c.rules {
		ast.WalkExprs(rule, func(expr *ast.Expr) bool {
			for _, term := range termsOf(expr) {
				if ref, _ := term.Value.(ast.Ref); ref.HasPrefix(inventory) {
					if fault := c.inventoryFault(ref[len(inventory):]); fault != "" {
						c.reportAt(RegoQuirk, c.locate(expr.Location), fault+", so this finds nothing in data.inventory",
							`Look in cluster[apiVersion][kind][name] or namespace[namespace][apiVersion][kind][name], with an apiVersion such as "apps/v1".`)
					}
				}
			}
			return false
		})
	}
}

func (c *regoCode) inventoryFault(keys ast.Ref) string {
	text := func(i int) string {
		if i >= len(keys) {
			return ""
		}
		key, _ := keys[i].Value.(ast.String)
		return string(key)
	}
	scope := text(0)
	depth, isScope := map[string]int{"cluster": 1, "namespace": 2}[scope]
	version, kind := text(depth), kubeschema.FromAPIVersionAndKind(text(depth), text(depth+1)).GroupKind()
	switch known := c.types.ForKind(kind); {
	case version == "":
	case !isScope:
		return quote(scope) + " is neither cluster nor namespace"
	case !apiVersion().MatchString(version):
		return quote(version) + " is not an apiVersion"
	case known.Versions != nil && known.Namespaced != (scope == "namespace"):
		return "no " + kind.Kind + " is stored under " + scope
	case known.Versions == nil && kind.Kind != "" && isClosed(kind.Group):
		return version + " has no kind " + kind.Kind
	}
	return ""
}
