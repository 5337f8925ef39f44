package evidence

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// clockSkew is how far a line of Gatekeeper's log may lie outside the request that it is about.
const clockSkew = 250 * time.Millisecond

// Logs are the files that evidence is read from.
type Logs struct {
	// Audit are kube-apiserver's audit logs. Engine are Gatekeeper's logs and Sanmon's decision logs.
	Audit, Engine []string
}

// Register adds --audit-log and --engine-log.
func (l *Logs) Register(flags *pflag.FlagSet) {
	flags.StringArrayVar(&l.Audit, "audit-log", nil, "a `file` of kube-apiserver's audit log, plain or .gz (repeats)")
	flags.StringArrayVar(&l.Engine, "engine-log", nil, "a `file` of Gatekeeper's log or of Sanmon's decision log, plain or .gz (repeats)")
}

// Reader joins logs. The audit log is streamed; of the engines' logs it holds the records that Keep accepts.
type Reader struct {
	Types *kube.Types
	// Redactor, if set, learns every user name and Secret in the logs.
	Redactor *Redactor
	Keep     func(*Record) bool

	byReview map[string][]Record
	byTarget map[target][]Record
	scans    []Record
	// watched are the times that Gatekeeper's logs cover, if they have violations from its webhook.
	watched [][2]time.Time
}

// target is all that Gatekeeper's log has in common with an audit event, but for the time.
type target struct{ kind, namespace, name, user string }

func targetOf(r *Record) target {
	return target{r.Resource.Kind, r.Resource.Namespace, r.Resource.Name, r.User}
}

// Read hands use each write in the audit logs, and then those that only the engines have logged. It returns what scans have logged.
func (r *Reader) Read(ctx context.Context, logs Logs, use func(*Request)) (scans []Record, err error) {
	r.byReview, r.byTarget, r.scans, r.watched = map[string][]Record{}, map[target][]Record{}, nil, nil
	for _, path := range slices.Compact(slices.Sorted(slices.Values(logs.Engine))) {
		if err := r.index(ctx, path); err != nil {
			return nil, err
		}
	}
	for i, path := range logs.Audit {
		if slices.Contains(logs.Audit[:i], path) {
			continue
		}
		if err := eachLine(ctx, path, func(line []byte) error { return r.readEvents(line, use) }); err != nil {
			return nil, err
		}
	}
	for _, request := range r.unaudited() {
		use(request)
	}
	return r.scans, nil
}

// unaudited takes records for one request's if they are of one object, user and moment: each webhook gets a UID of its own.
func (r *Reader) unaudited() (requests []*Request) {
	rest := slices.Concat(slices.Concat(slices.Collect(maps.Values(r.byReview)), slices.Collect(maps.Values(r.byTarget)))...)
	slices.SortStableFunc(rest, func(a, b Record) int { return a.Time.Compare(b.Time) })
	last := map[target]*Request{}
	for _, record := range rest {
		request := last[targetOf(&record)]
		repeats := func(earlier Record) bool {
			return earlier.PolicyID == record.PolicyID && earlier.Executor == record.Executor && earlier.Rule == record.Rule && earlier.Message == record.Message
		}
		if request == nil || record.Time.Sub(request.Time) > clockSkew || slices.ContainsFunc(request.Results, repeats) {
			kind := schema.FromAPIVersionAndKind(record.Resource.APIVersion, record.Resource.Kind).GroupKind()
			request = &Request{
				Time: record.Time, Operation: record.Operation, Subresource: record.Subresource, About: record.Resource, DryRun: record.DryRun,
				Resource: schema.GroupResource{Group: kind.Group, Resource: r.Types.ForKind(kind).Resource},
			}
			request.User.Username, last[targetOf(&record)], requests = record.User, request, append(requests, request)
		}
		request.Results = append(request.Results, record)
	}
	return requests
}

func (r *Reader) index(ctx context.Context, path string) error {
	var span [2]time.Time
	var lines, known int
	var logsDenies bool
	err := eachLine(ctx, path, func(line []byte) error {
		record, gatekeeper, err := decodeEngineLine(line)
		if lines++; gatekeeper || record.PolicyID != "" {
			known++
		}
		if gatekeeper && !record.Time.IsZero() {
			if span[0].IsZero() || record.Time.Before(span[0]) {
				span[0] = record.Time
			}
			if record.Time.After(span[1]) {
				span[1] = record.Time
			}
		}
		r.Redactor.LearnUser(record.User)
		logsDenies = logsDenies || record.Executor == GatekeeperWebhook
		r.hold(record)
		return err
	})
	if logsDenies {
		r.watched = append(r.watched, span)
	}
	if err == nil && lines > 0 && known == 0 {
		return fmt.Errorf("%s: no line is of Gatekeeper's log or of Sanmon's decision log", path)
	}
	return err
}

