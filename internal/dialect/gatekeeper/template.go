package gatekeeper

import (
	"context"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper/parameters"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper/target"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// TargetName is the only target that a template can have.
const TargetName = "admission.k8s.gatekeeper.sh"

const (
	regoEngine = "Rego"
	celEngine  = "K8sNativeValidation"
)

type templateSpec struct {
	CRD struct {
		Spec struct {
			Names struct {
				Kind       string   `json:"kind"`
				ShortNames []string `json:"shortNames"`
				// Gatekeeper's early examples had these, and a cluster drops them.
				ListKind string `json:"listKind"`
				Plural   string `json:"plural"`
				Singular string `json:"singular"`
			} `json:"names"`
			Validation struct {
				OpenAPIV3Schema doc.Object `json:"openAPIV3Schema"`
				LegacySchema    *bool      `json:"legacySchema"`
			} `json:"validation"`
		} `json:"spec"`
	} `json:"crd"`
	Targets []targetSpec `json:"targets"`
}

type targetSpec struct {
	Target     string             `json:"target"`
	Rego       string             `json:"rego"`
	Libs       []string           `json:"libs"`
	Code       []codeSpec         `json:"code"`
	Operations []policy.Operation `json:"operations"`
}

type codeSpec struct {
	Engine string     `json:"engine"`
	Source doc.Object `json:"source"`
}

func templateKindPath() doc.Path { return doc.Path{"spec", "crd", "spec", "names", "kind"} }

func targetPath(keys ...string) doc.Path { return doc.Path{"spec", "targets", "0"}.Child(keys...) }

type template struct {
	source *policy.Source
	schema *parameters.Schema
	// operations limit the template at the webhook. Nil means all.
	operations []policy.Operation
	*logic
}

func (t *template) leavesOut(point target.Point, operation policy.Operation) bool {
	return point == target.Webhook && t.operations != nil && !slices.Contains(t.operations, operation)
}

// logic is the compiled code of a template, in either language.
type logic struct {
	executor      policy.Executor
	location      policy.Location
	failurePolicy policy.FailurePolicy
	reads         policy.Reads
	// namespaceReader is the name by which the code reads the Namespace, if it does.
	namespaceReader string
	bind            func(constraint doc.Object) judge
}

// judge decides a request that its constraint has matched.
type judge func(ctx context.Context, request *policy.Request) policy.Outcome

// compileTemplate returns nil if it reported an error.
func (d *dialect) compileTemplate(build *policy.Build, source *policy.Source) *template {
	var spec templateSpec
	if !build.Decode(source, doc.Path{"spec"}, &spec) {
		return nil
	}
	crd := spec.CRD.Spec
	if name := strings.ToLower(crd.Names.Kind); name == "" {
		build.Errorf(source, templateKindPath(), "the kind of the template's constraints is required")
	} else if name != kube.Name(source.Object) {
		build.Errorf(source, doc.Path{"metadata", "name"}, "a template is named after its kind in lower case: %q", name)
	}
	if len(spec.Targets) != 1 {
		build.Errorf(source, doc.Path{"spec", "targets"}, "exactly one target is required, found %d", len(spec.Targets))
		return nil
	}
	only := spec.Targets[0]
	if only.Target != TargetName {
		build.Errorf(source, targetPath("target"), "the target must be %s, found %q", TargetName, only.Target)
	}
	for i, operation := range only.Operations {
		build.OneOf(source, targetPath("operations").Index(i), string(operation), "CREATE", "UPDATE", "DELETE", "CONNECT", "*")
	}
	legacy := kube.KindOf(source.Object).Version != "v1"
	if crd.Validation.LegacySchema != nil {
		legacy = *crd.Validation.LegacySchema
	}
	compiled := &template{
		source: source,
		schema: parameters.Compile(build, source, doc.Path{"spec", "crd", "spec", "validation", "openAPIV3Schema"}, legacy),
		logic:  d.compileLogic(build, source, only),
	}
	if len(only.Operations) > 0 && !slices.Contains(only.Operations, "*") {
		compiled.operations = only.Operations
	}
	if build.Failed() {
		return nil
	}
	return compiled
}

func (d *dialect) compileLogic(build *policy.Build, source *policy.Source, spec targetSpec) *logic {
	paths := map[string]doc.Path{}
	for i, code := range spec.Code {
		path := targetPath("code").Index(i)
		switch {
		case code.Engine != regoEngine && code.Engine != celEngine:
			build.Warnf(source, path.Child("engine"), "the engine %q is not known%s", code.Engine, policy.Suggest(code.Engine, []string{regoEngine, celEngine}))
		case paths[code.Engine] != nil:
			build.Errorf(source, path.Child("engine"), "the engine %s is listed twice", code.Engine)
		}
		paths[code.Engine] = path.Child("source")
	}
	hasRego := spec.Rego != "" || paths[regoEngine] != nil
	switch {
	case paths[celEngine] != nil && (d.Engine != Rego || !hasRego):
		return d.compileCEL(build, source, paths[celEngine])
	case spec.Rego != "":
		return d.compileRego(build, source, targetPath(), regoSource{Rego: spec.Rego, Libs: spec.Libs})
	case hasRego:
		var code regoSource
		if !decodeCode(build, source, paths[regoEngine], &code) {
			return nil
		}
		return d.compileRego(build, source, paths[regoEngine], code)
	default:
		build.Errorf(source, targetPath(), "the target needs rego, or code for the engine %s or %s", regoEngine, celEngine)
		return nil
	}
}

// decodeCode only warns of unknown fields, since a cluster accepts any in an engine's source.
func decodeCode(build *policy.Build, source *policy.Source, path doc.Path, code any) bool {
	return decode(build, source, path, code, true)
}

// decode is [policy.Build.Decode] for the places whose leniency is fixed.
func decode(build *policy.Build, source *policy.Source, path doc.Path, into any, lenient bool) bool {
	own := policy.Build{Lenient: lenient}
	ok := own.Decode(source, path, into)
	build.Diagnostics = append(build.Diagnostics, own.Diagnostics...)
	return ok
}

// violation returns the outcome of one or more findings.
func violation(findings []policy.Finding) policy.Outcome {
	messages := make([]string, len(findings))
	for i, finding := range findings {
		messages[i] = finding.Message
	}
	return policy.Outcome{Decision: policy.Violation, Message: strings.Join(messages, "; "), Findings: findings}
}
