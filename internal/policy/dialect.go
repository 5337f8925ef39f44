package policy

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
)

// Dialect compiles one family of policy kinds.
type Dialect interface {
	// Claims reports whether the dialect compiles kind, or refuses it by name.
	// Documents that nobody claims are inventory.
	Claims(kind schema.GroupVersionKind) bool
	// Units groups the claimed documents, and reports those that fit no group.
	// It runs on every reload, so it leaves the real work to [Unit.Compile].
	Units(sources []*Source, build *Build) []Unit
}

// Unit is documents that compile together: a policy and its exceptions or bindings,
// a template and its constraints. Its rules are reused until one of Sources changes.
type Unit struct {
	// Sources starts with the main document.
	Sources []*Source
	// Compile may run beside that of other units.
	Compile func(build *Build) []*Rule
}

// Probe is told, at compile time, of each condition in a policy, and returns the
// function to call whenever that condition is decided. It is how diff learns which
// branches a request reached. Compilers add nothing to a rule when it is nil.
type Probe func(condition string) (decided func(held bool))

// Build carries the settings of one compilation and collects its diagnostics.
type Build struct {
	// Lenient turns unknown fields from errors into warnings, for the commands that
	// stand in for tools which drop such fields.
	Lenient     bool
	Probe       Probe
	Trace       *Trace
	Diagnostics []Diagnostic
}

// Diagnostic is a fault in the input.
type Diagnostic struct {
	Location Location
	Message  string
	Warning  bool
}

func (d Diagnostic) Error() string {
	if d.Location.File == "" {
		return d.Message
	}
	return d.Location.String() + ": " + d.Message
}

// Errorf reports a fault at a field of source. No rule of the unit will be used.
func (b *Build) Errorf(source *Source, path doc.Path, format string, args ...any) {
	b.report(source, path, false, fmt.Sprintf(format, args...))
}

// Warnf reports something that does not keep the policy from loading.
func (b *Build) Warnf(source *Source, path doc.Path, format string, args ...any) {
	b.report(source, path, true, fmt.Sprintf(format, args...))
}

// Failed reports whether there was an error.
func (b *Build) Failed() bool { return b.Err() != nil }

// Err joins the errors, one a line.
func (b *Build) Err() error {
	var errs []error
	for _, diagnostic := range b.Diagnostics {
		if !diagnostic.Warning {
			errs = append(errs, diagnostic)
		}
	}
	return errors.Join(errs...)
}

func (b *Build) report(source *Source, path doc.Path, warning bool, message string) {
	if len(path) > 0 {
		message = path.String() + ": " + message
	}
	b.Diagnostics = append(b.Diagnostics, Diagnostic{Location: source.At(path), Message: message, Warning: warning})
}
