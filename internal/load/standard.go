package load

// Options are the choices that change what documents compile to.
type Options struct {
	// GatekeeperEngine is "rego" or "cel" to pick that half of a template that has both.
	GatekeeperEngine string
	// Unbound runs a native policy that has no binding, as Kyverno's CLI does.
	Unbound bool
}

// Standard returns a loader for every language.
func Standard(Options) *Loader { return New() }
