package library

import (
	"context"
	"fmt"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types/ref"

	"sanmon.dev/sanmon/internal/doc"
	lang "sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/policy"
)

// The variables that a [Host] supplies.
const (
	Resource      = "resource"
	HTTP          = "http"
	GlobalContext = "globalContext"
	Image         = "image"
	Generator     = "generator"
	Time          = "time"
)

// Host is the world as one evaluation of one policy may see it.
type Host struct {
	Context context.Context
	World   *policy.World
	Origin  policy.Origin
	// Request shares its look-ups of images, which are read with Access.
	Request *policy.Request
	Access  policy.Access
	// Namespace is that of a namespaced policy.
	Namespace string
	// Generate receives the arguments of generator.Apply.
	Generate func(namespace string, objects []doc.Object) error
}

// Variable returns the value of one of the variables above.
func (h *Host) Variable(name string) ref.Val {
	if name == HTTP {
		return opaque[httpClient]{hostType(name), httpClient{host: h}}
	}
	return opaque[*Host]{hostType(name), h}
}

func hostType(variable string) *cel.Type { return cel.OpaqueType(variable + ".Context") }

func globalFunctions() []cel.EnvOption {
	self := hostType(GlobalContext)
	get := func(args ...ref.Val) ref.Val {
		host, projection := unwrap[*Host](args[0]), ""
		if len(args) > 2 {
			projection = text(args[2])
		}
		data, err := host.World.Globals.Get(host.Context, text(args[1]), projection)
		return explained("failed to get global reference", data, err)
	}
	return []cel.EnvOption{
		cel.Variable(GlobalContext, self),
		method("Get", overload{[]*cel.Type{self, cel.StringType}, cel.DynType, get}),
		method("Get", overload{[]*cel.Type{self, cel.StringType, cel.StringType}, cel.DynType, get}),
	}
}

func generatorFunctions(namespaced bool) []cel.EnvOption {
	self := hostType(Generator)
	parameters := []*cel.Type{self, cel.StringType, cel.ListType(objectType())}
	if namespaced {
		parameters = []*cel.Type{self, cel.ListType(objectType())}
	}
	return []cel.EnvOption{
		cel.Variable(Generator, self),
		method("Apply", overload{parameters, cel.BoolType, func(args ...ref.Val) ref.Val {
			host := unwrap[*Host](args[0])
			namespace := host.Namespace
			if !namespaced {
				namespace = text(args[1])
			}
			return explained("failed to generate resources", true, host.generate(namespace, args[len(args)-1]))
		}}),
	}
}

func (h *Host) generate(namespace string, list ref.Val) error {
	tree, err := lang.Document(list)
	if err != nil {
		return err
	}
	var objects []doc.Object
	for _, element := range doc.Get[[]any](tree) {
		object, ok := element.(doc.Object)
		if !ok {
			return fmt.Errorf("expected an object, found %s", doc.TypeName(element))
		}
		objects = append(objects, object)
	}
	return h.Generate(namespace, objects)
}
