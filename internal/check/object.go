package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/cluster/inspect/survey"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// Object is [Audit.Run] for one object in a.Namespace, named as KIND[.GROUP]/NAME. The kind may be in the plural.
func (a *Audit) Object(ctx context.Context, reference string) (doc.Object, Checked, error) {
	kindName, name, _ := strings.Cut(reference, "/")
	if name == "" || strings.Contains(name, "/") {
		return nil, Checked{}, fmt.Errorf("%q does not name an object of the cluster; write KIND/NAME, as in deployment/web", reference)
	}
	stored, err := a.typeNamed(kindName)
	if err != nil {
		return nil, Checked{}, err
	}
	only := *a.API
	only.Stored = []kube.Type{stored}
	kinds, _ := survey.Kinds(&only, a.Rules)
	resource, namespace := inspect.Resource(stored), ""
	if len(kinds) > 0 {
		resource = kinds[0].Listed
	}
	if stored.Namespaced {
		namespace = a.Namespace
	}
	object, err := a.API.Get(ctx, resource, namespace, name)
	if err != nil {
		return nil, Checked{}, err
	}
	if object == nil {
		return nil, Checked{}, fmt.Errorf("the cluster has no %s", report.Resource{Kind: stored.Kind, Namespace: namespace, Name: name})
	}
	var results []policy.Result
	if len(kinds) > 0 {
		results, err = (&survey.Survey{Clients: a.API.Clients, Examine: a.By(a.Rules)}).Decide(ctx, kinds[0], object)
	}
	return object, a.checked(survey.Found{Object: object, Results: results}), err
}

func (a *Audit) checked(found survey.Found) (checked Checked) {
	checked.add(found.Results, report.ResourceOf(found.Object).Clone(), &policy.Source{}, a.ProblemsOnly)
	for i := range checked.Records {
		checked.Records[i].Phase = report.InventoryAudit
	}
	return checked
}

// typeNamed prefers the core group, as kubectl does.
func (a *Audit) typeNamed(written string) (kube.Type, error) {
	name, group, grouped := strings.Cut(written, ".")
	var known, groups []string
	var found []kube.Type
	for _, stored := range a.API.Stored {
		known = append(known, strings.ToLower(stored.Kind))
		if (strings.EqualFold(name, stored.Kind) || strings.EqualFold(name, stored.Resource)) && (!grouped || group == stored.Group) {
			found, groups = append(found, stored), append(groups, name+"."+stored.Group)
		}
	}
	switch {
	case len(found) == 0:
		return kube.Type{}, fmt.Errorf("the cluster stores no kind %q%s", written, policy.Suggest(name, slices.DeleteFunc(known, func(kind string) bool { return kind == name })))
	case len(found) > 1 && found[0].Group != "":
		return kube.Type{}, fmt.Errorf("%q can mean %s", written, strings.Join(groups, " or "))
	default:
		return found[0], nil
	}
}
