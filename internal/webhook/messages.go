package webhook

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/policy"
)

// Each engine words its denials and warnings in its own way, and users' scripts match those words.

// denial returns the status of a refusal, or nil if no result blocks.
func denial(request *policy.Request, results []policy.Result) *metav1.Status {
	var lines []string
	var reason metav1.StatusReason
	classic := map[string]map[string]string{}
	for i := range results {
		result := &results[i]
		if !result.Blocks() {
			continue
		}
		if len(lines)+len(classic) == 0 {
			reason = denialReason(result)
		}
		if name := result.Rule.Policy.Name; result.Rule.Executor == policy.Kyverno {
			if classic[name] == nil {
				classic[name] = map[string]string{}
			}
			classic[name][result.Rule.Name] = result.Message
		} else {
			lines = append(lines, denialLines(result)...)
		}
	}
	if len(classic) > 0 {
		lines = append(lines, classicDenial(request, classic))
	}
	if len(lines) == 0 {
		return nil
	}
	return failure(reason, strings.Join(lines, "\n"))
}

func denialLines(result *policy.Result) []string {
	rule := result.Rule
	switch rule.Executor {
	case policy.VAP:
		return []string{fmt.Sprintf("ValidatingAdmissionPolicy '%s' with binding '%s' denied request: %s", rule.Policy.Name, rule.Name, result.Message)}
	case policy.MAP:
		return []string{fmt.Sprintf("policy '%s' with binding '%s' denied request: %s", rule.Policy.Name, rule.Name, result.Message)}
	case policy.KyvernoCEL:
		verb := " failed: "
		if result.Decision == policy.Error {
			verb = " error: "
		}
		return []string{"Policy " + rule.Policy.Name + verb + result.Message}
	default:
		return linesOf(result, "["+rule.Policy.Name+"] ")
	}
}

func linesOf(result *policy.Result, prefix string) []string {
	var lines []string
	for _, finding := range result.Failures() {
		lines = append(lines, prefix+finding.Message)
	}
	return lines
}

func classicDenial(request *policy.Request, messages map[string]map[string]string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "\n\nresource %s/%s/%s was blocked due to the following policies \n\n", request.Kind.Kind, request.Namespace, request.Name)
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	_ = encoder.Encode(messages) // Maps of strings always encode.
	return text.String()
}

func denialReason(result *policy.Result) metav1.StatusReason {
	switch result.Rule.Executor.Family() {
	case policy.NativeFamily:
		return cmp.Or(metav1.StatusReason(result.Status), metav1.StatusReasonInvalid)
	case policy.KyvernoFamily:
		return metav1.StatusReasonUnknown
	default:
		return metav1.StatusReasonForbidden
	}
}

func failure(reason metav1.StatusReason, message string) *metav1.Status {
	status := &metav1.Status{Status: metav1.StatusFailure, Reason: reason, Message: message}
	switch reason {
	case metav1.StatusReasonForbidden:
		status.Code = http.StatusForbidden
	case metav1.StatusReasonUnauthorized:
		status.Code = http.StatusUnauthorized
	case metav1.StatusReasonRequestEntityTooLarge:
		status.Code = http.StatusRequestEntityTooLarge
	case metav1.StatusReasonInvalid:
		status.Code = http.StatusUnprocessableEntity
	case metav1.StatusReasonInternalError:
		status.Code = http.StatusInternalServerError
	default:
		status.Code = http.StatusBadRequest
	}
	return status
}

func warnings(results []policy.Result) []string {
	var lines []string
	for i := range results {
		result := &results[i]
		if !result.Warn && (!result.Acted() || result.Action != policy.ActionWarn) {
			continue
		}
		switch rule := result.Rule; rule.Executor {
		case policy.VAP:
			lines = append(lines, linesOf(result, fmt.Sprintf("Validation failed for ValidatingAdmissionPolicy '%s' with binding '%s': ", rule.Policy.Name, rule.Name))...)
		case policy.Kyverno:
			lines = append(lines, fmt.Sprintf("policy %s.%s: %s", rule.Policy.Name, rule.Name, result.Message))
		default:
			lines = append(lines, denialLines(result)...)
		}
	}
	return oneLineEach(lines)
}

// oneLineEach removes control characters, for which kube-apiserver would drop a warning.
func oneLineEach(lines []string) []string {
	for i, line := range lines {
		lines[i] = strings.Join(strings.FieldsFunc(line, unicode.IsControl), " ")
	}
	return lines
}
