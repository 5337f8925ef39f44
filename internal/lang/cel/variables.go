package cel

import (
	"fmt"
	"slices"
	"sync"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apiserver/pkg/cel/lazy"
)

const variablesTypeName = "kubernetes.variables"

// variable is one field of `variables`.
type variable struct {
	// index is its place among the variables of its policy.
	index int
	// ofParams says that it depends on the parameters at most.
	ofParams bool
	program  Program
	name     string
	declared *types.Type
}

// scope is the variables that an expression can see, in the order of their declaration.
type scope []*variable

func (s scope) find(name string) *variable {
	for _, candidate := range slices.Backward(s) {
		if candidate.name == name {
			return candidate
		}
	}
	return nil
}

// keepVerbatim has cel-go compute the variables, and get back what it computed.
func (s scope) keepVerbatim() {
	for _, v := range s {
		v.program.fast, v.ofParams = nil, false
	}
}

// lazyValue returns `variables` as cel-go sees it.
func (s scope) lazyValue(activation *Activation) ref.Val {
	value := lazy.NewMapValue(types.NewObjectType(variablesTypeName))
	for _, v := range s {
		value.Append(v.name, func(*lazy.MapValue) ref.Val { return activation.referenceVariable(v) })
	}
	return value
}

// variablesProvider gives `variables` the fields of one policy at a time. Taking
// turns at type checking is far cheaper than an environment for each policy.
type variablesProvider struct {
	types.Provider
	turn  sync.Mutex
	scope scope
}

func (p *variablesProvider) declare(env *celgo.Env) (*celgo.Env, error) {
	p.Provider = env.CELTypeProvider()
	return apply(env, celgo.CustomTypeProvider(p), celgo.Variable(variablesName, types.NewObjectType(variablesTypeName)))
}

// with runs work, which may check or plan an expression, with the variables of s declared.
// cel-go panics on a few odd expressions, such as [?dyn(x)], and a policy must not end the process.
func (p *variablesProvider) with(s scope, work func() error) (err error) {
	p.turn.Lock()
	defer func() {
		p.scope = nil
		p.turn.Unlock()
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	p.scope = s
	return work()
}

func (p *variablesProvider) FindStructType(name string) (*types.Type, bool) {
	if name == variablesTypeName {
		return types.NewTypeTypeWithParam(types.NewObjectType(name)), true
	}
	return p.Provider.FindStructType(name)
}

func (p *variablesProvider) FindStructFieldType(name, field string) (*types.FieldType, bool) {
	if name != variablesTypeName {
		return p.Provider.FindStructFieldType(name, field)
	}
	if v := p.scope.find(field); v != nil {
		return &types.FieldType{Type: v.declared}, true
	}
	return nil, false
}

// kubernetesVariableType widens to dyn what kube-apiserver cannot declare as a field.
func kubernetesVariableType(t *types.Type) *types.Type {
	switch t.Kind() {
	case types.AnyKind, types.BoolKind, types.BytesKind, types.DoubleKind, types.DurationKind, types.IntKind,
		types.NullTypeKind, types.StringKind, types.TimestampKind, types.UintKind:
		return t
	case types.ListKind:
		return types.NewListType(kubernetesVariableType(t.Parameters()[0]))
	case types.MapKind:
		return types.NewMapType(kubernetesVariableType(t.Parameters()[0]), kubernetesVariableType(t.Parameters()[1]))
	default:
		return types.DynType
	}
}
