package kyverno

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	classic "sanmon.dev/sanmon/internal/dialect/kyverno"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/podsecurity"
	"sanmon.dev/sanmon/internal/suite/kyvernorun"
)

// writeExceptions prints a PolicyException for each failure of a cluster-wide policy.
func (a *apply) writeExceptions(out io.Writer, responses []kyvernorun.Response) {
	for _, response := range responses {
		for _, answer := range response.Answers {
			if response.Policy.Namespace == "" && a.shown(answer) == kyvernorun.Fail {
				fmt.Fprintf(out, "---\n%s\n", a.encode(a.exceptionFor(response, answer)))
			}
		}
	}
}

func (a *apply) exceptionFor(response kyvernorun.Response, answer kyvernorun.Answer) doc.Object {
	id := kyvernorun.IdentityOf(response.Resource)
	kinds, names, rules := []string{id.Kind}, []string{id.Name}, []string{answer.Name}
	// What a workload makes must be let through as well.
	if base, generated := strings.CutPrefix(answer.Name, "autogen-"); generated {
		if id.Kind == "CronJob" {
			base = strings.TrimPrefix(base, "cronjob-")
			kinds, rules = append(kinds, "Job"), append(rules, "autogen-"+base)
		}
		kinds, names, rules = append(kinds, "Pod"), append(names, id.Name+"-*"), append(rules, base)
	}
	resources := doc.Object{"kinds": kinds, "names": names, "namespaces": []string{id.Namespace}}
	spec := doc.Object{
		"match":      doc.Object{"all": []any{doc.Object{"resources": resources}}},
		"exceptions": []any{doc.Object{"policyName": response.Policy.Name, "ruleNames": rules}},
	}
	var exclusions []podsecurity.Exclusion
	for _, c := range failedControls(answer) {
		exclusion := podsecurity.Exclusion{ControlName: c.Name}
		for _, image := range c.Images {
			exclusion.Images = append(exclusion.Images, repositoryOf(image)+"*")
		}
		exclusions = append(exclusions, exclusion)
	}
	if exclusions != nil {
		spec["podSecurity"] = exclusions
	}
	metadata := doc.Object{"name": strings.Join([]string{response.Policy.Name, answer.Name, id.Namespace, id.Name}, "-")}
	if a.exceptionTTL > 0 {
		metadata["labels"] = doc.Object{"cleanup.kyverno.io/ttl": a.exceptionTTL.String()}
	}
	return doc.Object{"apiVersion": "kyverno.io/v2beta1", "kind": "PolicyException", "metadata": metadata, "spec": spec}
}

// repositoryOf drops an image's tag or digest, but not its registry's port.
func repositoryOf(image string) string {
	name := strings.LastIndex(image, "/") + 1
	if end := strings.IndexAny(image[name:], ":@"); end >= 0 {
		return image[:name+end]
	}
	return image
}

// failedControls returns those of a podSecurity rule.
func failedControls(answer kyvernorun.Answer) (controls []classic.Control) {
	_ = json.Unmarshal([]byte(answer.Properties[classic.ControlsProperty]), &controls) // Other rules have none.
	return controls
}
