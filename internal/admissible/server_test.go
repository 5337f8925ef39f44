package admissible

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sanmon.dev/sanmon/internal/controlplane"
	"sanmon.dev/sanmon/internal/defaults"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/schema"
)

var (
	seed  = flag.Uint64("seed", 1, "the seed of the objects that are tried on kube-apiserver")
	draws = flag.Int("draws", 1500, "how many objects are tried on kube-apiserver")
)

func TestAgainstServer(t *testing.T) {
	plane := controlplane.ForTest(t)
	t.Run("create", func(t *testing.T) { testCreate(t, plane) })
	t.Run("every field", func(t *testing.T) { testEveryField(t, plane) })
	t.Run("custom", func(t *testing.T) { testCustom(t, plane) })
	t.Run("update", func(t *testing.T) { testUpdate(t, plane) })
}

// tally compares verdicts with the server's.
type tally struct{ accepted, refused, needlessly int }

func (c *tally) add(t *testing.T, ours, servers error, objects ...doc.Object) {
	t.Helper()
	text, _ := json.Marshal(objects)
	switch {
	case apierrors.IsAlreadyExists(servers), strings.Contains(fmt.Sprint(servers), "already allocated"):
		// A stored object has its name or its port.
	case ours == nil && servers == nil:
		c.accepted++
	case ours == nil:
		t.Errorf("wrongly accepted: %v: %s", servers, text)
	case servers == nil:
		c.needlessly++
		t.Logf("needlessly refused: %v", ours)
	default:
		c.refused++
	}
}

func (c *tally) report(t *testing.T) {
	t.Helper()
	t.Logf("both accept %d, both refuse %d, only the server accepts %d", c.accepted, c.refused, c.needlessly)
	if c.accepted < c.refused/2 || c.refused == 0 || c.needlessly > c.accepted/4 {
		t.Error("the sample is lopsided, or too much is refused")
	}
}

// provide creates what object refers to.
func provide(t *testing.T, plane *controlplane.ControlPlane, object doc.Object) {
	t.Helper()
	for _, needed := range Prerequisites(object) {
		if err := plane.Create(t.Context(), needed); apierrors.IsAlreadyExists(err) {
			continue
		} else if err != nil {
			t.Fatal(err)
		}
		// Admission learns of it through a watch.
		spec := doc.Object{map[any]string{"ServiceAccount": "serviceAccountName", "PriorityClass": "priorityClassName", "RuntimeClass": "runtimeClassName"}[needed["kind"]]: kube.Name(needed)}
		controlplane.Eventually(t, func() error {
			_, err := plane.DryRun(t.Context(), Complete(doc.Object{"apiVersion": "v1", "kind": "Pod", "spec": spec}, kube.NewTypes()))
			return err
		})
	}
}

func testCreate(t *testing.T, plane *controlplane.ControlPlane) {
	d := newDrawer(*seed)
	var count tally
	for i := range *draws {
		object := d.sparse()
		if i%4 == 0 {
			object = d.grown()
		}
		object = Complete(object, d.types)
		ours := Check(object, d.types)
		if ours == nil {
			provide(t, plane, object)
		}
		_, servers := plane.DryRun(t.Context(), object)
		count.add(t, ours, servers, object)
	}
	count.report(t)
}

// singleFields returns, for each field of each type that is not yet seen, a sparse value with only that field.
func singleFields(node *schema.Node, seen map[string]bool) []any {
	var values []any
	switch {
	case node.Unsupported || seen[node.Type]:
	case node.Form == schema.Object:
		seen[node.Type], values = true, []any{doc.Object{}}
		for _, key := range slices.Sorted(maps.Keys(node.Fields)) {
			if key == "status" || oneOf(key, "apiVersion", "kind") && node.Fields["metadata"] != nil {
				continue
			}
			for _, value := range singleFields(node.Fields[key], seen) {
				values = append(values, doc.Object{key: value})
			}
		}
	case node.Form == schema.Map:
		for _, value := range singleFields(node.Element, seen) {
			values = append(values, doc.Object{fmt.Sprint(node.Key.Examples[0]): value})
		}
	case node.Form == schema.List:
		for _, value := range singleFields(node.Element, seen) {
			values = append(values, []any{value})
		}
	default:
		values = node.Examples
	}
	return values
}

