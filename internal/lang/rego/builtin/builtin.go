// Package builtin calls Rego's built-in functions on document trees.
package builtin

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/metrics"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/topdown/builtins"
	"github.com/open-policy-agent/opa/v1/types"

	"sanmon.dev/sanmon/internal/lang/rego/value"
)

// ExternalData is the name of Gatekeeper's own built-in.
const ExternalData = "external_data"

// Declaration returns a built-in's declaration, or nil if there is none of that name.
func Declaration(name string) *ast.Builtin {
	if name == ExternalData {
		return &ast.Builtin{Name: name, Decl: types.NewFunction(types.Args(types.A), types.A), Nondeterministic: true}
	}
	return ast.BuiltinMap[name]
}

// Capabilities returns what OPA may parse, compile and call. The caller must not change it.
var Capabilities = sync.OnceValue(func() *ast.Capabilities {
	allowed := ast.CapabilitiesForThisVersion()
	allowed.Builtins = append(allowed.Builtins, Declaration(ExternalData))
	// No host at all: the JSON Schema built-ins would otherwise fetch a remote $ref.
	allowed.AllowNet = []string{}
	return allowed
})

// ReachesNetwork reports whether a built-in of OPA exists to call other hosts.
func ReachesNetwork(name string) bool {
	return name == ast.HTTPSend.Name || name == ast.NetLookupIPAddr.Name
}

// Volatile reports whether the same arguments can give another result later.
func Volatile(name string) bool {
	switch name {
	case ast.JWTDecodeVerify.Name, ast.CryptoX509ParseAndVerifyCertificates.Name, ast.CryptoX509ParseAndVerifyCertificatesWithOptions.Name:
		return true // They check an expiry date.
	}
	declaration := Declaration(name)
	return declaration != nil && declaration.Nondeterministic
}

// Shortcut is a built-in of up to three arguments, written for its usual operands.
// For all others it returns false, and OPA's implementation decides.
type Shortcut func(a, b, c any) (result any, handled bool)

// FindShortcut returns a built-in's shortcut, or nil. Each place of call should have its own.
func FindShortcut(name string) Shortcut {
	for _, find := range []func(string) Shortcut{comparison, arithmetic, typeCheck, collection, text} {
		if shortcut := find(name); shortcut != nil {
			return shortcut
		}
	}
	return nil
}

// Bridge calls OPA's implementations during one evaluation.
type Bridge struct{ shared topdown.BuiltinContext }

// NewBridge returns a bridge whose clock stands at now.
func NewBridge(ctx context.Context, now time.Time) *Bridge {
	return &Bridge{topdown.BuiltinContext{
		Context:      ctx,
		Cancel:       Cancellation(ctx),
		Metrics:      metrics.NoOp(),
		Seed:         rand.Reader,
		Time:         ast.NumberTerm(json.Number(strconv.FormatInt(now.UnixNano(), 10))),
		Cache:        builtins.Cache{},
		Capabilities: Capabilities(),
	}}
}

// Call returns a built-in's result. As in Gatekeeper, a faulty argument only makes
// it undefined; an error is one that ends the evaluation.
func (b *Bridge) Call(implementation topdown.BuiltinFunc, args []any) (result any, defined bool, err error) {
	err = implementation(b.shared, value.Terms(args), func(term *ast.Term) error {
		result, defined = value.FromAST(term), true
		return nil
	})
	if _, halt := errors.AsType[topdown.Halt](err); halt {
		return nil, false, err
	}
	return result, defined, b.shared.Context.Err()
}

// Cancellation lets OPA see that ctx has ended.
func Cancellation(ctx context.Context) topdown.Cancel { return cancellation(ctx.Err) }

type cancellation func() error

func (cancellation) Cancel()           {}
func (c cancellation) Cancelled() bool { return c() != nil }
