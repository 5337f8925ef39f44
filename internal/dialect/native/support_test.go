package native_test

import (
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/defaults"
	"sanmon.dev/sanmon/internal/dialect/native"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
)

// offline is policies and the world around them, put together as the check command does it.
type offline struct {
	*engine.Snapshot
	rules []*policy.Rule
	world *policy.World
}

func loadOffline(tb testing.TB, sources []*policy.Source) offline {
	tb.Helper()
	return loadWith(tb, load.New(native.New()), sources)
}

func loadWith(tb testing.TB, loader *load.Loader, sources []*policy.Source) offline {
	tb.Helper()
	set, err := loader.Load(sources)
	if err != nil {
		tb.Fatal(err)
	}
	return offline{engine.New(set.Rules), set.Rules, inventory.New(objectsOf(set.Inventory)...).World()}
}

func objectsOf(sources []*policy.Source) []doc.Object {
	objects := make([]doc.Object, len(sources))
	for i, source := range sources {
		objects[i] = source.Object
	}
	return objects
}

// creation is the request to create object, with its defaults.
func (o offline) creation(tb testing.TB, object doc.Object) *policy.Request {
	tb.Helper()
	types := o.world.Cluster.Types()
	if kube.Namespace(object) == "" && types.ForKind(kube.KindOf(object).GroupKind()).Namespaced {
		object = doc.Set(object, doc.Path{"metadata", "namespace"}, "default")
	}
	object, _, err := defaults.Apply(object, types)
	if err != nil {
		tb.Fatal(err)
	}
	request := policy.NewRequest(o.world, policy.Create, object)
	request.User.Username = "admin"
	return request
}

// summary is one line for each result: decision, action, reason and message, as far as they are set.
func summary(verdict engine.Verdict) string {
	lines := make([]string, len(verdict.Results))
	for i, result := range verdict.Results {
		lines[i] = string(result.Decision)
		if result.Acted() {
			lines[i] += " " + string(result.Action)
		}
		lines[i] = strings.Join(strings.Fields(lines[i]+" "+string(result.Reason)+" "+result.Message), " ")
	}
	return strings.Join(lines, "\n")
}