// testEveryField tries each example of each field, and finds the fields that the server drops.
func testEveryField(t *testing.T, plane *controlplane.ControlPlane) {
	types := kube.NewTypes()
	// Metadata is mostly the server's to set, and ephemeral containers are not for creation.
	seen := map[string]bool{"ObjectMeta": true, "EphemeralContainer": true}
	var count tally
	for _, bare := range slices.Backward(bareObjects()) {
		for _, value := range singleFields(schema.Of(kube.KindOf(bare), types), seen) {
			sparse, _ := value.(doc.Object)
			maps.Copy(sparse, bare)
			object := Complete(sparse, types)
			ours := Check(object, types)
			if ours == nil {
				provide(t, plane, object)
			}
			created, servers := plane.DryRun(t.Context(), object)
			count.add(t, ours, servers, object)
			normalized, _, _ := defaults.Normalize(object, types)
			if ours != nil {
				t.Logf("not completed: %v", ours)
			} else if path := dropped(sparse, created); servers == nil && path != nil && dropped(sparse, normalized) == nil {
				t.Errorf("the server drops %s of a %s", path, bare["kind"])
			}
		}
	}
	t.Logf("%+v", count)
	if count.refused+count.needlessly > count.accepted/20 {
		t.Error("too many single fields cannot be completed")
	}
}

// dropped returns the path of a value in sent, other than a zero, that is not in created.
func dropped(sent, created any) doc.Path {
	switch sent := sent.(type) {
	case doc.Object:
		for key, value := range sent {
			if path := dropped(value, doc.Get[any](created, key)); path != nil {
				return append(doc.Path{key}, path...)
			}
		}
	case []any:
		return dropped(sent[0], doc.Get[any](created, "0"))
	default:
		if created == nil && !oneOf(sent, "", false, int64(0)) {
			return doc.Path{}
		}
	}
	return nil
}

func testCustom(t *testing.T, plane *controlplane.ControlPlane) {
	definition := parse(t, widgetDefinition)
	d := newDrawer(*seed)
	d.types = kube.NewTypes(definition)
	bare := doc.Object{"apiVersion": "example.com/v1", "kind": "Widget"}
	if err := plane.Create(t.Context(), definition); err != nil {
		t.Fatal(err)
	}
	controlplane.Eventually(t, func() error { _, err := plane.DryRun(t.Context(), Complete(bare, d.types)); return err })
	var count tally
	for range *draws / 10 {
		object := Complete(d.vary(d.vary(bare)), d.types)
		_, servers := plane.DryRun(t.Context(), object)
		count.add(t, Check(object, d.types), servers, object)
	}
	count.report(t)
}

func testUpdate(t *testing.T, plane *controlplane.ControlPlane) {
	d := newDrawer(*seed)
	var count tally
	for i := range *draws / 30 {
		old := doc.Set(Complete(d.vary(d.bare()), d.types), doc.Path{"metadata", "name"}, fmt.Sprint("stored-", i))
		if Check(old, d.types) != nil || oneOf(old["kind"], "LimitRange", "ResourceQuota") || old["globalDefault"] == true || old["webhooks"] != nil {
			continue // These would bear on the objects after them.
		}
		provide(t, plane, old)
		stored, err := plane.Resource(old).Create(t.Context(), &unstructured.Unstructured{Object: old}, metav1.CreateOptions{})
		if err != nil {
			t.Fatal(err)
		}
		for range 8 {
			updated, subresources := d.vary(old), []string{""}
			if isPod(old) && d.IntN(2) == 0 {
				subresources[0] = "ephemeralcontainers"
				updated = doc.Set(old, doc.Path{"spec", "ephemeralContainers"}, d.ephemeralContainers())
			}
			updated = Complete(updated, d.types)
			ours := CheckUpdate(old, updated, subresources[0], d.types)
			if subresources[0] == "" {
				subresources = nil
			}
			_, servers := plane.Resource(old).Update(t.Context(), applyChange(stored, old, updated), metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}}, subresources...)
			count.add(t, ours, servers, old, updated)
		}
	}
	count.report(t)
}

// applyChange keeps what the server added to old, as a client that edits a stored object does.
func applyChange(stored *unstructured.Unstructured, old, updated doc.Object) *unstructured.Unstructured {
	changed, _ := merge(stored.Object, old, updated).(doc.Object)
	return &unstructured.Unstructured{Object: changed}
}

func merge(stored, old, updated any) any {
	if doc.Equal(old, updated) {
		return stored
	}
	switch updated := updated.(type) {
	case doc.Object:
		merged, ok := stored.(doc.Object)
		if !ok {
			return updated
		}
		for key, value := range updated {
			merged = doc.Set(merged, doc.Path{key}, merge(merged[key], doc.Get[any](old, key), value))
		}
		return merged
	case []any:
		storedList, _ := stored.([]any)
		oldList, _ := old.([]any)
		if len(storedList) < len(oldList) || len(oldList) == 0 && !slices.ContainsFunc(storedList, func(e any) bool { return doc.TypeName(e) == "object" }) {
			return updated
		}
		var merged []any
		for i, element := range updated {
			if i < len(oldList) {
				element = merge(storedList[i], oldList[i], element)
			}
			merged = append(merged, element)
		}
		return append(merged, storedList[len(oldList):]...)
	}
	return updated
}
