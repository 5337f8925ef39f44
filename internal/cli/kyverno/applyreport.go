package kyverno

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
	"sanmon.dev/sanmon/internal/suite/kyvernorun"
)

// openReport is a report of openreports.io as Kyverno's command line writes it.
type openReport struct {
	Kind       string                    `json:"kind"`
	APIVersion string                    `json:"apiVersion"`
	Metadata   metav1.ObjectMeta         `json:"metadata"`
	Source     string                    `json:"source"`
	Summary    map[kyvernorun.Status]int `json:"summary"`
	Results    []reportResult            `json:"results"`
}

type reportResult struct {
	Source     string                   `json:"source"`
	Policy     string                   `json:"policy"`
	Rule       string                   `json:"rule,omitempty"`
	Category   string                   `json:"category,omitempty"`
	Severity   string                   `json:"severity,omitempty"`
	Timestamp  metav1.Timestamp         `json:"timestamp"`
	Result     kyvernorun.Status        `json:"result"`
	Scored     bool                     `json:"scored,omitempty"`
	Resources  []corev1.ObjectReference `json:"resources"`
	Message    string                   `json:"message,omitempty"`
	Properties map[string]string        `json:"properties"`
}

// writeReports prints one report for all cluster-wide policies, and one for each namespaced policy.
func (a *apply) writeReports(out io.Writer, responses []kyvernorun.Response) {
	reports := map[string]*openReport{}
	for _, response := range responses {
		key, kind, metadata := "", "ClusterReport", metav1.ObjectMeta{Name: "merged"}
		if p := response.Policy; p.Namespace != "" {
			key, kind, metadata = qualified(p.Namespace, p.Name), "PolicyReport", metav1.ObjectMeta{Name: p.Name, Namespace: p.Namespace}
		}
		for _, answer := range response.Answers {
			if reports[key] == nil {
				reports[key] = &openReport{Kind: kind, APIVersion: "openreports.io/v1alpha1", Metadata: metadata, Summary: map[kyvernorun.Status]int{
					kyvernorun.Pass: 0, kyvernorun.Fail: 0, kyvernorun.Warn: 0, kyvernorun.Error: 0, kyvernorun.Skip: 0,
				}}
			}
			reports[key].Results = append(reports[key].Results, a.reportResult(response, answer))
			reports[key].Summary[a.shown(answer)]++
		}
	}
	for _, key := range slices.Sorted(maps.Keys(reports)) {
		if key != "" {
			fmt.Fprintln(out, "---")
		}
		fmt.Fprintln(out, a.encode(reports[key]))
	}
}

func (a *apply) encode(value any) string {
	marshal := yaml.Marshal
	if a.format == "json" {
		marshal = json.Marshal
	}
	text, _ := marshal(value) // Reports and exceptions hold only strings and integers.
	return string(text)
}

func (a *apply) reportResult(response kyvernorun.Response, answer kyvernorun.Answer) reportResult {
	p, id := response.Policy, kyvernorun.IdentityOf(response.Resource)
	result := reportResult{
		Source: reportSource(response), Policy: qualified(p.Namespace, p.Name), Rule: answer.Name,
		Category: p.Annotations.Get("policies.kyverno.io/category"), Severity: report.Severity(p),
		Timestamp: metav1.Timestamp{Seconds: time.Now().Unix()},
		Result:    a.shown(answer), Scored: kyvernorun.Scored(p), Message: answer.Message,
		Resources: []corev1.ObjectReference{{
			APIVersion: id.APIVersion, Kind: id.Kind, Namespace: id.Namespace, Name: id.Name,
			UID:             types.UID(doc.Get[string](response.Resource, "metadata", "uid")),
			ResourceVersion: doc.Get[string](response.Resource, "metadata", "resourceVersion"),
		}},
		Properties: reportProperties(response, answer),
	}
	for _, key := range []string{string(answer.Status) + "Message", "message"} {
		if message := result.Properties[key]; message != "" {
			result.Message = message
		}
	}
	return result
}

func reportSource(response kyvernorun.Response) string {
	switch {
	case response.Executor == policy.Kyverno, response.Stage == policy.Cleanup:
		return "kyverno"
	case response.Executor == policy.KyvernoCEL:
		return "Kyverno" + strings.TrimPrefix(response.Policy.Kind, "Namespaced")
	default:
		return response.Policy.Kind
	}
}

func reportProperties(response kyvernorun.Response, answer kyvernorun.Answer) map[string]string {
	properties := map[string]string{"process": process(response)}
	maps.Copy(properties, answer.Properties)
	switch binding := answer.Rule.Name; {
	case response.Executor == policy.KyvernoCEL:
		maps.Copy(properties, answer.AuditAnnotations)
	case response.Executor == policy.VAP && binding != "":
		properties["binding"] = binding
	case response.Executor == policy.MAP && binding != "":
		properties["mapBinding"] = binding
	}
	return properties
}

// process says which part of a Kyverno cluster would have reported a result.
func process(response kyvernorun.Response) string {
	spec := response.Policy.Source.Object["spec"]
	isOff := func(path ...string) bool {
		value, _ := doc.Lookup(spec, path...)
		return value == false
	}
	switch {
	case response.Stage == policy.Cleanup:
		return ""
	case strings.HasSuffix(response.Policy.Kind, "GeneratingPolicy"):
		return "admission review"
	case !isOff("background") && !isOff("evaluation", "background", "enabled"):
		return "background scan"
	case !isOff("admission") && !isOff("evaluation", "admission", "enabled"):
		return "admission review"
	default:
		return ""
	}
}
