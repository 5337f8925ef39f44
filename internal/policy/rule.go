// Package policy holds the types that every policy language compiles to, and the
// interfaces through which a rule sees the world. It knows no language itself.
package policy

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// Executor names the engine whose behaviour a rule reproduces.
type Executor string

// The executors of the result record.
const (
	Kyverno            Executor = "kyverno"
	KyvernoCEL         Executor = "kyverno-cel"
	GatekeeperRego     Executor = "gatekeeper-rego"
	GatekeeperCEL      Executor = "gatekeeper-cel"
	GatekeeperMutation Executor = "gatekeeper-mutation"
	VAP                Executor = "vap"
	MAP                Executor = "map"
)

// Family is a product whose policies Sanmon runs.
type Family string

// The families.
const (
	KyvernoFamily    Family = "Kyverno"
	GatekeeperFamily Family = "Gatekeeper"
	NativeFamily     Family = "native"
)

// Family returns the product that e belongs to.
func (e Executor) Family() Family {
	switch e {
	case Kyverno, KyvernoCEL:
		return KyvernoFamily
	case VAP, MAP:
		return NativeFamily
	default:
		return GatekeeperFamily
	}
}

// Stage says when a rule runs. Stages run in this order.
type Stage uint8

const (
	// Mutate rules set [Outcome.Patched]. Each sees what the ones before it made.
	Mutate Stage = iota + 1
	// Validate rules see the mutated object.
	Validate
	// Expand rules put into [Outcome.Generated] the objects that a workload implies,
	// which the rules marked [Rule.SeesImplied] then mutate and validate.
	Expand
	// Generate rules set [Outcome.Generated] or, to mutate other objects, [Outcome.Targets].
	Generate
	// Cleanup rules report a [Violation] for an object that they would delete.
	Cleanup
)

// Action is what a policy does about its finding.
type Action string

// The actions of the result record.
const (
	ActionObserve Action = "observe"
	ActionWarn    Action = "warn"
	ActionDeny    Action = "deny"
	ActionMutate  Action = "mutate"
)

// FailurePolicy says whether a rule's error is acted on like a violation.
type FailurePolicy string

// An unset failure policy means Fail.
const (
	Fail   FailurePolicy = "Fail"
	Ignore FailurePolicy = "Ignore"
)

// Repeat says whether a mutating rule runs again after later rules changed the object.
type Repeat uint8

const (
	// Once never runs again.
	Once Repeat = iota
	// OnceMore is Kyverno's reinvocationPolicy IfNeeded.
	OnceMore
	// AfterAnyChange is kube-apiserver's IfNeeded: the rule runs once more if any rule,
	// itself included, changed the object, unless it was held back (a [Skip] with a message).
	AfterAnyChange
	// UntilStable rules run as a group until none changes the object. It is an
	// error if n of them have not settled after n+1 passes.
	UntilStable
	// Last runs once, after the rules of every family. It pins the images that those have chosen.
	Last
)

// Policy is what the rules of one policy, or of one Gatekeeper constraint, share.
type Policy struct {
	ID, Revision          string
	Kind, Namespace, Name string
	Annotations           kube.StringMap
	Created               time.Time
	Source                *Source
	// FirstRuleOnly ends the policy's part in a stage once a rule was applied
	// (allowed or violated). It is Kyverno's applyRules: One. At admission,
	// the rules that deny and those that do not each have a first.
	FirstRuleOnly bool
	// Scans says that the policy's own engine also checks existing objects with it.
	Scans bool
}

// Rule is the unit that the engine runs: a Kyverno rule or one of its autogen
// variants, a Gatekeeper constraint or mutator, a native policy with one binding.
// It is immutable and safe for concurrent use.
type Rule struct {
	Policy *Policy
	// Name is the rule's name, a native binding's name, or empty.
	Name          string
	Executor      Executor
	Stage         Stage
	Action        Action
	FailurePolicy FailurePolicy
	Repeat        Repeat
	SeesImplied   bool
	// HasTargets marks a [Generate] rule that mutates existing objects.
	HasTargets bool
	Location   Location
	Scope      Scope
	Reads      Reads
	Evaluator  Evaluator
	// Trace is set if the rule was compiled with one.
	Trace *Trace
}

// Evaluator is a compiled rule.
type Evaluator interface {
	// Evaluate matches and decides one request. It gives up when ctx ends.
	Evaluate(ctx context.Context, request *Request) Outcome
}

// Scope tells the index which requests a rule can match. It may be too wide,
// never too narrow: the evaluator does the exact matching. Empty lists mean all.
type Scope struct {
	// A request is in scope if its kind is among Kinds or its resource among
	// Resources (plural, without group or subresource). No wildcards.
	Kinds, Resources []string
	Operations       []Operation
	// Namespaces are exact names. A rule that has some is still offered every
	// request for a cluster-scoped object or a Namespace.
	Namespaces []string
}

// AllKinds reports whether the scope leaves the kind open.
func (s Scope) AllKinds() bool { return len(s.Kinds)+len(s.Resources) == 0 }

// Names reports whether the scope lists a kind or its resource.
func (s Scope) Names(kind, resource string) bool {
	return slices.Contains(s.Kinds, kind) || slices.Contains(s.Resources, resource)
}

// Reads is what a rule's outcome can depend on. The zero value is safe.
type Reads struct {
	// Fields of the object and the old object, beyond apiVersion, kind and the
	// name, generateName, namespace and labels in metadata. The webhook does not
	// decode the rest. Nil means all.
	Fields *doc.Selection
	// Kinds that the rule looks up in the cluster, as far as its text tells.
	Kinds []schema.GroupKind
	// Inventory is set if the rule looks up other objects, parameters aside.
	Inventory bool
	// Network is set if the rule may call a service outside the cluster's API.
	Network bool
	// User is set if the rule asks who makes the request, or what they may do.
	User bool
	// Registry is set if the rule may read an image registry.
	Registry bool
	// Cacheable promises that the outcome depends only on the request and the
	// cluster's contents (no clock, randomness, network, authorizer or request UID),
	// and that evaluating costs much more than hashing the request.
	Cacheable bool
}
