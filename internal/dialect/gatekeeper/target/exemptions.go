package target

import (
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	// SystemNamespace is where Gatekeeper is installed.
	SystemNamespace = "gatekeeper-system"
	serviceAccount  = "system:serviceaccount:" + SystemNamespace + ":gatekeeper-admin"
	ignoreLabel     = "admission.gatekeeper.sh/ignore"
)

// Exemptions are the requests that Gatekeeper shows to no policy at all. gator has none.
type Exemptions struct {
	validation, mutation, audit wildcards
	// mayOptOut are the namespaces on which the ignore label counts. Were it to count
	// everywhere, whoever may label a namespace could switch all policies off there.
	mayOptOut wildcards
}

type configSpec struct {
	Match []struct {
		Processes          []string `json:"processes"`
		ExcludedNamespaces []string `json:"excludedNamespaces"`
	} `json:"match"`
	// These tune Gatekeeper's own caches and logs, and change no verdict here.
	Sync       doc.Object `json:"sync"`
	Validation doc.Object `json:"validation"`
	Readiness  doc.Object `json:"readiness"`
}

// CompileExemptions reads the exclusions of a Config, which may be nil.
func CompileExemptions(build *policy.Build, config *policy.Source, mayOptOut []string) *Exemptions {
	e := &Exemptions{}
	for _, pattern := range mayOptOut {
		e.mayOptOut = append(e.mayOptOut, parseWildcard(pattern))
	}
	var spec configSpec
	if config == nil || !build.Decode(config, doc.Path{"spec"}, &spec) {
		return e
	}
	processes := map[string]*wildcards{"webhook": &e.validation, "mutation-webhook": &e.mutation, "audit": &e.audit}
	for i, entry := range spec.Match {
		path := doc.Path{"spec", "match"}.Index(i)
		excluded := compileWildcards(build, config, path.Child("excludedNamespaces"), entry.ExcludedNamespaces)
		for name, list := range processes {
			if slices.Contains(entry.Processes, name) || slices.Contains(entry.Processes, "*") {
				*list = append(*list, excluded...)
			}
		}
		for j, name := range entry.Processes {
			if processes[name] == nil && name != "*" && name != "sync" {
				build.Warnf(config, path.Child("processes").Index(j), "%q is not one of audit, webhook, mutation-webhook, sync and *, so it excludes nothing", name)
			}
		}
	}
	return e
}

// FromValidation reports whether constraints and expansions leave the subject alone.
func (e *Exemptions) FromValidation(s *Subject) bool {
	switch s.Point {
	case Webhook:
		return e.excludes(e.validation, s) || e.bypassesWebhooks(s)
	case Audit:
		return e.excludes(e.audit, s)
	default:
		return false
	}
}

// FromMutation reports whether mutators leave the subject alone. An implied object
// is mutated as part of validation, so it is never exempt on its own.
func (e *Exemptions) FromMutation(s *Subject) bool {
	if s.Point != Webhook || s.request.Implied {
		return false
	}
	return e.excludes(e.mutation, s) || e.bypassesWebhooks(s) || isOwnGroup(s.Kind.Group)
}

func (e *Exemptions) excludes(namespaces wildcards, s *Subject) bool {
	name, _ := s.namespaceName()
	return namespaces.match(name)
}

func (e *Exemptions) bypassesWebhooks(s *Subject) bool {
	if s.request.User.Username == serviceAccount {
		return true
	}
	namespace := s.NamespaceObject
	if s.isNamespace {
		namespace = s.request.Subject()
	}
	return e.excludes(e.mayOptOut, s) && kube.Labels(namespace).Has(ignoreLabel)
}

func isOwnGroup(group string) bool {
	switch group {
	case "templates.gatekeeper.sh", "constraints.gatekeeper.sh", "mutations.gatekeeper.sh", "config.gatekeeper.sh",
		"externaldata.gatekeeper.sh", "expansion.gatekeeper.sh", "status.gatekeeper.sh":
		return true
	default:
		return false
	}
}
