package survey

import (
	"sanmon.dev/sanmon/internal/admission"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// RequestFor returns the request as which rule sees a stored object.
func (e Examiner) RequestFor(rule *policy.Rule, object doc.Object) *policy.Request {
	if rule.Executor.Family() == policy.GatekeeperFamily {
		return e.request("", object)
	}
	return e.request(policy.Create, object)
}

func (e Examiner) request(operation policy.Operation, object doc.Object) *policy.Request {
	request := policy.NewRequest(e.World, operation, object)
	request.Origin, request.User, request.Options, request.Exhaustive = policy.Scan, e.User, admission.Options(operation), true
	return request
}
