package state_test

import (
	"os"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/migrate/state"
)

func withJournal(t *testing.T, text string) state.Dir {
	dir := state.Dir(t.TempDir())
	if err := os.WriteFile(dir.Join("journal.jsonl"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

const begun = `{"version":1,"time":"2026-01-02T03:04:05Z","step":"cutover","event":"begin","policyId":"a"}` + "\n"

func TestALineCutShortIsDropped(t *testing.T) {
	dir := withJournal(t, begun+`{"version":1,"step":"cutover","event":"do`)
	journal, err := dir.Journal()
	if err != nil || journal.Progress("a").Unfinished != state.Cutover {
		t.Fatalf("got %+v, %v", journal, err)
	}
	if _, err := dir.Append(state.Entry{Step: state.Cutover, Event: state.Done, PolicyID: "a"}); err != nil {
		t.Fatal(err)
	}
	journal, err = dir.Journal()
	if p := journal.Progress("a"); err != nil || len(journal) != 2 || p.Last != state.Cutover || p.Unfinished != "" {
		t.Fatalf("got %+v, %v", journal, err)
	}
}

func TestUnreadableJournals(t *testing.T) {
	for text, want := range map[string]string{
		begun + `{"version":2,"step":{}}` + "\n": "journal.jsonl:2 has the format version 2",
		"{}\n":                                   "journal.jsonl:1 has the format version 0",
		"damaged\n" + begun:                      "journal.jsonl:1: invalid character",
	} {
		if _, err := withJournal(t, text).Journal(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestALaterFreeze(t *testing.T) {
	dir := state.Dir(t.TempDir())
	if err := state.WriteFile(dir.Join(state.FreezeFolder, state.FreezeIndex), []byte(`{"time": 1, "policies": {}, "version": 2}`)); err != nil {
		t.Fatal(err)
	}
	if _, err := dir.Baseline(); err == nil || !strings.Contains(err.Error(), "freeze.json has the format version 2") {
		t.Errorf("got %v", err)
	}
}

func TestLock(t *testing.T) {
	dir := state.Dir(t.TempDir())
	unlock, err := dir.Lock()
	if err != nil {
		t.Fatal(err)
	}
	defer unlock()
	if _, err := dir.Lock(); err == nil {
		t.Error("two steps hold the folder")
	}
}

func TestAnIDStaysInItsFolder(t *testing.T) {
	for id, want := range map[string]string{"shop/owner": "shop%2Fowner", "..": "%2E.", "../x": "%2E.%2Fx"} {
		if got := state.FileName(id); got != want {
			t.Errorf("%s: got %s, want %s", id, got, want)
		}
	}
}
