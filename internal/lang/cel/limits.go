package cel

import (
	"slices"
	"strings"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/decls"
	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/cel/fast"
	"sanmon.dev/sanmon/internal/lang/growth"
	"sanmon.dev/sanmon/internal/policy"
)

// A cost limit does not bound memory: some environments have none, replace is charged for its
// input alone, and + on two dyn strings costs 1. So every expression also has a limit of size.

// haltIfTooLarge ends the evaluation as the cost limit does, so that no || or && can absorb it.
func haltIfTooLarge(size int) {
	if size > policy.MaxValueBytes {
		panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded, Message: policy.ErrValueTooLarge.Error()})
	}
}

// heldName resolves to the *int that counts what a run on cel-go has made. No author can write it.
const heldName = "@held"

// measureCalls has each call count its result, but for those that only fetch what exists.
func (e *builtEnvironment) measureCalls(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	if call, ok := step.(interpreter.InterpretableCall); ok && !slices.Contains(e.effects, call.Function()) {
		return measuredCall{call}, nil
	}
	return step, nil
}

type measuredCall struct{ interpreter.InterpretableCall }

func (c measuredCall) Eval(names interpreter.Activation) ref.Val {
	return c.Exec(interpreter.AsFrame(names))
}

func (c measuredCall) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	found, _ := frame.ResolveName(heldName)
	held, running := found.(*int)
	if !running {
		// The planner is folding a constant.
		return c.InterpretableCall.Exec(frame)
	}
	before := *held
	result := c.InterpretableCall.Exec(frame)
	after := before + fast.Made(c.Function(), result)
	switch result.(type) {
	case types.Bool, types.Int, types.Uint, types.Double, types.String, types.Bytes:
		// What the arguments made is garbage now.
		*held = after
	default:
		*held = max(*held, after)
	}
	haltIfTooLarge(*held)
	return result
}

// predictor tells about how large a function's result will be. Arguments of a wrong type count for nothing.
type predictor func(args ...ref.Val) int

// findPredictor returns nil for a function whose result is never much larger than its arguments.
func findPredictor(function string) predictor {
	switch function {
	case "replace":
		return func(args ...ref.Val) int { return growth.Replace(textAt(args, 0), textAt(args, 1), textAt(args, 2)) }
	case "regex.replace":
		return func(args ...ref.Val) int {
			return growth.ReplaceMatches(textAt(args, 1), textAt(args, 0), strings.ReplaceAll(textAt(args, 2), `\`, "$"))
		}
	case "split":
		return func(args ...ref.Val) int { return growth.Split(textAt(args, 0), textAt(args, 1)) }
	case "join":
		return func(args ...ref.Val) int {
			return deepSize(args[0], doc.ValueSize+len(textAt(args, 1)), policy.MaxValueBytes)
		}
	case "format", "json.marshal":
		return func(args ...ref.Val) int { return deepSize(args[len(args)-1], doc.ValueSize, policy.MaxValueBytes) }
	case "quantity", "isQuantity":
		// This allows about a million digits, which take milliseconds.
		return func(args ...ref.Val) int { return 64 * growth.Exponent(textAt(args, 0)) }
	default:
		return nil
	}
}

func textAt(args []ref.Val, i int) string {
	if i >= len(args) {
		return ""
	}
	text, _ := args[i].(types.String)
	return string(text)
}

// deepSize is [doc.Size] for a value of cel-go, with perValue bytes for each value.
func deepSize(value ref.Val, perValue, limit int) int {
	size := perValue
	switch value := value.(type) {
	case types.String:
		size += len(value)
	case types.Bytes:
		size += len(value)
	case *types.Optional:
		if value.HasValue() {
			return deepSize(value.GetValue(), perValue, limit)
		}
	case traits.Iterable:
		mapping, isMap := value.(traits.Mapper)
		for elements := value.Iterator(); size <= limit && elements.HasNext() == types.True; {
			element := elements.Next()
			if size += deepSize(element, perValue, limit-size); isMap {
				size += deepSize(mapping.Get(element), perValue, limit-size)
			}
		}
	}
	return size
}

// predictGrowth declares the functions that have a predictor again, so that they ask it first.
func predictGrowth(env *celgo.Env) (*celgo.Env, error) {
	var options []celgo.EnvOption
	for name, function := range env.Functions() {
		predict := findPredictor(name)
		if predict == nil {
			continue
		}
		bindings, err := function.Bindings()
		if err != nil {
			return nil, err
		}
		for _, overload := range function.OverloadDecls() {
			at := slices.IndexFunc(bindings, func(binding *functions.Overload) bool { return binding.Operator == overload.ID() })
			if at < 0 {
				continue
			}
			declare := celgo.Overload
			if overload.IsMemberFunction() {
				declare = celgo.MemberOverload
			}
			// Type guards stay on unless both declarations switch them off.
			options = append(options, celgo.Function(name, decls.DisableTypeGuards(true),
				declare(overload.ID(), overload.ArgTypes(), overload.ResultType(), predict.before(bindings[at]))))
		}
	}
	return apply(env, options...)
}

// before keeps the binding's form, on which it depends how many arguments cel-go evaluates after a failing one.
func (predict predictor) before(binding *functions.Overload) celgo.OverloadOpt {
	switch {
	case binding.Unary != nil:
		return celgo.UnaryBinding(func(a ref.Val) ref.Val {
			haltIfTooLarge(predict(a))
			return binding.Unary(a)
		})
	case binding.Binary != nil:
		return celgo.BinaryBinding(func(a, b ref.Val) ref.Val {
			haltIfTooLarge(predict(a, b))
			return binding.Binary(a, b)
		})
	default:
		return celgo.FunctionBinding(func(args ...ref.Val) ref.Val {
			haltIfTooLarge(predict(args...))
			return binding.Function(args...)
		})
	}
}
