package gatekeeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper/provider"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/rego"
	"sanmon.dev/sanmon/internal/policy"
)

type regoSource struct {
	Rego    string   `json:"rego"`
	Libs    []string `json:"libs"`
	Version string   `json:"version"`
}

// compileRego compiles the code whose fields stand at path. It returns nil if it reported an error.
func (d *dialect) compileRego(build *policy.Build, source *policy.Source, path doc.Path, code regoSource) *logic {
	if !build.OneOf(source, path.Child("version"), code.Version, "v0", "v1") {
		return nil
	}
	program, err := rego.Compile(rego.Source{Module: code.Rego, Libs: code.Libs, V1: code.Version == "v1"}, rego.Options{Probe: build.Probe})
	if err != nil {
		reportRego(build, source, path, err)
		return nil
	}
	traceRego(build, source, path, code, program)
	reads := program.Reads()
	compiled := &logic{executor: policy.GatekeeperRego, location: source.At(path.Child("rego")), reads: regoReads(program)}
	// Code that passes the whole review around reads the Namespace only if it also names it.
	if _, read := reads.Review.Field("namespaceObject"); read && strings.Contains(code.Rego+strings.Join(code.Libs, ""), "namespaceObject") {
		compiled.namespaceReader = "input.review.namespaceObject"
	}
	_, readsUser := reads.Review.Field("userInfo")
	compiled.reads.User = readsUser && strings.Contains(code.Rego+strings.Join(code.Libs, ""), "userInfo")
	review := briefReview
	if slices.ContainsFunc(reads.Review.Paths(), func(read doc.Path) bool { return len(read) == 0 || !slices.Contains(briefFields(), read[0]) }) {
		review = wholeReview
	}
	compiled.bind = func(constraint doc.Object) judge {
		query := program.Bind(doc.Get[any](constraint, "spec", "parameters"))
		return func(ctx context.Context, request *policy.Request) policy.Outcome {
			input := rego.Input{Review: review(request), Now: request.World.Now}
			if reads.Inventory {
				input.Inventory = request.World.Cluster.Inventory()
			}
			if !reads.ExternalData {
				return regoOutcome(query.Violations(ctx, input))
			}
			calls := externalCalls{builtin: &d.externalData, world: request.World}
			input.ExternalData = calls.answer
			violations, err := query.Violations(ctx, input)
			return regoOutcome(violations, cmp.Or(calls.refusal, err))
		}
	}
	return compiled
}

func regoOutcome(violations []rego.Violation, err error) policy.Outcome {
	if err != nil {
		return policy.Failed(err)
	}
	if len(violations) == 0 {
		return policy.Outcome{Decision: policy.Allow}
	}
	findings := make([]policy.Finding, len(violations))
	for i, found := range violations {
		findings[i] = policy.Finding{Message: found.Message, Details: found.Details}
	}
	return violation(findings)
}

func regoReads(program *rego.Program) policy.Reads {
	reads := program.Reads()
	fields := doc.Select()
	for _, key := range []string{"object", "oldObject"} {
		if below, read := reads.Review.Field(key); read {
			fields = fields.Union(below)
		}
	}
	kinds := reads.Kinds
	if reads.ExternalData {
		kinds = append(slices.Clip(kinds), provider.Kind().GroupKind())
	}
	_, readsUID := reads.Review.Field("uid")
	return policy.Reads{
		Fields: fields, Kinds: kinds, Inventory: reads.Inventory, Network: reads.ExternalData,
		Cacheable: program.Fallback() != "" && reads.Deterministic && !readsUID,
	}
}

// externalCalls answers external_data for one evaluation.
type externalCalls struct {
	builtin *provider.Builtin
	world   *policy.World
	// refusal is kept here because to Rego a built-in that fails is merely undefined, which passes.
	refusal error
}

func (c *externalCalls) answer(ctx context.Context, argument any) (any, error) {
	var call struct {
		Provider string   `json:"provider"`
		Keys     []string `json:"keys"`
	}
	if err := doc.Into(argument, &call); err != nil {
		return nil, err
	}
	value, err := c.builtin.Call(ctx, c.world, call.Provider, call.Keys)
	c.refusal = cmp.Or(c.refusal, err)
	return value, err
}

// reportRego puts each fault on its own line of the file.
func reportRego(build *policy.Build, source *policy.Source, path doc.Path, err error) {
	faults, _ := errors.AsType[rego.Errors](err)
	if len(faults) == 0 {
		faults = rego.Errors{{Lib: rego.MainModule, Message: err.Error()}}
	}
	for _, fault := range faults {
		module := path.Child("rego")
		if fault.Lib != rego.MainModule {
			module = path.Child("libs").Index(fault.Lib)
		}
		diagnostic := policy.Diagnostic{Location: source.At(module), Message: fmt.Sprintf("%s: %s", module, fault.Message)}
		// Rego of several lines is written in YAML as a block, which starts below its key.
		isBlock := strings.Contains(doc.Get[string](source.Object, module...), "\n") && filepath.Ext(source.Location.File) != ".json"
		if isBlock && diagnostic.Location.Line > 0 {
			diagnostic.Location.Line += fault.Line
		} else if fault.Line > 0 {
			diagnostic.Message = fmt.Sprintf("%s: line %d: %s", module, fault.Line, fault.Message)
		}
		build.Diagnostics = append(build.Diagnostics, diagnostic)
	}
}
