package trial

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/diff/hints"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/schema"
)

// Filling is the text and the number that every field of an object gets.
type Filling struct {
	Text   string
	Number int64
	// Near gives a list of texts those that stand near its name, in their order.
	Near bool
}

// Fillings returns the plain filling, one with a larger number, and one for each of the first short texts of the policies.
func (s *Space) Fillings() []Filling {
	const most, longest = 14, 30
	fillings := []Filling{{Text: plainText, Number: 1}, {Text: plainText, Number: 2}}
	for _, constant := range s.Hints.Constants {
		if text, ok := constant.(string); ok && len(text) <= longest && len(fillings) < most {
			fillings = append(fillings, Filling{Text: text, Number: 1})
		}
	}
	return fillings
}

// Filled returns trials whose object has every field that the policies name. No rule stops at a missing
// field there, and since the values are all alike, whatever it compares is equal, except across an update.
func (s *Space) Filled(subject *Subject) []Trial {
	t := subject.First().with(doc.Path{Object}, s.filled(subject, Filling{Text: plainText, Number: 1}))
	listed := t.with(doc.Path{Object}, s.filled(subject, Filling{Text: plainText, Number: 1, Near: true}))
	if !slices.Contains(subject.Operations, policy.Update) {
		return []Trial{t, listed}
	}
	update := t.with(doc.Path{OldObject}, s.filled(subject, Filling{Text: "y", Number: 2}))
	update.Operation = policy.Update
	return []Trial{t, listed, update}
}

// Uniform returns t with an object in which every field that the policies name has the filling.
func (s *Space) Uniform(t Trial, filling Filling) Trial {
	return t.without(OldObject).with(doc.Path{Object}, s.filled(t.Subject, filling))
}

func (s *Space) filled(subject *Subject, filling Filling) doc.Object {
	object := doc.Object{}
	for _, target := range subject.targets {
		value := filling.of(target.node)
		if value == nil || target.steps[0].field == "metadata" && target.name != "labels" && target.name != "annotations" {
			continue
		}
		var path doc.Path
		for _, step := range target.steps {
			switch {
			case step.field != "":
				path = path.Child(step.field)
			case step.from.Form != schema.List:
				path = path.Child(append(slices.Clip(s.Hints.Keys(path[len(path)-1])), plainText)[0])
			case len(doc.Get[[]any](object, path...)) == 0:
				object = doc.Set(object, path, []any{doc.Object{}})
				fallthrough
			default:
				path = path.Index(0)
			}
		}
		object = doc.Set(object, path, value)
		if filling.Near && target.node.Form == schema.String && target.steps[len(target.steps)-1].from.Form == schema.List {
			object = doc.Set(object, path[:len(path)-1], append(s.wordsNear(target.name), value))
		}
	}
	return object
}

// wordsNear leaves out numbers, which near a list are its indexes.
func (s *Space) wordsNear(name string) []any {
	return slices.DeleteFunc(slices.Clone(s.Hints.Near(name)), func(constant any) bool { return strings.Trim(doc.Get[string](constant), "0123456789") == "" })
}

// of returns nil for a field that the filling does not fit.
func (f Filling) of(node *schema.Node) any {
	var value any
	switch node.Form {
	case schema.Integer, schema.Number, schema.IntOrString:
		value = f.Number
	case schema.Boolean:
		value = true
	case schema.String, schema.Any:
		value = f.Text
	default:
		return nil
	}
	if node.Check(value) != nil {
		return nil
	}
	return value
}

// Supplied returns t with a filled object for each look-up.
func (s *Space) Supplied(t Trial, wanted []Wanted, filling Filling) Trial {
	existing := slices.Clone(doc.Get[[]any](t.Tree, Inventory))
	for _, w := range wanted {
		object := doc.Set(s.filled(s.Of(w.Kind), filling), doc.Path{"metadata", "name"}, cmp.Or(w.Name, plainText))
		if object["apiVersion"], object["kind"] = w.Kind.GroupVersion().String(), w.Kind.Kind; w.Namespace != "" {
			object = doc.Set(object, doc.Path{"metadata", "namespace"}, w.Namespace)
		}
		existing = append(existing, object)
	}
	return t.with(doc.Path{Inventory}, existing)
}

// Aimed returns t with all that a filter wants.
func (t Trial) Aimed(aim hints.Aim) Trial {
	for _, key := range slices.Sorted(maps.Keys(aim.Metadata)) {
		t = t.with(doc.Path{Object, "metadata", key}, aim.Metadata[key])
	}
	if len(aim.NamespaceLabels) > 0 {
		t = t.with(doc.Path{Namespace, "labels"}, aim.NamespaceLabels)
	}
	if aim.Username != "" {
		t = t.with(doc.Path{User, "username"}, aim.Username)
	}
	if aim.Group != "" {
		t = t.with(doc.Path{User, "groups"}, []any{aim.Group})
	}
	if aim.ClusterRole == "" {
		return t
	}
	const group = "rbac.authorization.k8s.io"
	return t.with(doc.Path{Inventory}, append(slices.Clip(doc.Get[[]any](t.Tree, Inventory)), doc.Object{
		"apiVersion": group + "/v1", "kind": "ClusterRoleBinding", "metadata": doc.Object{"name": plainText},
		"roleRef":  doc.Object{"apiGroup": group, "kind": "ClusterRole", "name": aim.ClusterRole},
		"subjects": []any{doc.Object{"apiGroup": group, "kind": "User", "name": userOf(t).Username}},
	}))
}
