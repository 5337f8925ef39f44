package convert

import (
	"fmt"
	"strconv"

	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// identity is what a cluster keeps only one object of.
type identity struct{ group, kind, namespace, name string }

func identityOf(object doc.Object) identity {
	kind := kube.KindOf(object)
	return identity{kind.Group, kind.Kind, kube.Namespace(object), kube.Name(object)}
}

// nameApart numbers the policies of one source whose names have come out the same.
func nameApart(policies []*form.Policy, suffix string) {
	taken := map[string]bool{}
	for _, p := range policies {
		wanted := p.Name + suffix
		p.Name = wanted
		for n := 2; taken[p.Name]; n++ {
			p.Name = wanted + "-" + strconv.Itoa(n)
		}
		taken[p.Name] = true
	}
}

// refuseClashes refuses an output that would replace that of another policy in a cluster. It only
// warns of one that would replace a policy which needed no conversion: that may be an earlier rewrite.
func refuseClashes(results []*Result) (warnings []policy.Diagnostic) {
	owners := map[identity]*Result{}
	for _, result := range results {
		if result.Status == Unchanged {
			for _, source := range result.Sources {
				owners[identityOf(source.Object)] = result
			}
		}
	}
	for _, result := range results {
		for _, document := range result.Documents {
			id := identityOf(document)
			owner := owners[id]
			switch {
			case result.Status != Converted, owner == result:
			case owner == nil:
				owners[id] = result
			case owner.Status == Unchanged:
				warnings = append(warnings, policy.Diagnostic{
					Location: result.Source.Location, Message: fmt.Sprintf("in a cluster, the new %s %q would replace the one at %s", id.kind, id.name, owner.Source.Location),
				})
			// Sources that clash themselves have had their warning.
			case identityOf(owner.Source.Object) != identityOf(result.Source.Object):
				result.refuse("name-clash", fmt.Sprintf("the %s %q is also made from %s, and a cluster would keep only one; rename either source", id.kind, id.name, owner.Source.Location))
			}
		}
	}
	return warnings
}
