package expr

import (
	"slices"

	"sanmon.dev/sanmon/internal/schema"
)

// Checked returns e in a form that CEL's checker knows to be a boolean or a string, as the
// whole of a condition or a message must be. To the checker, what comes from an object is dyn.
func Checked(e *Expr, form schema.Form) *Expr {
	switch {
	case isChecked(e):
		return e
	case form == schema.String:
		return &Expr{Op: OpCall, Name: "string", Args: []*Expr{e}}
	default:
		return &Expr{Op: OpBinary, Name: "==", Args: []*Expr{e, Lit(true)}}
	}
}

func isChecked(e *Expr) bool {
	switch e.Op {
	case OpSelect, OpIndex, OpOrValue, OpParams, OpIdent:
		return false
	case OpNamed, OpNeeding:
		return isChecked(e.Args[0])
	case OpIf:
		return isChecked(e.Args[1]) && isChecked(e.Args[2])
	case OpBinary:
		return precedenceOf(e) == relation || slices.ContainsFunc(e.Args, isChecked)
	case OpCall, OpMethod:
		return e.Name != "dyn" && e.Name != "value" && e.Name != "orValue"
	}
	return true
}
