package replay

import (
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// Sees reports whether a validation among rules is about the request's kind and operation.
func Sees(rules []*policy.Rule, request *evidence.Request) bool {
	return slices.ContainsFunc(rules, func(rule *policy.Rule) bool {
		scope := rule.Scope
		return rule.Stage == policy.Validate && (scope.AllKinds() || scope.Names(request.About.Kind, request.Resource.Resource)) && Covers(rule, request.Operation)
	})
}

// Covers reports whether rule is sent an operation. Gatekeeper's chart registers its webhook for two of them.
func Covers(rule *policy.Rule, operation policy.Operation) bool {
	if len(rule.Scope.Operations) == 0 {
		return rule.Executor.Family() != policy.GatekeeperFamily || operation != policy.Delete && operation != policy.Connect
	}
	return operation == "" || slices.Contains(rule.Scope.Operations, operation)
}

// History keeps the last state of each object in an audit log, since an event does not hold the old object.
type History map[report.Resource]doc.Object

// Next returns the write that the rules saw, if the log has its objects, and notes what it changed.
func (h History) Next(request *evidence.Request) (write Write, known bool) {
	at := request.About
	at.UID = ""
	write = Write{Operation: request.Operation, Subresource: request.Subresource, Object: request.Object(), Old: h[at], User: request.User}
	if write.Object != nil && at.Namespace != "" {
		write.Object = doc.Set(write.Object, doc.Path{"metadata", "namespace"}, at.Namespace)
	}
	stores := request.Admitted && !request.DryRun
	switch request.Operation {
	case policy.Create:
		write.Old, known = nil, write.Object != nil
	case policy.Update:
		known = write.Object != nil && write.Old != nil
	case policy.Delete:
		if stores {
			delete(h, at)
		}
		write.Object, write.Old = write.Old, nil
		return write, write.Object != nil
	}
	if stores && write.Object != nil {
		h[at] = doc.Delete(write.Object, doc.Path{"metadata", "managedFields"})
	} else if stores && request.Operation == policy.Update {
		delete(h, at)
	}
	return write, known
}

// Outline returns the write with as much of its object as any audit event tells: enough to see that a rule is about another namespace.
func Outline(request *evidence.Request) Write {
	metadata := doc.Object{"name": request.About.Name}
	if request.About.Namespace != "" {
		metadata["namespace"] = request.About.Namespace
	}
	object := doc.Object{"apiVersion": request.About.APIVersion, "kind": request.About.Kind, "metadata": metadata}
	return Write{Operation: request.Operation, Subresource: request.Subresource, Object: object, Old: object, User: request.User}
}

// AsWritten leaves out what kube-apiserver and controllers have added.
func AsWritten(object doc.Object, subresource string) doc.Object {
	if object == nil {
		return nil
	}
	for _, key := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "deletionTimestamp", "deletionGracePeriodSeconds"} {
		object = doc.Delete(object, doc.Path{"metadata", key})
	}
	if subresource != "status" {
		object = doc.Delete(object, doc.Path{"status"})
	}
	return doc.Delete(object, doc.Path{"metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"})
}
