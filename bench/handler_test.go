package main

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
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
		handler := handlerFor(t, w, set.times(2))
		for i, r := range w.reviews {
			if answer := post(handler, r).Body; !bytes.Contains(answer.Bytes(), fmt.Appendf(nil, `"allowed":%v`, r.allowed)) {
				t.Fatalf("%s, review %d: %s", set.name, i, answer)
			}
		}
	}
}

// BenchmarkHandler is the webhook without HTTPS, for profiling.
func BenchmarkHandler(b *testing.B) {
	w, err := openWorkload(corpustest.Path(b, "bench"))
	if err != nil {
		b.Fatal(err)
	}
	for _, set := range w.sets {
		for _, copies := range []int{1, 10} {
			b.Run(fmt.Sprint(set.name, "/x", copies), func(b *testing.B) {
				handler := handlerFor(b, w, set.times(copies))
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					post(handler, w.reviews[i%len(w.reviews)])
				}
			})
		}
	}
}
