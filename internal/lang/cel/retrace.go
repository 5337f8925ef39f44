package cel

import (
	"errors"
	"fmt"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
	"k8s.io/apiserver/pkg/cel/lazy"

	"sanmon.dev/sanmon/internal/policy"
)

// mostRetraced bounds the loop elements whose conditions one evaluation shows.
const mostRetraced = 2000

// decide runs a program, and if that is traced also shows how it came to its value.
func (a *Activation) decide(program *Program, wanted interest) (value any, estimate uint64, err error) {
	if program.clauses == nil {
		return a.run(program, wanted)
	}
	return a.runTraced(program, wanted)
}

// runTraced takes the value from the ordinary run. The parts are evaluated after it, and charge nothing.
func (a *Activation) runTraced(program *Program, wanted interest) (value any, estimate uint64, err error) {
	c := program.clauses
	end := c.whole.Begin()
	value, estimate, err = a.run(program, wanted)
	r := &retrace{clauses: c, activation: a, program: program, elementsLeft: mostRetraced}
	root, repeatable := c.checked.Expr(), !program.effects && !errors.Is(err, policy.ErrBudget) && a.machine.Context.Err() == nil
	if repeatable {
		r.descend(root, nil)
	}
	held, isBool := value.(bool)
	step := policy.Step{Truth: policy.TruthOf(held, err), Err: err}
	switch {
	case err == errUnworded && repeatable: //nolint:errorlint // It is never wrapped.
		_, step.Err = r.eval(root, nil)
	case err != nil:
	case program.isVariable:
		computed, isVerbatim := value.(verbatim)
		if !isVerbatim {
			computed.value = Value{value, program.env}.Ref()
		}
		step = policy.Step{Facts: []policy.Fact{factOf(c.whole.Text, computed.value, nil)}}
	case !isBool:
		step.Truth = ""
	}
	if repeatable && c.whole.Branches != 0 {
		step.Facts = r.facts(root, nil)
	}
	end(step)
	return value, estimate, err
}

// retrace walks an expression the way that its evaluation went.
type retrace struct {
	*clauses
	activation   *Activation
	program      *Program
	elementsLeft int
	// element is what a loop has just bound. The next condition shows it.
	element []policy.Fact
}

// visit returns the truth of e, or nothing if it is neither a clause nor asked for.
func (r *retrace) visit(e ast.Expr, locals *local, asked bool) policy.Truth {
	clause, element := r.parts[e.ID()], r.element
	if clause == nil {
		if r.descend(e, locals); !asked {
			return ""
		}
		value, err := r.eval(e, locals)
		return policy.TruthOf(value == types.True, err)
	}
	r.element = nil
	end := clause.Begin()
	r.descend(e, locals)
	value, err := r.eval(e, locals)
	truth := policy.TruthOf(value == types.True, err)
	end(policy.Step{Truth: truth, Err: err, Facts: append(element, r.facts(e, locals)...)})
	return truth
}

func (r *retrace) descend(e ast.Expr, locals *local) {
	switch {
	case isCall(e, operators.LogicalAnd), isCall(e, operators.LogicalOr):
		for _, term := range terms(e) {
			if r.visit(term, locals, true) == policy.TruthOf(isCall(e, operators.LogicalOr), nil) {
				return
			}
		}
	case isCall(e, operators.Conditional):
		switch args := operands(e); r.visit(args[0], locals, true) {
		case policy.True:
			r.visit(args[1], locals, false)
		case policy.False:
			r.visit(args[2], locals, false)
		}
	case isBinding(e):
		binding := e.AsComprehension()
		r.visit(binding.AccuInit(), locals, false)
		value, _ := r.eval(binding.AccuInit(), locals)
		r.visit(binding.Result(), &local{binding.AccuVar(), value, locals}, false)
	case e.Kind() == ast.ComprehensionKind:
		r.loop(e, locals)
	default:
		for _, operand := range operands(e) {
			r.visit(operand, locals, false)
		}
	}
}

