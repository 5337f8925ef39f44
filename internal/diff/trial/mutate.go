package trial

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"

	gvk "k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/diff/hints"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/schema"
)

// Space is all that trials can vary in.
type Space struct {
	*Subjects
	// Tried are the subjects that requests are made about, the simplest first.
	Tried []*Subject
	// Parameters has the hints of each parameter set. There is at least one.
	Parameters []*hints.Hints
	// Wanted are the objects that rules have looked for.
	Wanted []Wanted
	// ReadsInventory says that rules may look at objects that they do not ask for by kind.
	ReadsInventory bool
	// Nulls also sets fields to null, which matters only where nothing drops them.
	Nulls bool
}

// Wanted is an object, or with no name a list, that a rule looked for.
type Wanted struct {
	Kind            gvk.GroupVersionKind
	Namespace, Name string
}

// A list has at most maxElements that differ, or maxRepeats of one.
const maxElements, maxRepeats = 3, 16

type mutator struct {
	*Space
	values
}

// Mutate returns t with a few random changes, some of which may take a part of other.
func (s *Space) Mutate(random *rand.Rand, t, other Trial) Trial {
	m := &mutator{Space: s, values: values{random: random, text: s.Hints}}
	t.walk(func(_ doc.Path, value any) {
		switch value.(type) {
		case string, int64:
			m.used = append(m.used, value)
		}
	})
	for range pick(random, []int{1, 1, 1, 2, 2, 3, 5}) {
		m.parameters = s.Parameters[t.Parameters]
		switch roll := random.IntN(100); {
		case roll < 46:
			t = m.setField(t, doc.Path{Object}, t.Subject.targets)
		case roll < 58:
			t = m.nudge(t)
		case roll < 64:
			t = m.remove(t)
		case roll < 74:
			t = m.changeList(t)
		case roll < 78:
			t = m.graft(t, other)
		case roll < 83:
			t = t.about(pick(random, s.Tried))
		case roll < 87:
			t = m.changeOperation(t)
		case roll < 92:
			t.Parameters = random.IntN(len(s.Parameters))
		default:
			t = m.changeWorld(t)
		}
		if s.ReadsInventory && m.chance(25) {
			t = m.changeInventory(t)
		}
	}
	return t
}

// setField gives a value to one of targets below root, and often to its siblings too:
// a condition on a list's element tends to need two of its fields at once.
func (m *mutator) setField(t Trial, root doc.Path, targets []target) Trial {
	if len(targets) == 0 {
		return t
	}
	chosen := pick(m.random, targets)
	path := root
	for _, step := range chosen.steps {
		t, path = m.enter(t, path, step)
	}
	last, value := chosen.steps[len(chosen.steps)-1], m.of(chosen.name, chosen.node)
	if last.field == "" || len(path) == len(root)+1 || path[len(path)-2] == "metadata" || m.chance(65) {
		return t.with(path, value)
	}
	fields := m.fieldsOf(last.from)
	// Otherwise a field that no text names takes its place, since a list of what is allowed leaves out what is not.
	if m.chance(80) {
		t = t.with(path, value)
		fields = slices.DeleteFunc(slices.Clone(fields), func(field string) bool { return !m.Hints.Words[field] && field != last.field })
	}
	sibling := pick(m.random, fields)
	return t.with(path[:len(path)-1].Child(sibling), m.of(sibling, last.from.Fields[sibling]))
}

// enter takes one step from path, choosing a key or an element where the step leaves that open.
func (m *mutator) enter(t Trial, path doc.Path, s step) (Trial, doc.Path) {
	switch {
	case s.field != "":
		return t, path.Child(s.field)
	case s.from.Form == schema.List:
		list := doc.Get[[]any](t.Tree, path...)
		if len(list) > 0 && (len(list) >= maxElements || m.chance(75)) {
			return t, path.Index(m.random.IntN(len(list)))
		}
		return t.with(path, append(slices.Clip(list), doc.Object{})), path.Index(len(list))
	default:
		if entries := doc.Get[doc.Object](t.Tree, path...); len(entries) > 0 && m.chance(40) {
			return t, path.Child(pick(m.random, slices.Sorted(maps.Keys(entries))))
		}
		if s.from.Key != nil && len(s.from.Key.Examples) > 0 && m.chance(15) {
			return t, path.Child(doc.Get[string](pick(m.random, s.from.Key.Examples)))
		}
		return t, path.Child(m.key(path[len(path)-1]))
	}
}

// nudge moves a value a little. A trial was kept because its values mean something, so their neighbours may too.
func (m *mutator) nudge(t Trial) Trial {
	paths := t.paths()
	for _, i := range m.random.Perm(len(paths)) {
		switch value, _ := doc.Lookup(t.Tree, paths[i]...); value := value.(type) {
		case string:
			return t.with(paths[i], m.beside(value, paths[i][len(paths[i])-1], plainText))
		case int64:
			return t.with(paths[i], value+pick(m.random, []int64{-1, 1}))
		}
	}
	return m.setField(t, doc.Path{Object}, t.Subject.targets)
}