func (r *Reader) hold(record Record) {
	switch {
	case record.PolicyID == "" || r.Keep != nil && !r.Keep(&record):
	case record.Phase == report.InventoryAudit:
		r.scans = append(r.scans, record)
	case record.RequestUID != "":
		r.byReview[record.RequestUID] = append(r.byReview[record.RequestUID], record)
	default:
		r.byTarget[targetOf(&record)] = append(r.byTarget[targetOf(&record)], record)
	}
}

func (r *Reader) readEvents(line []byte, use func(*Request)) error {
	events, err := decodeEvents(line)
	for i := range events {
		r.learn(&events[i])
		request, err := events[i].request(r.Types)
		if err != nil {
			return err
		}
		if request != nil {
			r.join(request)
			use(request)
		}
	}
	return err
}

func (r *Reader) learn(e *event) {
	r.Redactor.LearnUser(e.User.Username)
	// On EKS the user is a role, and this is the person.
	for _, name := range e.User.Extra["sessionName"] {
		r.Redactor.LearnUser(name)
	}
	if e.ImpersonatedUser != nil {
		r.Redactor.LearnUser(e.ImpersonatedUser.Username)
	}
	if r.Redactor == nil || e.ObjectRef.Resource != "secrets" {
		return
	}
	returned := decodeObject(e.ResponseObject)
	for _, secret := range append(doc.Get[[]any](returned, "items"), returned, decodeObject(e.RequestObject)) {
		r.Redactor.learnData(doc.Get[doc.Object](secret))
	}
	patch, _ := doc.Decode(string(e.RequestObject)) // The level of the log may leave it out.
	for _, operation := range doc.Get[[]any](patch) {
		field, key, _ := strings.Cut(strings.TrimPrefix(doc.Get[string](operation, "path"), "/"), "/")
		value := doc.Get[any](operation, "value")
		if key != "" {
			value = doc.Object{key: value}
		}
		r.Redactor.learnData(doc.Object{field: value})
	}
}

// join adds the engines' records of a request to those in its audit event.
func (r *Reader) join(request *Request) {
	var logged []Record
	for _, uid := range request.reviews {
		logged = append(logged, r.byReview[uid]...)
		delete(r.byReview, uid)
	}
	if request.Admitted || request.Denied && request.Results[0].Webhook != "" {
		logged = append(logged, r.takeGatekeeper(request)...)
	}
	request.Watched = slices.ContainsFunc(r.watched, func(span [2]time.Time) bool { return !request.Time.Before(span[0]) && !request.Time.After(span[1]) })
	// A denial is in both, and the engine's own record says more.
	request.Results = slices.DeleteFunc(request.Results, func(denial Record) bool {
		return denial.Webhook != "" && denial.Message != "" && slices.ContainsFunc(logged, func(own Record) bool {
			return own.Blocks && !own.Shadow && strings.Contains(own.Message, denial.Message) && own.Rule == denial.Rule
		})
	})
	if request.Results = slices.Concat(logged, request.Results); len(request.Results) > 0 && request.About.UID == "" {
		request.complete(report.ResourceOf(request.Object()))
	}
	for i := range request.Results {
		request.Stamp(&request.Results[i])
	}
}

// takeGatekeeper claims the lines that were written while the request ran or, failing that, the nearest in time.
// Gatekeeper logs no id, so two writes of one object by one user at the same moment cannot be told apart.
func (r *Reader) takeGatekeeper(request *Request) (taken []Record) {
	at := target{request.About.Kind, request.About.Namespace, request.About.Name, request.User.Username}
	if at.name == "" && len(r.byTarget) > 0 {
		at.name = kube.Name(request.Object())
	}
	for _, skew := range []time.Duration{0, clockSkew} {
		from, to := request.Time.Add(-skew), request.Time.Add(request.Took+skew)
		if len(taken) > 0 || len(r.byTarget[at]) == 0 {
			break
		}
		r.byTarget[at] = slices.DeleteFunc(r.byTarget[at], func(record Record) bool {
			// A later attempt may have been denied, but not this one.
			belongs := !record.Time.Before(from) && !record.Time.After(to) && (record.Action != policy.ActionDeny || request.Denied) &&
				!slices.ContainsFunc(taken, func(earlier Record) bool { return earlier.speaker == record.speaker })
			if belongs {
				taken = append(taken, record)
			}
			return belongs
		})
	}
	return taken
}
