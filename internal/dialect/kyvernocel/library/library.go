// Package library is the CEL functions that Kyverno adds to those of Kubernetes.
//
// The declarations are shared by all policies. Whatever reaches outside the request
// is a method of a variable, such as `resource`, that a [Host] supplies.
package library

import (
	"slices"
	"strconv"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"
	kubernetes "k8s.io/apiserver/pkg/cel/library"

	lang "sanmon.dev/sanmon/internal/lang/cel"
)

// Profile says which kind of policy an environment is for.
type Profile struct {
	// Namespaced policies cannot name a namespace when they read or generate objects.
	Namespaced bool
	// Generating policies have `generator`, and may mix types in a literal list or map.
	Generating bool
}

// Options returns all that a policy has beyond standard CEL.
func Options(profile Profile) []cel.EnvOption {
	options := slices.Concat(
		[]cel.EnvOption{
			cel.DefaultUTCTimeZone(true), cel.CrossTypeNumericComparisons(true), cel.OptionalTypes(),
			ext.Bindings(), ext.Encoders(), ext.Lists(ext.ListsVersion(3)), ext.Math(), ext.Protos(), ext.Sets(),
			ext.Strings(ext.StringsVersion(2)), ext.Regex(ext.RegexVersion(1)), ext.TwoVarComprehensions(),
			kubernetes.CIDR(), kubernetes.Format(), kubernetes.IP(), kubernetes.Lists(), kubernetes.Regex(),
			kubernetes.URLs(), kubernetes.Quantity(), kubernetes.SemverLib(kubernetes.SemverVersion(1)),
			variables,
		},
		lang.LenientOrValue(), encodingFunctions(), valueFunctions(), timeFunctions(), imageFunctions(),
		resourceFunctions(profile.Namespaced), httpFunctions(), globalFunctions(),
	)
	if profile.Generating {
		return append(options, generatorFunctions(profile.Namespaced)...)
	}
	return append(options, cel.ExtendedValidations())
}

// Effects lists the functions that reach outside the process, or generate.
func Effects() []string {
	return strings.Fields("Get get List list Post post GetMetadata getMetadata Apply apply")
}

// overload is one signature and its code. cel-go checks the types of the arguments before the call.
type overload struct {
	parameters []*cel.Type
	result     *cel.Type
	call       func(args ...ref.Val) ref.Val
}

// fromString is the overload of a function of one string.
func fromString(result *cel.Type, call func(string) ref.Val) overload {
	return overload{[]*cel.Type{cel.StringType}, result, func(args ...ref.Val) ref.Val { return call(text(args[0])) }}
}

// function declares a global function under each of names.
func function(o overload, names ...string) cel.EnvOption { return o.declare(cel.Overload, names) }

// method declares a member function, whose receiver is the first parameter, with a capital and with a small initial.
func method(name string, o overload) cel.EnvOption {
	return o.declare(cel.MemberOverload, slices.Compact([]string{name, strings.ToLower(name[:1]) + name[1:]}))
}

func (o overload) declare(as func(string, []*cel.Type, *cel.Type, ...cel.OverloadOpt) cel.FunctionOpt, names []string) cel.EnvOption {
	binding := cel.FunctionBinding(o.call)
	switch len(o.parameters) {
	case 1:
		binding = cel.UnaryBinding(func(a ref.Val) ref.Val { return o.call(a) })
	case 2:
		binding = cel.BinaryBinding(func(a, b ref.Val) ref.Val { return o.call(a, b) })
	}
	return func(env *cel.Env) (_ *cel.Env, err error) {
		for _, name := range names {
			id := "kyverno_" + name + "_" + strconv.Itoa(len(o.parameters))
			for _, parameter := range o.parameters {
				id += "_" + parameter.TypeName()
			}
			if env, err = cel.Function(name, as(id, o.parameters, o.result, binding))(env); err != nil {
				return nil, err
			}
		}
		return env, nil
	}
}