func (m *mutator) remove(t Trial) Trial {
	paths := t.paths()
	if len(paths) == 0 {
		return t
	}
	path := pick(m.random, paths)
	if _, err := strconv.Atoi(path[len(path)-1]); err != nil && m.Nulls && len(path) > 2 && path[1] != "metadata" && m.chance(30) {
		return t.with(path, nil)
	}
	return t.without(path...)
}

func (m *mutator) changeList(t Trial) Trial {
	lists := slices.DeleteFunc(t.paths(), func(path doc.Path) bool { return len(doc.Get[[]any](t.Tree, path...)) == 0 || len(path) == 1 })
	if len(lists) == 0 {
		return t
	}
	path := pick(m.random, lists)
	list := slices.Clone(doc.Get[[]any](t.Tree, path...))
	element := pick(m.random, list)
	switch roll := m.random.IntN(100); {
	case roll < 30 && isContainerList(path[len(path)-1]):
		other := path[:len(path)-1].Child(pick(m.random, containerLists()))
		if m.chance(50) {
			t = t.without(path...)
		}
		return t.with(other, list)
	case roll < 40:
		list = []any{}
	case roll < 46:
		// A rule may count the elements.
		count, _ := constant[int64](&m.values, path[len(path)-1])
		list = slices.Repeat([]any{element}, int(min(max(count, 1), maxRepeats))+m.random.IntN(2))
	case roll < 54 || len(list) >= maxElements:
		slices.Reverse(list)
	case roll < 75 && doc.Get[doc.Object](element) != nil:
		list = slices.Insert(list, m.random.IntN(len(list)+1), any(doc.Object{}))
	default:
		list = append(list, element)
	}
	return t.with(path, list)
}

// graft joins what two trials have found, such as one good container and one bad.
func (m *mutator) graft(t, other Trial) Trial {
	other = other.about(t.Subject)
	paths := other.paths()
	if len(paths) == 0 {
		return t
	}
	path := pick(m.random, paths)
	// Grafting stops at a list, so that both trials' elements stay whole.
	for i := range path {
		if theirs := doc.Get[[]any](other.Tree, path[:i+1]...); len(theirs) > 0 {
			joined := append(slices.Clip(doc.Get[[]any](t.Tree, path[:i+1]...)), pick(m.random, theirs))
			return t.with(path[:i+1], joined[max(0, len(joined)-maxElements):])
		}
	}
	value, _ := doc.Lookup(other.Tree, path...)
	return t.with(path, value)
}

func (m *mutator) changeOperation(t Trial) Trial {
	if t.Operation != policy.Update || m.chance(30) {
		t.Operation = pick(m.random, t.Subject.Operations)
	}
	if t.Operation != policy.Update {
		return t.without(OldObject)
	}
	if m.chance(70) {
		t = t.with(doc.Path{OldObject}, doc.Get[doc.Object](t.Tree, Object))
		t = m.setField(t, doc.Path{pick(m.random, []string{Object, OldObject})}, t.Subject.targets)
	}
	return t
}

func (m *mutator) changeWorld(t Trial) Trial {
	mentions := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return m.Hints.Words[word] })
	}
	text := &schema.Node{Form: schema.String}
	switch roll := m.random.IntN(100); {
	case roll < 50 && mentions("namespaceSelector", "namespaceObject", "namespaces", "Namespace"):
		field := pick(m.random, []string{"labels", "labels", "annotations"})
		return t.with(doc.Path{Namespace, field, m.key(field)}, m.string(field, text))
	case roll < 75 && mentions("userInfo", "subjects", "serviceAccountName"):
		return t.with(doc.Path{User, "username"}, m.string("username", text))
	case mentions("userInfo", "subjects"):
		return t.with(doc.Path{User, "groups"}, []any{m.string("groups", text)})
	default:
		return m.setField(t, doc.Path{Object}, t.Subject.targets)
	}
}

// changeInventory supplies what a rule looked for, adds a twin of the object, or changes what is there.
func (m *mutator) changeInventory(t Trial) Trial {
	existing := doc.Get[[]any](t.Tree, Inventory)
	if len(existing) > 0 && (len(existing) >= 2*maxElements || m.chance(60)) {
		i := m.random.IntN(len(existing))
		return m.setField(t, doc.Path{Inventory}.Index(i), m.Of(kube.KindOf(doc.Get[doc.Object](existing[i]))).targets)
	}
	wanted := Wanted{Kind: t.Subject.Kind}
	if len(m.Wanted) > 0 && m.chance(80) {
		wanted = pick(m.random, m.Wanted)
	}
	added := doc.Object{"apiVersion": wanted.Kind.GroupVersion().String(), "kind": wanted.Kind.Kind}
	if wanted.Kind.GroupKind() == t.Subject.Kind.GroupKind() {
		maps.Copy(added, doc.Get[doc.Object](t.Tree, Object))
	}
	if wanted.Name == "" {
		wanted.Name = fmt.Sprint("other-", len(existing))
	}
	added = doc.Set(added, doc.Path{"metadata", "name"}, wanted.Name)
	if wanted.Namespace != "" {
		added = doc.Set(added, doc.Path{"metadata", "namespace"}, wanted.Namespace)
	}
	return t.with(doc.Path{Inventory}, append(slices.Clip(existing), added))
}
