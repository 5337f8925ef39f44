package cel

import (
	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"sanmon.dev/sanmon/internal/lang/cel/fast"
)

// LenientOrValue lets orValue take a plain value too, which it returns, as in all of Kyverno's
// environments. Unlike the standard one it evaluates its fallback eagerly, and its result is of type dyn.
func LenientOrValue() []celgo.EnvOption {
	expand := func(factory celgo.MacroExprFactory, target ast.Expr, args []ast.Expr) (ast.Expr, *celgo.Error) {
		return factory.NewCall(fast.LenientOrValue, target, args[0]), nil
	}
	choose := func(value, fallback ref.Val) ref.Val {
		switch optional, isOptional := value.(*types.Optional); {
		case !isOptional:
			return value
		case optional.HasValue():
			return optional.GetValue()
		default:
			return fallback
		}
	}
	return []celgo.EnvOption{
		celgo.Macros(celgo.ReceiverMacro("orValue", 1, expand)),
		celgo.Function(fast.LenientOrValue, celgo.Overload("lenient_or_value",
			[]*celgo.Type{celgo.DynType, celgo.DynType}, celgo.DynType, celgo.BinaryBinding(choose))),
	}
}
