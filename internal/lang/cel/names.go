package cel

import (
	"slices"
	"strconv"
	"strings"

	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
	"k8s.io/apiserver/pkg/cel/library"

	"sanmon.dev/sanmon/internal/lang/cel/fast"
	"sanmon.dev/sanmon/internal/policy"
)

// referenceNames is an activation as cel-go sees it.
type referenceNames struct {
	activation *Activation
	program    *Program
	// held is what [measuredCall] counts.
	held int
}

func (*referenceNames) Parent() interpreter.Activation { return nil }

func (n *referenceNames) ResolveName(name string) (any, bool) {
	if name == heldName {
		return &n.held, true
	}
	a, in := n.activation, &n.activation.Input
	if read := n.program.env.reader(name); read != nil {
		return read(a), true
	}
	switch name {
	case variablesName:
		return n.program.scope.lazyValue(a), true
	case authorizerName:
		return library.NewAuthorizerVal(in.user(), in.Request.World.Authorizer), !in.NoAuthorizer
	case requestResourceName:
		return library.NewResourceAuthorizerVal(in.user(), in.Request.World.Authorizer, requestResource{in.Request}), !in.NoAuthorizer
	default:
		return nil, false
	}
}

// reader returns the function that reads a variable which always has a value, or nil.
func (e *builtEnvironment) reader(name string) func(*Activation) any {
	if global, ok := e.globals[name]; ok {
		return func(a *Activation) any { return global(a.machine.Context, &a.Input) }
	}
	switch name {
	case objectName:
		return func(a *Activation) any { return a.Input.Object }
	case oldObjectName:
		return func(a *Activation) any { return a.Input.OldObject }
	case paramsName:
		return func(a *Activation) any { return a.Input.Params }
	case requestName:
		return func(a *Activation) any { return a.Input.request() }
	case namespaceName:
		return func(a *Activation) any { return a.Input.namespaceObject(&a.memory.namespace) }
	default:
		return nil
	}
}

// fastNames binds the names in a program for the fast path, and notes its uses.
// Other programs share the nodes, which therefore must not refer to this one.
type fastNames struct{ *Program }

func activationOf(m *fast.Machine) *Activation {
	a, _ := m.Host.(*Activation)
	return a
}

func (n fastNames) Global(name string) fast.Node {
	read := n.env.reader(name)
	if read == nil {
		return nil
	}
	if _, custom := n.env.globals[name]; !custom {
		return func(m *fast.Machine) any { return read(activationOf(m)) }
	}
	return func(m *fast.Machine) any {
		value := read(activationOf(m))
		if foreign, ok := value.(ref.Val); ok {
			return fast.Import(foreign)
		}
		return value
	}
}

func (n fastNames) Field(name, field string) fast.Node {
	if _, custom := n.env.globals[name]; custom {
		return nil
	}
	// kube-apiserver reads double underscores in a variable's name as escapes.
	if v := n.scope.find(field); name == variablesName && v != nil && !strings.Contains(field, "__") {
		if !slices.Contains(n.uses, v) {
			n.uses = append(n.uses, v)
		}
		use := slices.Index(n.uses, v)
		return func(m *fast.Machine) any { return activationOf(m).use(use) }
	}
	// Most policies read no more of the request, which then need not be built.
	if name == requestName && field == "operation" {
		return func(m *fast.Machine) any { return operationValue(activationOf(m).Input.Request.Operation) }
	}
	return nil
}

// Layout tells which variable each number stands for.
func (n fastNames) Layout() string {
	var names strings.Builder
	for _, used := range n.uses {
		names.WriteString(strconv.Quote(used.name))
	}
	return names.String()
}

// operationValue boxes constants, which allocates nothing.
func operationValue(operation policy.Operation) any {
	switch operation {
	case policy.Create:
		return string(policy.Create)
	case policy.Update:
		return string(policy.Update)
	default:
		return string(operation)
	}
}