func (r *retrace) loop(e ast.Expr, locals *local) {
	loop := e.AsComprehension()
	r.visit(loop.IterRange(), locals, false)
	collection, _ := r.eval(loop.IterRange(), locals)
	iterable, isIterable := collection.(traits.Iterable)
	if !isIterable {
		return
	}
	defer func() { r.element = nil }()
	predicate, decisive := quantified(e)
	for i, elements := 0, iterable.Iterator(); elements.HasNext() == types.True && r.elementsLeft > 0; i++ {
		r.elementsLeft--
		inner := &local{loop.IterVar(), elements.Next(), locals}
		r.element = []policy.Fact{factOf(inner.name, inner.value, nil)}
		if loop.HasIterVar2() {
			second := inner.value
			if mapping, isMap := collection.(traits.Mapper); isMap {
				second = mapping.Get(inner.value)
			} else {
				inner.value = types.Int(i)
			}
			r.element = []policy.Fact{factOf(inner.name, inner.value, nil), factOf(loop.IterVar2(), second, nil)}
			inner = &local{loop.IterVar2(), second, inner}
		}
		if predicate == nil {
			r.visit(loop.LoopStep(), inner, false)
		} else if r.visit(predicate, inner, true) == decisive {
			return
		}
	}
}

// facts returns the operands of a condition that is not made of others.
func (r *retrace) facts(e ast.Expr, locals *local) (facts []policy.Fact) {
	if isConnective(e) {
		return nil
	}
	below := operands(e)
	switch {
	case isCall(e, operators.LogicalNot):
		return r.facts(below[0], locals)
	case e.Kind() == ast.ComprehensionKind:
		below = below[:1]
	case e.Kind() == ast.SelectKind && !e.AsSelect().IsTestOnly():
		return nil
	}
	for _, operand := range below {
		if text, written := r.text(operand); written && !isConstant(operand) && operand.Kind() != ast.IdentKind {
			value, err := r.eval(operand, locals)
			facts = append(facts, factOf(text, value, err))
		}
	}
	return facts
}

func factOf(name string, value ref.Val, err error) policy.Fact {
	if optional, ok := value.(*types.Optional); err != nil || ok && !optional.HasValue() {
		return policy.Fact{Name: name, Absent: true}
	}
	converted, err := Document(value)
	if err != nil {
		converted = fmt.Sprintf("a value of type %s", value.Type().TypeName())
	}
	return policy.Fact{Name: name, Value: converted}
}

func (r *retrace) eval(e ast.Expr, locals *local) (ref.Val, error) {
	if r.plans[e.ID()] == nil {
		part, err := r.program.planTree(ast.NewCheckedAST(ast.NewAST(e, r.checked.SourceInfo()), r.checked.TypeMap(), r.checked.ReferenceMap()))
		if err != nil {
			return types.WrapErr(err), err
		}
		r.plans[e.ID()] = part
	}
	value, _, err := r.plans[e.ID()].ContextEval(r.activation.machine.Context, &retracedNames{referenceNames{activation: r.activation, program: r.program}, locals})
	if err != nil {
		return types.WrapErr(err), err
	}
	return value, nil
}

// local is a loop's variable, and those around it.
type local struct {
	name  string
	value ref.Val
	outer *local
}

// retracedNames has only the variables that the evaluation needed, so that looking changes nothing.
type retracedNames struct {
	names  referenceNames
	locals *local
}

func (*retracedNames) Parent() interpreter.Activation { return nil }

func (n *retracedNames) ResolveName(name string) (any, bool) {
	for l := n.locals; l != nil; l = l.outer {
		if l.name == name {
			return l.value, true
		}
	}
	if name != variablesName {
		return n.names.ResolveName(name)
	}
	a, variables := n.names.activation, lazy.NewMapValue(types.NewObjectType(variablesTypeName))
	for _, v := range n.names.program.scope {
		variables.Append(v.name, func(*lazy.MapValue) ref.Val {
			known := a.known(v)
			if known == nil {
				return types.NewErr("variables.%s was not needed", v.name)
			}
			if known.err != nil {
				return types.NewErr("variables.%s could not be evaluated", v.name)
			}
			return a.referenceVariable(v)
		})
	}
	return variables, true
}
