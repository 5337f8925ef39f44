package migrate

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/migrate/dossier"
	"sanmon.dev/sanmon/internal/migrate/draft"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/suite/contract"
)

// v1 has files of version 1, as a real migration wrote them but with shorter lists. Users keep such
// files, so every release must open these: never edit them, and give a later version a folder of its own.
const v1 state.Dir = "testdata/v1"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// requireWhole wants every value of a stored JSON text in what was read from it. A later release may have more keys.
func requireWhole(t *testing.T, stored string, read any) {
	t.Helper()
	tree := func(text string) doc.Object { return doc.Get[doc.Object](must(doc.Decode(text))) }
	for _, operation := range doc.Diff(tree(stored), tree(string(must(json.Marshal(read))))) {
		if doc.Get[string](operation, "op") != "add" {
			t.Errorf("reading has changed %.80s: %v", stored, operation)
		}
	}
}

func textOf(names ...string) string { return string(must(os.ReadFile(v1.Join(names...)))) }

func TestVersion1Folder(t *testing.T) {
	requireWhole(t, textOf(state.FreezeFolder, state.FreezeIndex), must(v1.Baseline()))
	journal := must(v1.Journal())
	for i, line := range slices.Collect(strings.Lines(textOf("journal.jsonl"))) {
		requireWhole(t, line, journal[i])
	}
	r := (&run{Session: &Session{Dir: v1}, journal: journal}).about("lab")
	if p := r.progress; p.Last != state.Retire || p.Unfinished != "" || !p.Observed.Before(p.HandedOver) || !p.HandedOver.Before(p.WatchUntil) {
		t.Errorf("got %+v", p)
	}
	for part, journalled := range map[state.Part]*state.Side{state.Old: r.progress.Old, state.New: r.progress.New} {
		if saved := must(r.savedForm(part)); saved.broken != nil || !saved.side.Named(journalled.Objects).Denies() {
			t.Errorf("%s has %s: %v", part, saved.side, saved.broken)
		}
	}
}

func TestVersion1Contract(t *testing.T) {
	if result := must(contract.Run(t.Context(), draft.Path(v1, "lab"), contract.Options{})); result.Passed() != 3 || len(result.Failures())+len(result.Warnings) > 0 {
		t.Errorf("got %+v and %v", result.Records, result.Warnings)
	}
}

func TestVersion1Evidence(t *testing.T) {
	var records []evidence.Record
	reader := evidence.Reader{Types: kube.NewTypes()}
	scans := must(reader.Read(t.Context(), evidence.Logs{Engine: []string{v1.Join("records.jsonl")}}, func(request *evidence.Request) {
		records = append(records, request.Results...)
	}))
	records = append(records, scans...)
	for i, line := range slices.Collect(strings.Lines(textOf("records.jsonl"))) {
		requireWhole(t, line, records[i])
	}
	var bundle dossier.Bundle
	if err := json.Unmarshal([]byte(textOf("bundle.json")), &bundle); err != nil {
		t.Fatal(err)
	}
	requireWhole(t, textOf("bundle.json"), bundle)
}
