// Package exit carries a command's exit code to main.
package exit

import (
	"errors"
	"strconv"
)

// The exit codes of the native commands. The drop-ins use their originals'.
const (
	OK = iota
	// Violation is also a difference or a failed test.
	Violation
	BadInput
	RuleError
	NothingChecked
)

// Error ends a command with a code. Err, if set, is printed to standard error.
type Error struct {
	Code int
	Err  error
}

func (e *Error) Error() string {
	if e.Err == nil {
		return "exit code " + strconv.Itoa(e.Code)
	}
	return e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// With returns the error that ends a command with code and prints nothing more; nil for [OK].
func With(code int) error {
	if code == OK {
		return nil
	}
	return &Error{Code: code}
}

// Split returns err's code and what is left to print. Any other error has the fallback code.
func Split(err error, fallback int) (code int, cause error) {
	if err == nil {
		return OK, nil
	}
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded.Code, coded.Err
	}
	return fallback, err
}
