package evidence

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/dryrun"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
	"sanmon.dev/sanmon/internal/webhook"
)

const validationFailures = "validation.policy.admission.k8s.io/validation_failure"

// Request is one write, with every result that is on record for it. It has no AuditID if only an engine's log tells of it.
type Request struct {
	AuditID     string
	Time        time.Time
	Took        time.Duration
	Operation   policy.Operation
	Resource    schema.GroupResource
	Subresource string
	About       report.Resource
	User        authenticationv1.UserInfo
	DryRun      bool
	// Probe says that it is a dry run of Sanmon's own.
	Probe bool
	// Admitted and Denied are both false of a request that failed on other grounds than admission control.
	Admitted, Denied bool
	// Watched says that it falls within a log in which Gatekeeper writes its violations.
	Watched bool
	Results []Record

	// reviews are the UIDs under which Sanmon's webhooks saw the request.
	reviews        []string
	sent, returned json.RawMessage
}

// Object returns what was stored or else what was sent, if the audit policy keeps bodies. It is not redacted.
func (r *Request) Object() doc.Object {
	for _, body := range []json.RawMessage{r.returned, r.sent} {
		// A body may also be a status, a patch or the options of a deletion.
		if object := decodeObject(body); object["metadata"] != nil && object["kind"] == r.About.Kind {
			return object
		}
	}
	return nil
}

func decodeObject(body json.RawMessage) doc.Object {
	value, _ := doc.Decode(string(body)) // It was valid within its event, or is absent.
	return doc.Get[doc.Object](value)
}

// event is as much of an Event or an EventList of audit.k8s.io as is read.
type event struct {
	APIVersion, Kind, AuditID, Stage, RequestURI, Verb, UserAgent string

	User             authenticationv1.UserInfo
	ImpersonatedUser *authenticationv1.UserInfo
	ObjectRef        struct{ Resource, Namespace, Name, UID, APIGroup, APIVersion, Subresource string }
	ResponseStatus   metav1.Status

	RequestObject, ResponseObject            json.RawMessage
	RequestReceivedTimestamp, StageTimestamp time.Time
	Annotations                              map[string]string
	Items                                    []event
}

func decodeEvents(line []byte) ([]event, error) {
	var e event
	switch err := json.Unmarshal(line, &e); {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", errMalformed, err)
	case !strings.HasPrefix(e.APIVersion, "audit.k8s.io/"):
		return nil, errors.New("this is not an event of audit.k8s.io, as kube-apiserver writes one on each line")
	case e.Kind == "EventList":
		return e.Items, nil
	default:
		return []event{e}, nil
	}
}

// operation returns "" for what admission control never sees.
func (e *event) operation() policy.Operation {
	switch {
	case e.ObjectRef.Resource == "":
		return ""
	case slices.Contains([]string{"exec", "attach", "portforward", "proxy"}, e.ObjectRef.Subresource):
		return policy.Connect
	case e.Verb == "create", e.Verb == "patch" && e.ResponseStatus.Code == http.StatusCreated:
		return policy.Create
	case e.Verb == "update", e.Verb == "patch":
		return policy.Update
	case e.Verb == "delete", e.Verb == "deletecollection":
		return policy.Delete
	default:
		return ""
	}
}

