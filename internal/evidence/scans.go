package evidence

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/dryrun"
	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// Scans returns what the engines' scans have on record for rules, in constraints' statuses and in policy
// reports. Namespace "" means all. The notes say where that is less than the scans found.
func Scans(ctx context.Context, api *inspect.API, rules []*policy.Rule, namespace string) (records []Record, notes []string, err error) {
	keep := func(found []Record) {
		for _, record := range found {
			if record.Identify(rules) && cmp.Or(namespace, record.Resource.Namespace) == record.Resource.Namespace {
				records = append(records, record)
			}
		}
	}
	for _, rule := range rules {
		if rule.Executor.Family() != policy.GatekeeperFamily || rule.Stage != policy.Validate {
			continue
		}
		kind := kube.KindOf(rule.Policy.Source.Object)
		constraint, err := api.Get(ctx, kind.GroupVersion().WithResource(strings.ToLower(kind.Kind)), "", rule.Policy.Name)
		if err != nil {
			return records, notes, err
		}
		listed := fromConstraint(constraint)
		if total := doc.Get[int64](constraint, "status", "totalViolations"); total > int64(len(listed)) {
			notes = append(notes, fmt.Sprintf("the status of the constraint %s lists %d of its %d violations", rule.Policy.Name, len(listed), total))
		}
		keep(listed)
	}
	for _, kind := range []schema.GroupKind{
		{Group: "wgpolicyk8s.io", Kind: "PolicyReport"}, {Group: "wgpolicyk8s.io", Kind: "ClusterPolicyReport"},
		{Group: "openreports.io", Kind: "Report"}, {Group: "openreports.io", Kind: "ClusterReport"},
	} {
		stored, served := api.Find(kind)
		if !served || namespace != "" && !stored.Namespaced {
			continue
		}
		err := api.Pages(ctx, inspect.Resource(stored), namespace, func(page []doc.Object) error {
			for _, object := range page {
				keep(fromReport(object))
			}
			return nil
		})
		if err != nil {
			return records, notes, err
		}
	}
	return records, notes, nil
}

func fromConstraint(constraint doc.Object) (records []Record) {
	audited, _ := time.Parse(time.RFC3339, doc.Get[string](constraint, "status", "auditTimestamp")) // Else it has no time.
	for _, violation := range doc.Get[[]any](constraint, "status", "violations") {
		text := func(key string) string { return doc.Get[string](violation, key) }
		actions := []string{text("enforcementAction")}
		for _, scoped := range doc.Get[[]any](violation, "enforcementActions") {
			actions = append(actions, doc.Get[string](scoped))
		}
		record := newRecord(dryrun.NewVoice(policy.GatekeeperRego, kube.Name(constraint), "", actionOf(actions...), text("message")), GatekeeperAudit, report.InventoryAudit)
		record.Time, record.kind = audited, kube.KindOf(constraint).Kind
		record.Resource = report.Resource{
			APIVersion: schema.GroupVersion{Group: text("group"), Version: text("version")}.String(), Kind: text("kind"), Namespace: text("namespace"), Name: text("name"),
		}
		records = append(records, record)
	}
	return records
}

func fromReport(object doc.Object) (records []Record) {
	for _, result := range doc.Get[[]any](object, "results") {
		record, known := fromResult(result)
		subjects := doc.Get[[]any](result, "resources")
		if scope := object["scope"]; len(subjects) == 0 && scope != nil {
			subjects = []any{scope}
		}
		for _, subject := range subjects {
			text := func(key string) string { return doc.Get[string](subject, key) }
			record.Resource = report.Resource{APIVersion: text("apiVersion"), Kind: text("kind"), Namespace: text("namespace"), Name: text("name"), UID: text("uid")}
			if known {
				records = append(records, record)
			}
		}
	}
	return records
}

// fromResult reads one result of a report, unless another kind of tool wrote it.
func fromResult(result any) (record Record, known bool) {
	text := func(path ...string) string { return doc.Get[string](result, path...) }
	namespace, name, namespaced := strings.Cut(text("policy"), "/")
	if !namespaced {
		namespace, name = "", namespace
	}
	var voice dryrun.Voice
	switch source := text("source"); {
	case source == "kyverno":
		voice = dryrun.NewVoice(policy.Kyverno, name, text("rule"), "", text("message"))
	case strings.HasPrefix(source, "Kyverno"):
		voice = dryrun.NewVoice(policy.KyvernoCEL, name, "", "", text("message"))
	case source == "ValidatingAdmissionPolicy":
		voice = dryrun.NewVoice(policy.VAP, name, text("properties", "binding"), "", text("message"))
	default:
		// Sanmon's results for constraints are in their statuses too.
		return Record{}, false
	}
	switch outcome := text("result"); {
	case outcome == "error":
		voice = voice.Failed()
	case outcome == "pass":
		voice.Decision, voice.Reason = policy.Allow, ""
	case !slices.Contains([]string{"fail", "warn"}, outcome):
		voice.Decision, voice.Reason = policy.Skip, ""
	}
	record = newRecord(voice, KyvernoReport, report.InventoryAudit)
	if record.namespace = namespace; text("properties", "process") == "admission review" {
		record.Phase = Admission
	}
	if seconds := doc.Get[int64](result, "timestamp", "seconds"); seconds > 0 {
		record.Time = time.Unix(seconds, 0).UTC()
	}
	return record, true
}
