package kyvernocel_test

import (
	"strings"
	"sync"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
)

// dialect is shared so that each environment is built once.
var dialect = sync.OnceValue(kyvernocel.New)

func compile(tb testing.TB, sources []*policy.Source) []*policy.Rule {
	tb.Helper()
	set, err := load.New(dialect()).Load(sources)
	if err != nil {
		tb.Fatal(err)
	}
	return set.Rules
}

func run(t *testing.T, policies string, request *policy.Request) engine.Verdict {
	t.Helper()
	return engine.New(compile(t, corpustest.Parse(t, policies))).Run(t.Context(), request)
}

// summary has a line "decision: message" for each result.
func summary(verdict engine.Verdict) string {
	var rows []string
	for _, result := range verdict.Results {
		rows = append(rows, string(result.Decision)+": "+result.Message)
	}
	return strings.Join(rows, "\n")
}
