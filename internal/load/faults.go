package load

import (
	"errors"

	"sanmon.dev/sanmon/internal/policy"
)

// Faults returns those in an error of [Loader.Load].
func Faults(err error) (faults []policy.Diagnostic) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, cause := range joined.Unwrap() {
			if fault, ok := errors.AsType[policy.Diagnostic](cause); ok {
				faults = append(faults, fault)
			}
		}
	}
	return faults
}
