package fuzz

import (
	"bytes"
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sanmon.dev/sanmon/internal/cluster/dryrun"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/suite"
	"sanmon.dev/sanmon/internal/suite/contract"
	"sanmon.dev/sanmon/internal/suite/kyvernotest"
)

func write(t testing.TB, folder, name, text string) string {
	path := filepath.Join(folder, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// The files are read and not run, since they name other files.
func FuzzTestFiles(f *testing.F) {
	for _, name := range []string{"replica-floor/contract/policy.yaml", "tests/kyverno-test.yaml"} {
		f.Add(string(must(os.ReadFile(filepath.Join(corpustest.Root(), "examples", name)))))
	}
	folder := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		path := write(t, folder, "test.yaml", text)
		_, findErr := suite.Find(path)
		_, _ = kyvernotest.Read(path)
		if read, err := contract.Read(path); err == nil && len(read.Cases) > 0 && findErr != nil {
			t.Fatalf("a valid contract would be passed over: %v", findErr)
		}
	})
}

func FuzzEvidence(f *testing.F) {
	const event = `{"kind": "Event", "apiVersion": "audit.k8s.io/v1", "auditID": "1", "stage": "ResponseComplete", "verb": "create", "requestURI": "/api/v1/namespaces/a/secrets?dryRun=All",` +
		`"user": {"username": "someone"}, "objectRef": {"resource": "secrets", "namespace": "a", "name": "b", "apiVersion": "v1"}, "requestReceivedTimestamp": "2026-01-01T00:00:00.000000Z",` +
		`"stageTimestamp": "2026-01-01T00:00:01.000000Z", "requestObject": {"kind": "Secret", "metadata": {}, "data": {"a": "c2VjcmV0IHRleHQ="}},`
	const engines = `{"ts": 1767225600.5, "msg": "no", "event_type": "violation", "constraint_name": "a", "constraint_kind": "A", "constraint_action": "deny", "resource_kind": "Secret", "resource_namespace": "a", "resource_name": "b", "request_username": "someone"}
{"version": 1, "time": "2026-01-01T00:00:00Z", "policyId": "a", "decision": "violation", "requestUid": "u", "user": "someone"}
`
	f.Add(event+`"responseStatus": {"code": 403, "message": "admission webhook \"validation.gatekeeper.sh\" denied the request: [a] no"}}`+"\n", engines)
	f.Add(event+`"responseStatus": {"code": 201}, "annotations": {"validation.policy.admission.k8s.io/validation_failure": "[{\"message\": \"m\", \"policy\": \"p\", \"binding\": \"b\", \"validationActions\": [\"Audit\"]}]"}}`+"\n", engines)
	folder, types := f.TempDir(), kube.NewTypes()
	f.Fuzz(func(t *testing.T, audit, engine string) {
		reader := evidence.Reader{Types: types, Redactor: evidence.NewRedactor(), Keep: func(*evidence.Record) bool { return true }}
		logs := evidence.Logs{Audit: []string{write(t, folder, "audit.log", audit)}, Engine: []string{write(t, folder, "engine.log", engine)}}
		_, err := reader.Read(t.Context(), logs, func(request *evidence.Request) {
			reader.Redactor.Object(request.Object())
			for _, record := range request.Results {
				if reader.Redactor.Export(record).User == "someone" {
					t.Fatal("a user's name was exported")
				}
			}
		})
		if err != nil && !strings.Contains(err.Error(), ".log:") {
			t.Fatalf("the error has no place: %v", err)
		}
	})
}

func FuzzDenials(f *testing.F) {
	for _, seed := range []string{
		`pods "a" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: code: no`,
		`Validation failed for ValidatingAdmissionPolicy 'p' with binding 'b': no`,
		"admission webhook \"validate-fail.sanmon.dev\" denied the request: [a] no\n\n\nresource Pod/a/b was blocked due to the following policies \n\nb:\n  r: 'no'\n",
		`admission webhook "vpol.validate.kyverno.svc-fail" denied the request: Policy a failed: x; Policy b error: y`,
		`Internal error occurred: failed calling webhook "validation.gatekeeper.sh": refused`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, message string) {
		dryrun.Warning(message)
		for _, voice := range dryrun.Denials(message) {
			if voice.Decision != "violation" && voice.Decision != "error" {
				t.Fatalf("a denial reads as %+v", voice)
			}
		}
	})
}

// A journal that can be read can be added to, and has lost nothing then.
func FuzzJournal(f *testing.F) {
	const entry = `{"version": 1, "time": "2026-01-01T00:00:00Z", "policyId": "a", `
	f.Add(entry + `"step": "shadow", "event": "begin", "old": {"revision": "1"}, "new": {"objects": [{"kind": "A"}]}}` + "\n" + entry + `"step": "shadow", "event": "done"}` + "\n" +
		entry + `"step": "cutover", "event": "patch", "patch": {"a": 1}}` + "\n" + entry + `"step": "cutover", "event": "gap"}` + "\n" + entry)
	dir := state.Dir(f.TempDir())
	f.Fuzz(func(t *testing.T, text string) {
		write(t, string(dir), "journal.jsonl", text)
		before, err := dir.Journal()
		if err != nil {
			return
		}
		before.Progress("a")
		must(dir.Append(state.Entry{Step: state.Freeze, Event: state.Done}))
		if after, err := dir.Journal(); err != nil || len(after) != len(before)+1 {
			t.Fatalf("%d entries, then %d: %v", len(before), len(after), err)
		}
	})
}

// A freeze that can be read has this version, keeps its content when it is written again, and gives each policy a folder of its own.
func FuzzFreeze(f *testing.F) {
	f.Add(`{"version": 1, "time": "2026-01-01T00:00:00Z", "cluster": "c", "engines": ["kyverno"], "unread": ["a"], "definitions": [{"name": "d", "served": ["v1"]}],
		"policies": [{"policyId": "shop/a", "objects": [{"kind": "A"}], "denies": true, "results": {"allow": 1}}, {"policyId": ".."}, {"policyId": "%2E\\"}]}`)
	f.Add(`{"version": 2, "policies": {}}`)
	dir := state.Dir(f.TempDir())
	if err := os.Mkdir(dir.Join(state.FreezeFolder), 0o700); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, text string) {
		path := write(t, dir.Join(state.FreezeFolder), state.FreezeIndex, text)
		baseline, err := dir.Baseline()
		if err != nil {
			if !strings.HasPrefix(err.Error(), path) {
				t.Fatalf("the error has no place: %v", err)
			}
			return
		}
		for _, id := range baseline.IDs() {
			name := state.FileName(id)
			if must(baseline.Find(id)).ID != id || must(url.PathUnescape(name)) != id || strings.ContainsAny(name, `/\`) || strings.HasPrefix(name, ".") {
				t.Fatalf("the policy %q is kept in %q", id, name)
			}
		}
		// Go reads some time zones that it does not write.
		baseline.Time = time.Time{}
		encoded := must(json.Marshal(baseline))
		write(t, dir.Join(state.FreezeFolder), state.FreezeIndex, string(encoded))
		if again := must(dir.Baseline()); again.Version != state.Version || !bytes.Equal(must(json.Marshal(again)), encoded) {
			t.Fatalf("%s reads again as %+v", encoded, again)
		}
	})
}
