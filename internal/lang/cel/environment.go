// Package cel compiles and evaluates the CEL expressions of policies.
//
// An [Environment] says what expressions may refer to, and is shared by all policies.
// A [Compiler] turns the expressions of one policy into [Program]s. An [Activation]
// evaluates programs for one request, and holds their variables and their budget:
//
//	compiler := cel.NewCompiler(cel.Kubernetes(cel.Declarations{Params: true}), build.Probe)
//	err := compiler.Variable("containers", "object.spec.containers")
//	program, err := compiler.Compile("size(variables.containers) < 5", celgo.BoolType)
//	...
//	activation := cel.Start(ctx, cel.NewInput(request), cel.EvaluationBudget)
//	defer activation.Release()
//	value, err := activation.Eval(program)
package cel

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/interpreter"
	"k8s.io/apimachinery/pkg/util/version"
	admissioncel "k8s.io/apiserver/pkg/admission/plugin/cel"
	apiservercel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/common"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/apiserver/pkg/cel/library"
	"k8s.io/apiserver/pkg/cel/mutation"

	"sanmon.dev/sanmon/internal/lang/cel/fast"
)

// The names that an [Input] gives values to.
const (
	objectName          = "object"
	oldObjectName       = "oldObject"
	paramsName          = "params"
	requestName         = "request"
	namespaceName       = "namespaceObject"
	authorizerName      = "authorizer"
	requestResourceName = "authorizer.requestResource"
	variablesName       = "variables"
)

// Environment is the variables and functions that expressions may use, `variables`
// among them. It costs nothing until the first expression is compiled, and some
// milliseconds then, so make it once for all policies. It is safe for concurrent use.
type Environment struct {
	// kubernetes selects kube-apiserver's libraries, cost accounting and error texts.
	kubernetes bool
	extensions []Extension
	built      func() (*builtEnvironment, error)
}

// Extension is what a dialect adds to an environment.
type Extension struct {
	// Options returns declarations and libraries. It is called on first use.
	Options func() []celgo.EnvOption
	// Globals gives values to the variables that Options declares, beyond those of an
	// [Input]. A value is a document value or a ref.Val, and is asked for on each use.
	// A function that needs the context or the request's world gets them by being a
	// method of such a value.
	Globals map[string]Global
	// Effects names the functions or variables, as they were declared, that do I/O or change
	// something. An expression that mentions one is never evaluated a second time.
	Effects []string
	// CostLimit folds constants and holds each expression and variable to [ExpressionBudget], as a
	// [Kubernetes] environment does anyway, but with no budget for a group and with bare error texts.
	CostLimit bool
}

// Global returns the value of a variable. It must not keep input.
type Global func(ctx context.Context, input *Input) any

// Declarations switches on the optional parts of kube-apiserver's environment.
type Declarations struct {
	// Params declares params.
	Params bool
	// Authorizer declares authorizer and authorizer.requestResource.
	Authorizer bool
	// Patches adds the Object and JSONPatch types, and jsonpatch.escapeKey.
	Patches bool
}

// Kubernetes returns the environment of kube-apiserver's stored admission policies. Its
// programs are held to the cost limits, and fail with the texts, of kube-apiserver.
// Equal declarations give the same environment.
func Kubernetes(declarations Declarations) *Environment {
	return kubernetesEnvironments()[declarations]
}

var kubernetesEnvironments = sync.OnceValue(func() map[Declarations]*Environment {
	environments := map[Declarations]*Environment{}
	for bits := range 8 {
		declarations := Declarations{Params: bits&1 != 0, Authorizer: bits&2 != 0, Patches: bits&4 != 0}
		environments[declarations] = newEnvironment(true, []Extension{{Options: declarations.options, Effects: []string{authorizerName, requestResourceName, "check"}}})
	}
	return environments
})

func (d Declarations) options() []celgo.EnvOption {
	options := []celgo.EnvOption{admissionVariables()}
	if d.Params {
		options = append(options, celgo.Variable(paramsName, celgo.DynType))
	}
	if d.Authorizer {
		options = append(options, celgo.Variable(authorizerName, library.AuthorizerType), celgo.Variable(requestResourceName, library.ResourceCheckType))
	}
	if d.Patches {
		options = append(options, PatchTypes())
	}
	return options
}

