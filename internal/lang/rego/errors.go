package rego

import (
	"errors"
	"fmt"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// MainModule is the [Error.Lib] of a fault in [Source.Module].
const MainModule = -1

// Error is a fault in a template's Rego.
type Error struct {
	// Lib is an index into [Source.Libs], or [MainModule].
	Lib int
	// Line counts from 1 within that module. It is 0 for a fault of the whole module.
	Line int
	// Message is the cause, without the place.
	Message string
}

func (e Error) Error() string {
	if e.Line == 0 {
		return moduleName(e.Lib) + ": " + e.Message
	}
	return fmt.Sprintf("%s:%d: %s", moduleName(e.Lib), e.Line, e.Message)
}

// Errors is all that is wrong with a template's Rego.
type Errors []Error

func (e Errors) Error() string {
	lines := make([]string, len(e))
	for i, fault := range e {
		lines[i] = fault.Error()
	}
	return strings.Join(lines, "\n")
}

const libName = `libs["lib_%d"]`

// moduleName is the file name under which Gatekeeper's messages know a module.
func moduleName(lib int) string {
	if lib == MainModule {
		return "template"
	}
	return fmt.Sprintf(libName, lib)
}

func errorAt(location *ast.Location, format string, args ...any) Error {
	fault := Error{Lib: MainModule, Message: fmt.Sprintf(format, args...)}
	if location == nil || location.File == hookName {
		return fault
	}
	fault.Line = location.Row
	if _, err := fmt.Sscanf(location.File, libName, &fault.Lib); err != nil {
		fault.Lib = MainModule
	}
	return fault
}

// located converts an error of OPA's parser or compiler. lib is blamed if it names no place.
func located(err error, lib int) Errors {
	list, ok := errors.AsType[ast.Errors](err)
	if !ok {
		return Errors{{Lib: lib, Message: err.Error()}}
	}
	faults := make(Errors, len(list))
	for i, cause := range list {
		placeless := *cause
		placeless.Location = nil
		faults[i] = errorAt(cause.Location, "%s", placeless.Error())
		if cause.Location == nil {
			faults[i].Lib = lib
		}
	}
	return faults
}
