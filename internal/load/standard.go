package load

import (
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/dialect/kyverno"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel"
	"sanmon.dev/sanmon/internal/dialect/native"
)

// Options are the choices that change what documents compile to.
type Options struct {
	// GatekeeperEngine is "rego" or "cel" to pick that half of a template that has both.
	GatekeeperEngine string
	// ExemptNamespaces may opt out of Gatekeeper's policies with its ignore label.
	ExemptNamespaces []string
	// Unbound runs a native policy that has no binding, as Kyverno's CLI does.
	Unbound bool
}

// Standard returns a loader for every language, in the order in which a cluster
// mutates: kube-apiserver's own policies, then the webhooks by name.
func Standard(options Options) *Loader {
	return New(
		&native.Dialect{Unbound: options.Unbound},
		gatekeeper.New(gatekeeper.Options{Engine: options.GatekeeperEngine, ExemptNamespaces: options.ExemptNamespaces}),
		kyverno.New(),
		kyvernocel.New(),
	)
}
