// Package rego translates the Rego of a Gatekeeper template into CEL.
package rego

import "sanmon.dev/sanmon/internal/convert/form"

// Translate fills in the Validations of p from the Rego of the template in.Main, and may add
// to its Scope.Conditions. It notes on in what it refuses, and its quirks.
//
// It is called once for each constraint, with the scope and the parameters (defaults applied)
// filled in; in.Schemas(p.Scope) tells the kinds. Read input.parameters as expr.Params: the
// target puts the values in. To add a CEL half to the template it is called once, with an
// empty scope and Parameters that have only a Schema, and must then serve any constraint.
//
// The scope has DELETE only if the template lists that operation.
func Translate(in *form.Input, p *form.Policy) {
	in.Refuse("rego", in.Main.Location, "the Rego of %s cannot be converted", p.Name)
}
