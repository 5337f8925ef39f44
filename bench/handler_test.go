package main

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/webhook"
)

func handlerFor(tb testing.TB, w *workload, objects []doc.Object) http.Handler {
	sources := make([]*policy.Source, len(objects))
	for i, object := range objects {
		sources[i] = &policy.Source{Object: object}
	}
	loaded, err := load.Standard(load.Options{}).Load(sources)
	if err != nil {
		tb.Fatal(err)
	}
	handler := webhook.NewHandler(webhook.NewMetrics(nil))
	handler.Publish(engine.New(loaded.Rules), inventory.New(w.namespaces...).World())
	return handler
}

func post(handler http.Handler, r review) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	request, _ := http.NewRequest(http.MethodPost, "/validate", bytes.NewReader(r.body))
	handler.ServeHTTP(answer, request)
	return answer
}

func TestGeneratedWorkloadGetsItsVerdicts(t *testing.T) {
	w, err := generatedWorkload()
	if err != nil {
		t.Fatal(err)
	}
	for _, set := range w.sets {
		for _, form := range formsOf(set, 2) {
			handler := handlerFor(t, w, form.objects)
			for i, r := range w.reviews {
				if answer := post(handler, r).Body; !bytes.Contains(answer.Bytes(), fmt.Appendf(nil, `"allowed":%v`, r.allowed)) {
					t.Fatalf("%s/%s, review %d: %s", set.name, form.name, i, answer)
				}
			}
		}
	}
}

// formsOf returns a set as it is, and multiplied in each way that it can be.
func formsOf(set policySet, copies int) []policySet {
	forms := []policySet{{"x1", set.objects}, {fmt.Sprint("x", copies), set.times(copies)}}
	if set.isGatekeeper() {
		forms = append(forms, policySet{fmt.Sprint("constraints-x", copies), set.timesTheConstraints(copies)})
	}
	return forms
}

// BenchmarkHandler is the webhook without HTTPS, for profiling.
func BenchmarkHandler(b *testing.B) {
	w, err := openWorkload(corpustest.Path(b, "bench"))
	if err != nil {
		b.Fatal(err)
	}
	for _, set := range w.sets {
		for _, form := range formsOf(set, 10) {
			b.Run(set.name+"/"+form.name, func(b *testing.B) {
				handler := handlerFor(b, w, form.objects)
				b.ReportAllocs()
				runtime.GC()
				start := cpuTime(os.Getpid())
				for i := 0; b.Loop(); i++ {
					post(handler, w.reviews[i%len(w.reviews)])
				}
				// Unlike the time that passes, this counts the collector and leaves out other processes.
				b.ReportMetric(float64(cpuTime(os.Getpid())-start)/float64(b.N), "cpu-ns/op")
			})
		}
	}
}
