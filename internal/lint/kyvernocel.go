package lint

import (
	"regexp"
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"

	"sanmon.dev/sanmon/internal/doc"
)

func (d *document) inspectKyvernoCEL() {
	if d.kind == "PolicyException" {
		d.inspectCELException()
		return
	}
	validates := strings.HasSuffix(d.kind, "ValidatingPolicy")
	if validates && len(d.entries(spec("validations"))) == 0 {
		d.report(NeverFails, spec("validations"), "the policy has no validations", "Add one.")
	}
	// Kyverno answers an error in such a policy with a denial.
	if path := spec("failurePolicy"); validates && (d.get(spec("validationActions")) == nil || d.denies()) && d.text(path) == "Ignore" {
		d.report(FailOpen, path, "with failurePolicy: Ignore, a request that gets no answer in time is admitted unchecked", "Write Fail.")
	}
	if d.text(spec("evaluation", "mode")) == "JSON" {
		d.inspectCEL(spec("variables"), spec("matchConditions"), spec("validations"))
		return
	}
	s := d.checkResources(spec("matchConstraints"))
	d.checkWildcard(s)
	edited := s
	if targets := spec("targetMatchConstraints"); d.get(targets) != nil {
		edited = d.checkResources(targets)
		edited.open = edited.open || len(edited.types) == 0
	}
	d.inspectBody(s, edited)
	d.checkCELAutogen()
	for _, e := range d.expressions(spec()) {
		e.each(func(part ast.Expr) { d.checkKyvernoCall(e, part) })
	}
	if d.get(spec("generate")) != nil {
		d.checkGenerators()
	}
}

func (d *document) checkKyvernoCall(e expression, part ast.Expr) {
	switch function, args := callOf(part); function {
	case operators.Equals, operators.NotEquals:
		// kube-apiserver evaluates a match condition first, and has null there.
		hasNull := args[0].AsLiteral() == types.NullValue || args[1].AsLiteral() == types.NullValue
		if name := args[0].AsIdent() + args[1].AsIdent(); (name == "oldObject" || name == "object") && hasNull && !slices.Contains(e.at, "matchConditions") {
			d.report(CELQuirk, e.at, "in Kyverno an absent "+name+" is an empty map, never null", "Test request.operation.")
		}
	case "orValue":
		text := e.text(args[0])
		if args[0].Kind() != ast.SelectKind || strings.ContainsAny(text, "?(") || strings.HasPrefix(text, "variables.") || slices.Contains(d.reported[d.At(e.at)], CELQuirk) {
			return
		}
		if !d.says(e.at, "?"+args[0].AsSelect().FieldName()) && !d.says(e.at, "has("+text) {
			d.report(CELQuirk, e.at, "orValue does not guard "+text+": a missing key before it is still an error", "Select the optional fields with .? as in a.?b.orValue(c).")
		}
	}
}

// checkGenerators goes by the kinds and resources that the policy's code names.
func (d *document) checkGenerators() {
	resources := strings.ToLower(strings.Join(privilegedKinds(), "s|")) + "s"
	named := regexp.MustCompile(`kind["']?:\s*(?:dyn\()?["']?(\w+)|["'](secrets|` + resources + `)["']`)
	for _, list := range []doc.Path{spec("variables"), spec("generate")} {
		d.eachText(list, func(at doc.Path, text string) {
			for _, found := range named.FindAllStringSubmatch(text, -1) {
				for _, kind := range append(privilegedKinds(), "Secret") {
					// A binding names more kinds, in its subjects and its roleRef.
					if (found[1] == kind || found[2] == strings.ToLower(kind)+"s") && !slices.Contains(d.reported[d.At(at)], PrivilegedWrite) {
						d.checkGenerated(at, kind, found[2] != "")
					}
				}
			}
		})
	}
}
