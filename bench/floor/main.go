// Command floor is the least that a Go webhook can do: /noparse reads a review and
// allows it, and /decode also decodes it with encoding/json. It is a program of its own
// so that no other code's heap changes how often it collects garbage.
package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"io"
	"log"
	"net/http"
	"sync"
)

func main() {
	address, certFile, keyFile := flag.String("listen", "", "address"), flag.String("tls-cert", "", "file"), flag.String("tls-key", "", "file")
	flag.Parse()
	mux := http.NewServeMux()
	mux.Handle("POST /noparse", allowAfter(func([]byte) error { return nil }))
	mux.Handle("POST /decode", allowAfter(func(body []byte) error {
		var review map[string]any
		return json.Unmarshal(body, &review)
	}))
	log.Fatal(http.ListenAndServeTLS(*address, *certFile, *keyFile, mux))
}

func allowAfter(work func(body []byte) error) http.HandlerFunc {
	var buffers sync.Pool
	return func(w http.ResponseWriter, r *http.Request) {
		body, reused := buffers.Get().(*bytes.Buffer)
		if !reused {
			body = new(bytes.Buffer)
		}
		defer buffers.Put(body)
		body.Reset()
		_, err := body.ReadFrom(r.Body)
		if err == nil {
			err = work(body.Bytes())
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		_, uid, _ := bytes.Cut(body.Bytes(), []byte(`"uid":"`))
		uid, _, _ = bytes.Cut(uid, []byte(`"`))
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","response":{"uid":"`+string(uid)+`","allowed":true}}`)
	}
}
