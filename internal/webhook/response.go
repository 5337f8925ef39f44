package webhook

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"sanmon.dev/sanmon/internal/admission"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/policy"
)

// RequestUIDKey is the key of an audit annotation. kube-apiserver puts the webhook's name and a slash before it.
const RequestUIDKey = "request-uid"

// writeResponse writes the AdmissionReview that answers review, and reports whether it admits.
func writeResponse(out *bytes.Buffer, review admission.Review, verdict *engine.Verdict, marked bool) (allowed bool) {
	request := review.Request
	if isPlainAllow(verdict) && strings.Trim(request.UID, "0123456789abcdef-") == "" {
		// Most answers are this one, and its two variable parts need no escaping.
		out.WriteString(`{"kind":"AdmissionReview","apiVersion":"`)
		out.WriteString(review.APIVersion)
		out.WriteString(`","response":{"uid":"`)
		out.WriteString(request.UID)
		if marked {
			out.WriteString(`","auditAnnotations":{"` + RequestUIDKey + `":"`)
			out.WriteString(request.UID)
			out.WriteString(`"},"allowed":true}}`)
		} else {
			out.WriteString(`","allowed":true}}`)
		}
		return true
	}

	response := &admissionv1.AdmissionResponse{
		UID:              types.UID(request.UID),
		Result:           denial(request, verdict.Results),
		Warnings:         warnings(verdict.Results),
		AuditAnnotations: auditAnnotations(verdict.Results),
	}
	if marked {
		if response.AuditAnnotations == nil {
			response.AuditAnnotations = map[string]string{}
		}
		response.AuditAnnotations[RequestUIDKey] = request.UID
	}
	if response.Result == nil {
		if err := addPatch(response, request.Object, verdict.Object); err != nil {
			response.Result = failure(metav1.StatusReasonInternalError, "the mutation cannot be written as a patch: "+err.Error())
		}
	}
	response.Allowed = response.Result == nil
	encodeResponse(out, review, response)
	return response.Allowed
}

func encodeResponse(out io.Writer, review admission.Review, response *admissionv1.AdmissionResponse) {
	// Strings, numbers and bytes always encode, and a caller that has gone applies its own failure policy.
	_ = json.NewEncoder(out).Encode(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{Kind: "AdmissionReview", APIVersion: review.APIVersion},
		Response: response,
	})
}

func isPlainAllow(verdict *engine.Verdict) bool {
	for i := range verdict.Results {
		result := &verdict.Results[i]
		if result.Acted() || result.Warn || result.Patched != nil || len(result.AuditAnnotations) > 0 {
			return false
		}
	}
	return true
}

func addPatch(response *admissionv1.AdmissionResponse, before, after doc.Object) (err error) {
	if patch := doc.Diff(before, after); len(patch) > 0 {
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		response.Patch, err = json.Marshal(patch)
	}
	return err
}

// auditAnnotations joins the values that several rules give one key. kube-apiserver puts
// the webhook's name and a slash before each key, so a slash in the key becomes a dot.
func auditAnnotations(results []policy.Result) map[string]string {
	var annotations map[string]string
	for i := range results {
		for key, value := range results[i].AuditAnnotations {
			key = strings.ReplaceAll(key, "/", ".")
			key = strings.TrimLeft(key[max(0, len(key)-63):], "-_.")
			if earlier, set := annotations[key]; set && earlier != value {
				value = earlier + ", " + value
			}
			if annotations == nil {
				annotations = map[string]string{}
			}
			annotations[key] = value
		}
	}
	return annotations
}