// NewEnvironment returns standard CEL with `variables` and the extensions. Its programs
// have no cost limit unless an extension sets one, and fail with cel-go's bare texts.
func NewEnvironment(extensions ...Extension) *Environment { return newEnvironment(false, extensions) }

// Extend returns a new environment with all that e has, and the extensions.
func (e *Environment) Extend(extensions ...Extension) *Environment {
	return newEnvironment(e.kubernetes, slices.Concat(e.extensions, extensions))
}

func newEnvironment(kubernetes bool, extensions []Extension) *Environment {
	e := &Environment{kubernetes: kubernetes, extensions: extensions}
	e.built = sync.OnceValues(e.build)
	return e
}

// admissionVariables declares object, oldObject, request and namespaceObject with
// kube-apiserver's types. It replaces the type registry, so celgo.Types must come before it.
func admissionVariables() celgo.EnvOption {
	return func(env *celgo.Env) (*celgo.Env, error) {
		request, namespace := admissioncel.BuildRequestType(), admissioncel.BuildNamespaceType()
		provider := apiservercel.NewDeclTypeProvider(request, namespace)
		provider.SetRecognizeKeywordAsFieldName(true)
		options, err := provider.EnvOptions(env.CELTypeProvider())
		if err != nil {
			return nil, err
		}
		return apply(env, append(options,
			celgo.Variable(objectName, celgo.DynType), celgo.Variable(oldObjectName, celgo.DynType),
			celgo.Variable(requestName, request.CelType()), celgo.Variable(namespaceName, namespace.CelType()))...)
	}
}

// PatchTypes declares the Object and JSONPatch types, and jsonpatch.escapeKey.
func PatchTypes() celgo.EnvOption {
	return func(env *celgo.Env) (*celgo.Env, error) {
		return apply(env, common.ResolverEnvOption(&mutation.DynamicTypeResolver{}), library.JSONPatch())
	}
}

func apply(env *celgo.Env, options ...celgo.EnvOption) (*celgo.Env, error) {
	for _, option := range options {
		var err error
		if env, err = option(env); err != nil {
			return nil, err
		}
	}
	return env, nil
}

type builtEnvironment struct {
	env        *celgo.Env
	kubernetes bool
	variables  *variablesProvider
	globals    map[string]Global
	effects    []string
	library    *fast.Library
}

func (e *Environment) build() (*builtEnvironment, error) {
	built := &builtEnvironment{kubernetes: e.kubernetes, globals: map[string]Global{}, variables: &variablesProvider{}}
	var options []celgo.EnvOption
	limited := false
	for _, extension := range e.extensions {
		if extension.Options != nil {
			options = append(options, extension.Options()...)
		}
		maps.Copy(built.globals, extension.Globals)
		limited = limited || extension.CostLimit
		built.effects = append(built.effects, extension.Effects...)
	}
	options = append(options, built.variables.declare, adaptDocuments, predictGrowth, celgo.EnableMacroCallTracking())
	if limited {
		options = append(options, celgo.Lib(costLimit{}))
	}
	extend := celgo.NewEnv
	if e.kubernetes {
		// Stored expressions may use every library, whichever version is named here.
		extend = environment.MustBaseEnvSet(version.MajorMinor(1, 31)).StoredExpressionsEnv().Extend
	}
	var err error
	if built.env, err = extend(options...); err == nil {
		built.library, err = fast.NewLibrary(built.env, e.kubernetes || limited)
	}
	if err != nil {
		return nil, fmt.Errorf("building the CEL environment: %w", err)
	}
	return built, nil
}

func adaptDocuments(env *celgo.Env) (*celgo.Env, error) {
	return celgo.CustomTypeAdapter(&fast.Adapter{Others: env.CELTypeAdapter()})(env)
}

// costLimit is the program options of kube-apiserver without its libraries.
type costLimit struct{}

func (costLimit) CompileOptions() []celgo.EnvOption { return nil }

func (costLimit) ProgramOptions() []celgo.ProgramOption {
	return []celgo.ProgramOption{
		celgo.EvalOptions(celgo.OptOptimize), celgo.CostLimit(uint64(ExpressionBudget)),
		celgo.CostTracking(&library.CostEstimator{}), celgo.CostTrackerOptions(interpreter.PresenceTestHasCost(false)),
	}
}
