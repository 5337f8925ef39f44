package machine_test

import (
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/storage/inmem"
	"github.com/open-policy-agent/opa/v1/test/cases"
	"github.com/open-policy-agent/opa/v1/topdown"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/rego/builtin"
	"sanmon.dev/sanmon/internal/lang/rego/machine"
	"sanmon.dev/sanmon/internal/lang/rego/plan"
	"sanmon.dev/sanmon/internal/lang/rego/value"
)

const (
	agreed        = "same result"
	agreedOnError = "an error in OPA, and left to it"
	leftToOPA     = "a result in OPA, but left to it"
)

// TestOPACases runs the conformance cases in OPA's module on both evaluators.
func TestOPACases(t *testing.T) {
	for folder, version := range map[string]ast.RegoVersion{"v0": ast.RegoV0, "v1": ast.RegoV1} {
		t.Run(folder, func(t *testing.T) {
			t.Parallel()
			counts := map[string]int{}
			for _, c := range readCases(t, folder) {
				counts[runCase(t, c, version)]++
			}
			for _, outcome := range slices.Sorted(maps.Keys(counts)) {
				t.Logf("%5d %s", counts[outcome], outcome)
			}
			if counts[agreed] < 1500 || counts[leftToOPA] > 10 {
				t.Errorf("too few cases were decided by compiled code: %v", counts)
			}
		})
	}
}

func readCases(t *testing.T, folder string) []cases.TestCase {
	t.Helper()
	module, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/open-policy-agent/opa").Output()
	if err != nil {
		t.Fatal(err)
	}
	set, err := cases.Load(filepath.Join(strings.TrimSpace(string(module)), "v1", "test", "cases", "testdata", folder))
	if err != nil {
		t.Fatal(err)
	}
	return set.Cases
}

var (
	outside  = regexp.MustCompile(`http\.send|net\.lookup_ip_addr|\$ref`)
	volatile = regexp.MustCompile(`rand\.intn|uuid\.rfc4122|io\.jwt\.encode_sign`)
	place    = regexp.MustCompile(`^\S*:\d+: `)
)

func runCase(t *testing.T, c cases.TestCase, version ast.RegoVersion) (outcome string) {
	t.Helper()
	if text := c.Query + strings.Join(c.Modules, "\n"); outside.MatchString(text) || strings.Contains(text, "_schema") && outside.MatchString(fmt.Sprint(documents(c))) {
		return "not run: could reach the network"
	} else if volatile.MatchString(text) {
		return "not run: random"
	}
	compiler, err := compileCase(c, version)
	if err != nil {
		return "not run: OPA does not compile it as a rule"
	}
	input, data := documents(c)
	inventory := maps.Clone(data)
	for name := range data {
		if compiler.RuleTree.Find(ast.Ref{ast.DefaultRootDocument, ast.StringTerm(name)}) != nil {
			return "not run: rules and data share a path, as a template's cannot"
		}
		inventory[name] = value.FromAST(ast.NewTerm(ast.MustInterfaceToValue(data[name])))
	}
	if input != nil {
		inventory[inputKey] = value.FromAST(input)
	}
	root, now := ast.MustParseRef("data.wrapper.results"), time.Now()
	want, wantErr := interpret(t, compiler, root, input, data, now)

	readFromInventory(compiler)
	planned, err := plan.New(compiler, root, nil)
	if err != nil {
		return "falls back: " + place.ReplaceAllString(err.Error(), "")
	}
	got, err := machine.Compile(planned, true).Bind(nil).Members(t.Context(), machine.Input{Inventory: inventory, Now: func() time.Time { return now }})
	switch {
	case errors.Is(err, machine.ErrUndecided) && wantErr != nil:
		return agreedOnError
	case errors.Is(err, machine.ErrUndecided):
		return leftToOPA
	case err != nil || wantErr != nil || len(got)+len(want) > 0 && !cmp.Equal(got, want):
		t.Errorf("%s: %s\n%s\n got %v, %v\nwant %v, %v", c.Note, c.Query, strings.Join(c.Modules, "\n"), got, err, want, wantErr)
		return "different"
	}
	return agreed
}

func documents(c cases.TestCase) (input *ast.Term, data doc.Object) {
	data = doc.Object{}
	if c.Data != nil {
		data = *c.Data
	}
	if c.InputTerm != nil {
		input = ast.MustParseTerm(*c.InputTerm)
	} else if c.Input != nil {
		input = ast.NewTerm(ast.MustInterfaceToValue(*c.Input))
	}
	return input, data
}

// compileCase makes the query a set of its variables' values, each also as text.
func compileCase(c cases.TestCase, version ast.RegoVersion) (*ast.Compiler, error) {
	options := ast.ParserOptions{RegoVersion: version, Capabilities: builtin.Capabilities()}
	query, err := ast.ParseBodyWithOpts(c.Query, options)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, name := range query.Vars(ast.VarVisitorParams{SkipClosures: true, SkipRefCallHead: true}).Sorted() {
		if !name.IsWildcard() && !ast.ReservedVars.Contains(name) {
			names = append(names, string(name))
		}
	}
	values := "[" + strings.Join(names, ", ") + "]"
	wrapper := ast.MustParseModuleWithOpts(fmt.Sprintf("package wrapper\nresults[[%s, sprintf(`%%v`, [%[1]s])]] { true }", values), ast.ParserOptions{RegoVersion: ast.RegoV0})
	wrapper.Rules[0].Body = query
	modules := map[string]*ast.Module{"wrapper": wrapper}
	for i, text := range c.Modules {
		name := fmt.Sprint("module", i)
		if modules[name], err = ast.ParseModuleWithOpts(name, text, options); err != nil {
			return nil, err
		}
	}
	compiler := ast.NewCompiler().WithCapabilities(builtin.Capabilities())
	if compiler.Compile(modules); compiler.Failed() {
		return nil, compiler.Errors
	}
	return compiler, nil
}

func interpret(t *testing.T, compiler *ast.Compiler, root ast.Ref, input *ast.Term, data doc.Object, now time.Time) ([]any, error) {
	t.Helper()
	store := inmem.NewFromObject(data)
	results, err := topdown.NewQuery(ast.NewBody(ast.Equality.Expr(ast.NewTerm(root), ast.VarTerm("x")))).
		WithCompiler(compiler).WithStore(store).WithTransaction(storage.NewTransactionOrDie(t.Context(), store)).
		WithInput(input).WithTime(now).Run(t.Context())
	if err != nil {
		return nil, err
	}
	members, _ := value.Export(value.FromAST(results[0]["x"])).([]any)
	return members, nil
}

const inputKey = "the input"

// readFromInventory moves input and data to data.inventory, the one document of any shape that a plan can read.
func readFromInventory(compiler *ast.Compiler) {
	inventory := ast.MustParseRef("data.inventory")
	for _, module := range compiler.Modules {
		for _, rule := range module.Rules {
			ast.WalkTerms(rule, func(term *ast.Term) bool {
				ref, _ := term.Value.(ast.Ref)
				if ref.HasPrefix(ast.InputRootRef) {
					term.Value = inventory.Append(ast.StringTerm(inputKey)).Concat(ref[1:])
				} else if len(ref) > 1 && ref.HasPrefix(ast.DefaultRootRef) && !ref.HasPrefix(inventory) &&
					ast.IsScalar(ref[1].Value) && compiler.RuleTree.Find(ref[:2]) == nil {
					term.Value = inventory.Concat(ref[1:])
				}
				return false
			})
		}
	}
}
