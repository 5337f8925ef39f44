package expr

import (
	"iter"
	"slices"
)

// Equal reports whether two expressions are the same, the names of loop variables aside.
func Equal(a, b *Expr) bool { return equal(a, b, nil) }

func (e *Expr) equals(other *Expr) bool { return Equal(e, other) }

func equal(a, b *Expr, bound [][2]*string) bool {
	switch {
	case a == b && len(bound) == 0:
		return true
	case a.Op != b.Op:
		return false
	case a.Op == OpLocal:
		return a.binder == b.binder || slices.Contains(bound, [2]*string{a.binder, b.binder})
	case a.Name != b.Name || a.Literal != b.Literal || a.MayLack != b.MayLack:
		return false
	case a.Op == OpLoop:
		bound = append(slices.Clip(bound), [2]*string{a.Args[1].binder, b.Args[1].binder})
	case a.Op == OpNamed:
		bound = nil
	}
	return slices.EqualFunc(a.Args, b.Args, func(a, b *Expr) bool { return equal(a, b, bound) })
}

// Nodes yields e and all below it, the definitions of variables included, children first.
func (e *Expr) Nodes() iter.Seq[*Expr] {
	return func(yield func(*Expr) bool) { e.Contains(func(node *Expr) bool { return !yield(node) }) }
}

// Contains reports whether one of [Expr.Nodes] passes test.
func (e *Expr) Contains(test func(*Expr) bool) bool {
	return slices.ContainsFunc(e.Args, func(arg *Expr) bool { return arg.Contains(test) }) || test(e)
}

// Replace puts replacement wherever e has old, and simplifies again.
func Replace(e, old, replacement *Expr) *Expr {
	return Rewrite(e, func(node *Expr) *Expr {
		if Equal(node, old) {
			return replacement
		}
		return nil
	})
}

// Rewrite offers each node, parents first, to change, which returns what takes its
// place or nil to go on into its children. What changed is simplified again.
func Rewrite(e *Expr, change func(*Expr) *Expr) *Expr {
	if changed := change(e); changed != nil {
		return changed
	}
	return e.With(each(e.Args, func(arg *Expr) *Expr { return Rewrite(arg, change) })...)
}

// With returns e with other Args, simplified again.
func (e *Expr) With(args ...*Expr) *Expr {
	if slices.Equal(args, e.Args) {
		return e
	}
	changed := *e
	changed.Args = args
	switch e.Op {
	case OpNamed:
		// What has come down to nothing takes its checks with it.
		if args[0].Optional() || args[0].isEmpty() || args[0].Is(true) || args[0].Is(false) {
			return args[0]
		}
	case OpSelect, OpIndex:
		return access(&changed)
	case OpPresent:
		return args[0].Present()
	case OpOrValue:
		return args[0].Or(args[1])
	case OpLoop:
		return loop(e.Name, args[0], args[1], args[2:]...)
	case OpNot:
		return Not(args[0])
	case OpAnd, OpOr:
		return junction(e.Op, args)
	case OpBinary:
		return Binary(args[0], e.Name, args[1])
	case OpIf:
		return If(args[0], args[1], args[2])
	}
	return fold(&changed)
}

// Inline puts their definitions in place of the variables that pass test.
func Inline(e *Expr, test func(variable *Expr) bool) *Expr {
	return Rewrite(e, func(node *Expr) *Expr {
		if node.Op == OpNamed && test(node) {
			return Inline(node.Args[0], test)
		}
		return nil
	})
}

// InlineAll returns e without variables.
func InlineAll(e *Expr) *Expr { return Inline(e, func(*Expr) bool { return true }) }
