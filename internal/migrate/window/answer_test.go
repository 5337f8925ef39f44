package window

import (
	"slices"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/evidence/replay"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

func TestASideThatChecksNothingDoesNotAgree(t *testing.T) {
	limits := corpustest.Object(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: limits, namespace: shop}}`)
	withParameter := func(name, ifMissing string) string {
		return strings.NewReplacer("matchConstraints:", "paramKind: {apiVersion: v1, kind: ConfigMap}, matchConstraints:",
			"policyName: small", "policyName: small, paramRef: {name: "+name+", namespace: shop, parameterNotFoundAction: "+ifMissing+"}").Replace(native)
	}
	failsOpen := strings.Replace(native, "matchConstraints:", "failurePolicy: Ignore, matchConstraints:", 1)
	skips := strings.Replace(native, "matchConstraints:", `matchConditions: [{name: never, expression: "false"}], matchConstraints:`, 1)
	for name, c := range map[string]struct {
		old, new string
		// size is that of the object, if the log has it.
		size any
		// earlier is what the log has of the parameter.
		earlier []policy.Operation
		want    doubt
	}{
		"its parameter is there":    {constraint, withParameter("limits", "Allow"), int64(1), nil, ""},
		"it is missing":             {constraint, withParameter("other", "Allow"), int64(1), nil, noParameter},
		"and the log has no body":   {constraint, withParameter("other", "Deny"), nil, nil, noParameter},
		"the old side's is missing": {withParameter("other", "Allow"), kyverno, int64(1), nil, noParameter},
		"it was missing then":       {constraint, withParameter("limits", "Allow"), nil, []policy.Operation{policy.Delete}, noParameter},
		"it was back by then":       {constraint, withParameter("limits", "Allow"), nil, []policy.Operation{policy.Delete, policy.Create}, ""},
		"it should have objected":   {constraint, native, int64(2), nil, unheard},
		"both fail":                 {failsOpen, native, "big", nil, bothFail},
		"it matches another kind":   {constraint, strings.Replace(native, "[pods]", "[services]", 1), int64(1), nil, unchecked},
		"it skips everything":       {constraint, skips, int64(1), nil, unchecked},
	} {
		pair := Pair{ID: "small", Old: rulesOf(t, c.old), New: rulesOf(t, c.new), Parameters: []doc.Object{limits}}
		comparison, err := newComparison(t.Context(), &inspect.API{}, pair)
		if err != nil {
			t.Fatal(err)
		}
		cluster := inventory.New(limits)
		comparison.old.World, comparison.new.World = cluster.World(), cluster.World()
		for _, operation := range c.earlier {
			comparison.addRequest(t.Context(), &evidence.Request{AuditID: "0", Admitted: true, Operation: operation, About: report.ResourceOf(limits)}, replay.Write{}, false)
		}
		request := &evidence.Request{AuditID: "1", Admitted: true, Operation: policy.Create, About: report.Resource{APIVersion: "v1", Kind: "Pod", Namespace: "shop", Name: "web"}}
		request.Resource.Resource = "pods"
		write := replay.Outline(request)
		write.Object = doc.Set(write.Object, doc.Path{"size"}, c.size)
		comparison.addRequest(t.Context(), request, write, c.size != nil)
		if c.size != nil && c.want != unheard {
			comparison.addStored(t.Context(), write.Object, nil)
		}

		s := &comparison.Summary
		verdict, notes := Agree, []string(nil)
		if c.want != "" {
			verdict, notes = Empty, []string{"not compared where " + string(c.want)}
		}
		if s.conclude(); s.Verdict != verdict || !slices.Equal(s.Notes, notes) || s.Requests.Compared+s.Requests.NotCompared != 1 {
			t.Errorf("%s: %s, with the notes %q", name, s.Line(), s.Notes)
		}
	}
}
