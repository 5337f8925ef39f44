package fast

import (
	"strings"

	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"k8s.io/apiserver/pkg/cel/library"

	"sanmon.dev/sanmon/internal/doc"
)

// The costs here are upper bounds of what kube-apiserver's environment charges.
// Strings are measured in bytes, not code points, and fractions are rounded up.
const (
	listCost   = common.ListCreateBaseCost
	mapCost    = common.MapCreateBaseCost
	structCost = common.StructCreateBaseCost
)

func sizeOf(value any) uint64 {
	switch value := value.(type) {
	case string:
		return uint64(len(value))
	case bool, nil, int64:
		return 1
	case []any:
		return uint64(len(value))
	case doc.Object:
		return uint64(len(value))
	case some:
		return max(1, sizeOf(value.value))
	case types.String:
		return uint64(len(value))
	case traits.Sizer:
		size, _ := value.Size().(types.Int)
		return uint64(size)
	case *types.Optional:
		if value.HasValue() {
			return max(1, sizeOf(value.GetValue()))
		}
	}
	return 1
}

// scanCost is for reading size characters. It is at least 1, the cost of an unresolved overload.
func scanCost(size uint64) uint64 { return size/10 + 1 }

func regexCost(text, pattern uint64) uint64 { return scanCost(text+1) * (pattern/4 + 1) }

// costFunction bounds the cost of a call.
type costFunction func(args []ref.Val, result ref.Val) uint64

func costOf(function, overload string) costFunction {
	if cost := extensionCost(overload); cost != nil {
		return cost
	}
	standard := standardCost(overload)
	return func(args []ref.Val, result ref.Val) uint64 {
		if cost := (*library.CostEstimator)(nil).CallCost(function, overload, args, result); cost != nil {
			return *cost
		}
		return standard(args, result)
	}
}

func standardCost(overload string) costFunction {
	switch overload {
	case overloads.StartsWithString, overloads.EndsWithString, overloads.StringToBytes, overloads.BytesToString,
		overloads.ExtQuoteString, overloads.ExtFormatString, overloads.AddString, overloads.AddBytes,
		overloads.LessString, overloads.GreaterString, overloads.LessEqualsString, overloads.GreaterEqualsString,
		overloads.LessBytes, overloads.GreaterBytes, overloads.LessEqualsBytes, overloads.GreaterEqualsBytes:
		return func(args []ref.Val, _ ref.Val) uint64 {
			var size uint64
			for _, arg := range args {
				size += sizeOf(arg)
			}
			return scanCost(size)
		}
	case overloads.InList:
		return func(args []ref.Val, _ ref.Val) uint64 { return sizeOf(args[1]) }
	case overloads.Matches, overloads.MatchesString:
		return func(args []ref.Val, _ ref.Val) uint64 { return regexCost(sizeOf(args[0]), sizeOf(args[1])) }
	case overloads.ContainsString:
		return func(args []ref.Val, _ ref.Val) uint64 { return scanCost(sizeOf(args[0])) * scanCost(sizeOf(args[1])) }
	}
	return func([]ref.Val, ref.Val) uint64 { return 1 }
}

// extensionCost covers cel-go's list, set and regex libraries, which bring their own trackers.
// Some panic on an argument of the wrong type, so such a call is left to them.
func extensionCost(overload string) costFunction {
	allPairs := func(list ref.Val) uint64 {
		if _, ok := list.(traits.Lister); !ok {
			return abandoned
		}
		return product(product(sizeOf(list), sizeOf(list)), 21)/10 + 2 + listCost
	}
	switch {
	case overload == "list_slice", overload == "lists_range", overload == "list_reverse":
		return func(_ []ref.Val, result ref.Val) uint64 { return sizeOf(result) + 1 + listCost }
	case overload == "list_flatten":
		return func(args []ref.Val, _ ref.Val) uint64 { return sizeOf(args[0]) + 1 + listCost }
	case overload == "list_flatten_int":
		return func(args []ref.Val, _ ref.Val) uint64 {
			depth, ok := args[1].(types.Int)
			if !ok {
				return abandoned
			}
			return product(sizeOf(args[0]), uint64(max(depth, 1))) + 1 + listCost
		}
	case overload == "list_distinct", strings.HasPrefix(overload, "list_") && strings.HasSuffix(overload, "_sort"):
		return func(args []ref.Val, _ ref.Val) uint64 { return allPairs(args[0]) }
	case strings.HasSuffix(overload, "_sortByAssociatedKeys"):
		return func(args []ref.Val, _ ref.Val) uint64 { return allPairs(args[1]) }
	case strings.HasPrefix(overload, "regex_"):
		return func(args []ref.Val, result ref.Val) uint64 {
			return regexCost(sizeOf(args[0]), sizeOf(args[1])+1) + sizeOf(result) + 2 + listCost
		}
	case strings.HasPrefix(overload, "list_sets_"):
		return func(args []ref.Val, _ ref.Val) uint64 { return 2*product(sizeOf(args[0]), sizeOf(args[1])) + 1 }
	}
	return nil
}

// product multiplies sizes, and stays at a figure far above the limit where it would overflow.
func product(a, b uint64) uint64 {
	const huge = 1 << 28
	return min(a, huge) * min(b, huge)
}
