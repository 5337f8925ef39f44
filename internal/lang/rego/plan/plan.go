// Package plan turns the output of OPA's compiler into steps without unification:
// it is settled for each variable where it gets its value, and for each reference
// whether it looks up or loops.
//
// Rego has no recursion, so every variable of a template has one fixed slot.
package plan

// Plan computes one document.
type Plan struct {
	Root *Rule
	// Slots is the number of variables.
	Slots int
}

// Rule is all the definitions of one document or function.
type Rule struct {
	// Params are variables.
	Params []*Expr
	Value  *Expr
	// Facts are those of a call, leaving its arguments aside.
	Facts
	signature *Signature
}

// Op says what an [Expr] computes.
type Op uint8

// The operations.
const (
	// Constant is Value.
	Constant Op = iota
	// Variable is the content of Slot. All uses of a variable are the same *Expr.
	Variable
	// Input, Review, Parameters and Inventory are the documents of an evaluation.
	Input
	Review
	Parameters
	Inventory
	// Index is Args[0][Args[1]].
	Index
	// Stored is an Index into OPA's store, where an integer also finds the field that it spells.
	Stored
	// Call is the built-in Name. A relation gives the array of all its results.
	Call
	// Apply is Rule's value for Args.
	Apply
	// Array, Set and Object hold either Args or the Heads of every solution of Clauses.
	// For an object those are keys and values in turn.
	Array
	Set
	Object
	// Tree and TreeOfSets nest objects. Args[0] is a set of arrays of one length: keys,
	// then the value there or a member of the set there.
	Tree
	TreeOfSets
	// Single is the one head that all solutions of Clauses must agree on.
	Single
)

// Expr has one value, or is undefined. It is undefined if one of Args is.
type Expr struct {
	Op      Op
	Args    []*Expr
	Value   any
	Slot    int
	Name    string
	Rule    *Rule
	Clauses []*Clause
	Facts
}

// Lifetime is how long an expression keeps its value.
type Lifetime uint8

// The lifetimes, from long to short.
const (
	// PerConstraint is for what depends on parameters at most.
	PerConstraint Lifetime = iota
	// PerEvaluation is for what depends on the review, the inventory or a volatile built-in.
	PerEvaluation
	// PerUse is for what depends on a loop or on a function's arguments.
	PerUse
)

// Facts is what is known of an expression before it runs.
type Facts struct {
	Lifetime Lifetime
	// MayFail is set if it can end the evaluation with a conflict. It must then run
	// at least wherever OPA would run it, or an error would turn into an answer.
	MayFail        bool
	ReadsInventory bool
}

func (f Facts) with(other Facts) Facts {
	return Facts{max(f.Lifetime, other.Lifetime), f.MayFail || other.MayFail, f.ReadsInventory || other.ReadsInventory}
}

// Role says when a clause of a [Single] runs.
type Role uint8

// The roles.
const (
	// Always is an ordinary definition.
	Always Role = iota
	// Else runs if the clauses back to the last ordinary one had no solution.
	Else
	// Default comes last, and runs if no clause had a solution.
	Default
)

// Clause yields Heads for each solution of Body.
type Clause struct {
	Role  Role
	Body  Body
	Heads []*Expr
}

// Body is steps that must all succeed, in order.
type Body []*Step

// Action says what a [Step] does.
type Action uint8

// The actions.
const (
	// Bind sets Value to Expr.
	Bind Action = iota
	// Test succeeds if Expr is defined and not false.
	Test
	// Each succeeds once for each Key and Value of the collection Expr.
	Each
	// Not succeeds if Body has no solution.
	Not
	// Watch is Body, and tells Decided whether that succeeds.
	Watch
)

// Step is one action of a body.
type Step struct {
	Action Action
	Expr   *Expr
	// Key and Value are variables, or nil where nobody reads them.
	Key, Value *Expr
	// Only, if set on an Each, is the one key that the steps after it will accept.
	Only    *Expr
	Body    Body
	Decided func(held bool)
}

// MayFail reports whether any step may fail.
func (b Body) MayFail() (fails bool) {
	b.walk(func(e *Expr) { fails = fails || e.MayFail })
	return fails
}

// loops counts the steps that may succeed more than once.
func (b Body) loops() (count int) {
	for _, step := range b {
		if step.Action == Each && step.Only == nil {
			count++
		} else if step.Action == Watch {
			count += step.Body.loops()
		}
	}
	return count
}

// walk visits every expression that the steps read, but does not enter rules.
func (b Body) walk(visit func(*Expr)) {
	for _, step := range b {
		step.Expr.walk(visit)
		step.Only.walk(visit)
		step.Body.walk(visit)
	}
}

func (e *Expr) walk(visit func(*Expr)) {
	if e == nil {
		return
	}
	visit(e)
	for _, arg := range e.Args {
		arg.walk(visit)
	}
	for _, clause := range e.Clauses {
		clause.Body.walk(visit)
		for _, head := range clause.Heads {
			head.walk(visit)
		}
	}
}
