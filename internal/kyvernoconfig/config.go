// Package kyvernoconfig reads the ConfigMap of a Kyverno installation, which exempts
// some requests from all of Kyverno's policies, classic and CEL alike.
package kyvernoconfig

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/lang/cel/validation"
	"sanmon.dev/sanmon/internal/match"
	"sanmon.dev/sanmon/internal/policy"
)

// Config is the exemptions of one installation. It is immutable.
type Config struct {
	filters []resourceFilter
	// filtered are their namespaces, as written.
	filtered []string
	// included are the entries written with "!", which outweigh excluded.
	excluded, included  users
	namespaces, objects match.Selector
	// successes are the actions that get an Event when all went well.
	successes glob.Set
	// conditions must hold for a classic policy to see a request. They read fields.
	conditions validation.Conditions
	fields     *doc.Selection
}

type resourceFilter struct {
	group, version, kind, subresource, namespace, name glob.Pattern
}

type users struct {
	names, groups, roles, clusterRoles glob.Set
}

// Is reports whether object is Kyverno's ConfigMap, under the name that its chart gives it.
func Is(object doc.Object) bool {
	name, data := kube.Name(object), doc.Get[doc.Object](object, "data")
	keys := []string{"resourceFilters", "webhooks", "excludeGroups", "excludeUsernames", "excludeRoles", "excludeClusterRoles"}
	return kube.KindOf(object).GroupKind() == schema.GroupKind{Kind: "ConfigMap"} &&
		(name == "kyverno" || strings.HasSuffix(name, "-kyverno")) &&
		slices.ContainsFunc(keys, func(key string) bool { return data[key] != nil })
}

// Among compiles the ConfigMap that is among sources. Without one the Config is nil, which exempts nothing.
func Among(sources []*policy.Source) (config *Config, warnings []policy.Diagnostic, err error) {
	var build policy.Build
	var first *policy.Source
	for _, source := range sources {
		switch {
		case !Is(source.Object):
		case first == nil:
			first, config = source, Compile(&build, source)
		case !doc.Equal(first.Object["data"], source.Object["data"]):
			build.Errorf(source, nil, "Kyverno is also configured at %s; give only one of the two", first.Location)
		}
	}
	if build.Failed() {
		return nil, nil, build.Err()
	}
	return config, build.Diagnostics, nil
}

// Namespaces returns the patterns of those that the filters name.
func (c *Config) Namespaces() []string {
	if c == nil {
		return nil
	}
	return c.filtered
}

// Compile reads a ConfigMap for which [Is] holds, and reports its faults to build.
func Compile(build *policy.Build, source *policy.Source) *Config {
	var data map[string]string
	config := &Config{}
	if !build.Decode(source, doc.Path{"data"}, &data) {
		return config
	}
	config.compileFilters(build, source, data["resourceFilters"])
	config.excluded.names, config.included.names = compileNames(data["excludeUsernames"])
	config.excluded.groups, config.included.groups = compileNames(data["excludeGroups"])
	config.excluded.roles, config.included.roles = compileNames(data["excludeRoles"])
	config.excluded.clusterRoles, config.included.clusterRoles = compileNames(data["excludeClusterRoles"])
	if data["generateSuccessEvents"] == "true" {
		config.successes, _ = compileNames(cmp.Or(data["successEventActions"], "*"))
	}
	if written := data["webhooks"]; written != "" {
		config.compileSelectors(build, source, written)
	}
	if written := data["matchConditions"]; written != "" && written != "[]" {
		config.compileConditions(build, source, written)
	}
	for _, setting := range [][2]string{{"defaultRegistry", "docker.io"}, {"enableDefaultRegistryMutation", "true"}} {
		if key, only := setting[0], setting[1]; data[key] != "" && data[key] != only {
			build.Errorf(source, doc.Path{"data", key}, "only %s is supported", only)
		}
	}
	return config
}

// TellsOfSuccess reports whether an action such as "Resource Mutated" gets an Event when all went well.
func (c *Config) TellsOfSuccess(action string) bool { return c.successes.Match(action) }

func (c *Config) compileFilters(build *policy.Build, source *policy.Source, written string) {
	for _, entry := range regexp.MustCompile(`\[([^\[\]]*)\]`).FindAllStringSubmatch(written, -1) {
		parts := strings.Split(entry[1], ",")
		if len(parts) > 3 || parts[0] == "" {
			build.Warnf(source, doc.Path{"data", "resourceFilters"}, "%s is not [kind,namespace,name] and exempts nothing", entry[0])
			continue
		}
		parts = append(parts, "", "")
		kind := spec.ParseKind(parts[0])
		c.filtered = append(c.filtered, parts[1])
		c.filters = append(c.filters, resourceFilter{
			group: glob.Compile(kind.Group), version: glob.Compile(kind.Version), kind: glob.Compile(kind.Kind),
			subresource: glob.Compile(kind.Subresource), namespace: glob.Compile(parts[1]), name: glob.Compile(parts[2]),
		})
	}
}

func compileNames(written string) (excluded, included glob.Set) {
	for entry := range strings.SplitSeq(written, ",") {
		name, negated := strings.CutPrefix(strings.TrimSpace(entry), "!")
		switch name = strings.TrimSpace(name); {
		case name == "":
		case negated:
			included = append(included, glob.Compile(name))
		default:
			excluded = append(excluded, glob.Compile(name))
		}
	}
	return excluded, included
}

// compileConditions keeps none if one is broken, so that nothing is exempt by mistake.
func (c *Config) compileConditions(build *policy.Build, source *policy.Source, written string) {
	var conditions []admissionv1.MatchCondition
	path, own := doc.Path{"data", "matchConditions"}, &policy.Build{}
	if err := json.Unmarshal([]byte(written), &conditions); err != nil {
		own.Errorf(source, path, "%v", err)
	}
	compiler := validation.NewCompiler(own, source, cel.Kubernetes(cel.Declarations{Authorizer: true}))
	if compiled := compiler.Conditions(path, conditions); !own.Failed() {
		c.conditions, c.fields = compiled, compiler.Fields()
	}
	build.Diagnostics = append(build.Diagnostics, own.Diagnostics...)
}

func (c *Config) compileSelectors(build *policy.Build, source *policy.Source, written string) {
	var selectors struct {
		Namespace *metav1.LabelSelector `json:"namespaceSelector"`
		Object    *metav1.LabelSelector `json:"objectSelector"`
	}
	path := doc.Path{"data", "webhooks"}
	tree, err := doc.Decode(written)
	// Older charts wrote a list, of which the first entry counted.
	if list, isList := tree.([]any); isList {
		tree = doc.Get[any](list, "0")
	}
	if err == nil {
		err = doc.Into(tree, &selectors)
	}
	if err != nil {
		build.Errorf(source, path, "%v", err)
	}
	c.namespaces = match.CompileSelector(build, source, path, selectors.Namespace)
	c.objects = match.CompileSelector(build, source, path, selectors.Object)
}
