package contract

import (
	"errors"

	"sanmon.dev/sanmon/internal/admission"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Request is a case that anyone can put to a cluster as it is.
type Request struct {
	Case     string
	Expected Expectation
	Object   doc.Object
}

// Requests returns the cases of the contract at path that create an object, and need no fault, user, parameters or inventory of their own.
func Requests(path string) (requests []Request, err error) {
	f, err := read(path)
	if err != nil {
		return nil, err
	}
	_, resultsErr := f.applyResults()
	scenarios, _, err := f.scenarios()
	if err := errors.Join(resultsErr, err, f.Err()); err != nil {
		return nil, err
	}
	for _, s := range scenarios {
		if s.isPlain() {
			requests = append(requests, Request{s.Name, s.Expected, s.fixture.Object})
		}
	}
	return requests, nil
}

func (s *scenario) isPlain() bool {
	creates := s.fixture != nil && !admission.IsReview(s.fixture.Object) && s.old == nil && (s.Operation == "" || s.Operation == policy.Create)
	return creates && s.Fault == NoFault && s.SubResource == "" && s.User.Username == "" && s.Parameters == nil && len(s.Inventory) == 0
}

// Read returns the contract at path as it is written.
func Read(path string) (Contract, error) {
	f, err := read(path)
	if err != nil {
		return Contract{}, err
	}
	return f.Contract, nil
}
