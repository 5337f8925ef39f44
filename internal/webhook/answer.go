package webhook

import (
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Answer is the server's own word on a request. The zero value admits it.
type Answer struct {
	Denial   error
	Warnings []string
	// Patched, if set, replaces the object.
	Patched doc.Object
}

// Answerer decides a request that has no world. After an error the request gets no verdict.
type Answerer func(*http.Request, *policy.Request) (Answer, error)

// Answer adds a route on which no policy decides.
func (r *Router) Answer(path string, answerer Answerer) {
	r.mux.HandleFunc("POST "+path, func(w http.ResponseWriter, call *http.Request) {
		review, status, err := new(scratch).read(w, call, nil)
		if err != nil {
			http.Error(w, err.Error(), status)
			return
		}
		answer, err := answerer(call, review.Request)
		response := &admissionv1.AdmissionResponse{UID: types.UID(review.Request.UID), Allowed: answer.Denial == nil, Warnings: oneLineEach(answer.Warnings)}
		if answer.Denial != nil {
			response.Result = failure(metav1.StatusReasonBadRequest, answer.Denial.Error())
		} else if answer.Patched != nil && err == nil {
			err = addPatch(response, review.Request.Object, answer.Patched)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		encodeResponse(w, review, response)
	})
}
