package rego

import (
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"sanmon.dev/sanmon/internal/lang/rego/builtin"
)

const (
	hookName = "hook"
	// The hook turns violations into pairs that sort and collapse as Gatekeeper's results do.
	hook = `package hook
responses contains [object.get(r, "details", {}), r.msg] if data.template.violation[r]`
)

func dataRef(keys ...string) ast.Ref {
	ref := ast.Ref{ast.VarTerm("data")}
	for _, key := range keys {
		ref = append(ref, ast.StringTerm(key))
	}
	return ref
}

func responsesRef() ast.Ref { return dataRef(hookName, "responses") }

// check parses a template, holds it to Gatekeeper's limits and runs OPA's compiler on it.
func check(source Source) (*ast.Compiler, error) {
	version := ast.RegoV0
	if source.V1 {
		version = ast.RegoV1
	}
	hookModule, err := ast.ParseModuleWithOpts(hookName, hook, ast.ParserOptions{RegoVersion: ast.RegoV1, Capabilities: builtin.Capabilities()})
	if err != nil {
		return nil, located(err, MainModule)
	}
	modules := map[string]*ast.Module{hookName: hookModule}
	var faults Errors
	for i, text := range append([]string{source.Module}, source.Libs...) {
		lib := MainModule + i
		module, err := ast.ParseModuleWithOpts(moduleName(lib), text, ast.ParserOptions{RegoVersion: version, Capabilities: builtin.Capabilities()})
		if err != nil {
			faults = append(faults, located(err, lib)...)
			continue
		}
		faults = slices.Concat(faults, placePackage(module, lib), checkImports(module), checkData(module), checkNesting(module))
		modules[moduleName(lib)] = module
	}
	if len(faults) > 0 {
		return nil, faults
	}
	compiler := ast.NewCompiler().WithCapabilities(builtin.Capabilities())
	if compiler.Compile(modules); compiler.Failed() {
		return nil, located(compiler.Errors, MainModule)
	}
	walkRefs(compiler, func(ref ast.Ref) {
		if len(ref) == 2 && builtin.ReachesNetwork(ref.String()) {
			faults = append(faults, errorAt(ref[0].Location, "%s is not supported: Rego may reach the network only through %s", ref, builtin.ExternalData))
		}
	})
	if len(faults) > 0 {
		return nil, faults
	}
	return compiler, nil
}

// placePackage moves the main module to data.template, and checks where a library is.
func placePackage(module *ast.Module, lib int) Errors {
	if lib != MainModule {
		if path := module.Package.Path; len(path) < 3 || !path.HasPrefix(dataRef("lib")) {
			return Errors{errorAt(module.Package.Location, "the package of a library must lie below data.lib, and %s does not", path)}
		}
		return nil
	}
	module.Package.Path = dataRef("template")
	if !slices.ContainsFunc(module.Rules, func(rule *ast.Rule) bool { return rule.Head.Name == "violation" }) {
		return Errors{{Lib: lib, Message: "invalid rego: missing required rules: [violation]"}}
	}
	return nil
}

func checkImports(module *ast.Module) (faults Errors) {
	for _, imported := range module.Imports {
		path, _ := imported.Path.Value.(ast.Ref)
		if !path.HasPrefix(dataRef("lib")) && !path.HasPrefix(ast.Ref{ast.FutureRootDocument}) && !path.HasPrefix(ast.Ref{ast.RegoRootDocument}) {
			faults = append(faults, errorAt(imported.Location, "bad import %s: only data.lib, future.keywords and rego.v1 may be imported", imported.Path))
		}
	}
	return faults
}

func checkData(module *ast.Module) (faults Errors) {
	for _, rule := range module.Rules {
		ast.WalkRefs(rule, func(ref ast.Ref) bool {
			if ref.HasPrefix(dataRef()) && !ref.HasPrefix(dataRef("lib")) && !ref.HasPrefix(dataRef("inventory")) {
				faults = append(faults, errorAt(ref[0].Location, "disallowed ref %s: only data.inventory and data.lib may be read", ref))
			}
			return false
		})
	}
	return faults
}

func rulesOf(compiler *ast.Compiler) (rules []*ast.Rule) {
	for _, name := range slices.Sorted(maps.Keys(compiler.Modules)) {
		rules = append(rules, compiler.Modules[name].Rules...)
	}
	return rules
}

// walkRefs visits every reference in the compiled rules, the names of called functions included.
func walkRefs(compiler *ast.Compiler, visit func(ast.Ref)) {
	for _, rule := range rulesOf(compiler) {
		ast.WalkRefs(rule, func(ref ast.Ref) bool {
			visit(ref)
			return false
		})
	}
}