// request returns nil unless the event ends a request that admission control may have seen.
func (e *event) request(types *kube.Types) (*Request, error) {
	if e.Stage != "ResponseComplete" || e.operation() == "" {
		return nil, nil
	}
	ref := e.ObjectRef
	r := &Request{
		AuditID: e.AuditID, Time: e.RequestReceivedTimestamp, Took: e.StageTimestamp.Sub(e.RequestReceivedTimestamp), Operation: e.operation(),
		Resource: schema.GroupResource{Group: ref.APIGroup, Resource: ref.Resource}, Subresource: ref.Subresource,
		User: *cmp.Or(e.ImpersonatedUser, &e.User), Probe: e.UserAgent == dryrun.UserAgent, Admitted: e.ResponseStatus.Code < http.StatusBadRequest,
		sent: e.RequestObject, returned: e.ResponseObject,
	}
	if address, err := url.ParseRequestURI(e.RequestURI); err == nil {
		r.DryRun = address.Query().Has("dryRun")
	}
	known, _ := types.ForResource(r.Resource)
	r.About = report.Resource{
		APIVersion: schema.GroupVersion{Group: ref.APIGroup, Version: ref.APIVersion}.String(), Kind: cmp.Or(known.Kind, kube.GuessKind(ref.Resource)),
		Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID,
	}
	if r.Resource == (schema.GroupResource{Resource: "namespaces"}) {
		r.About.Namespace = ""
	}
	if r.Operation == policy.Delete {
		r.DryRun = r.DryRun || len(doc.Get[[]any](decodeObject(r.sent), "dryRun")) > 0
	}
	if !r.Admitted {
		r.addDenials(e.ResponseStatus.Message)
	}
	for _, key := range slices.Sorted(maps.Keys(e.Annotations)) {
		if err := r.addAnnotation(key, e.Annotations[key]); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (r *Request) addDenials(message string) {
	for _, voice := range dryrun.Denials(message) {
		executor := voice.Executor
		if executor == "" || voice.Webhook == "" {
			executor = APIServer
		} else if dryrun.EngineOf(voice.Webhook) == dryrun.Gatekeeper {
			executor = GatekeeperWebhook
		}
		record := newRecord(voice, executor, Admission)
		record.Blocks = true
		r.Results, r.Denied = append(r.Results, record), true
	}
}

func (r *Request) addAnnotation(key, value string) error {
	switch {
	case key == validationFailures:
		var failures []struct {
			Message, Policy, Binding string
			ValidationActions        []string
		}
		if err := json.Unmarshal([]byte(value), &failures); err != nil {
			return fmt.Errorf("the annotation %s: %w", key, err)
		}
		for _, failure := range failures {
			voice := dryrun.NewVoice(policy.VAP, failure.Policy, failure.Binding, actionOf(failure.ValidationActions...), failure.Message)
			// A binding that denies and audits has said it twice.
			if !slices.ContainsFunc(r.Results, func(denial Record) bool { return denial.speaker == voice }) {
				r.Results = append(r.Results, newRecord(voice, APIServer, Admission))
			}
		}
	case strings.HasPrefix(key, "failed-open.") && strings.Contains(key, ".webhook.admission.k8s.io/"):
		voice := dryrun.Voice{Webhook: value, Decision: policy.Error, Reason: policy.EvaluatorUnavailable, Message: "the webhook did not answer, and failed open"}
		r.Results = append(r.Results, newRecord(voice, APIServer, Admission))
	case strings.HasSuffix(key, "."+names.Group+"/"+webhook.RequestUIDKey):
		r.reviews = append(r.reviews, value)
	}
	return nil
}

// actionOf returns the strictest of a binding's or a constraint's actions.
func actionOf(actions ...string) policy.Action {
	for _, action := range []policy.Action{policy.ActionDeny, policy.ActionWarn} {
		if slices.ContainsFunc(actions, func(written string) bool { return strings.EqualFold(written, string(action)) }) {
			return action
		}
	}
	return policy.ActionObserve
}

// complete adds what an audit event's reference lacks: a generated name, and the UID of a new object.
func (r *Request) complete(from report.Resource) {
	r.About.Name, r.About.UID = cmp.Or(r.About.Name, from.Name), cmp.Or(r.About.UID, from.UID)
}

// Stamp completes record with what is known of the request.
func (r *Request) Stamp(record *Record) {
	r.complete(record.Resource)
	record.AuditID, record.Time, record.Resource, record.Phase = r.AuditID, r.Time, r.About, Admission
	record.Operation, record.Subresource, record.User, record.DryRun = r.Operation, r.Subresource, r.User.Username, r.DryRun
}
