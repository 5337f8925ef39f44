package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"sanmon.dev/sanmon/internal/doc"
)

// largeInventory measures two uniqueness rules: one can look its rival up by key, the other has to scan.
func (b *bench) largeInventory(ctx context.Context) error {
	printHeader("A uniqueness rule over the inventory, CPU µs", "Rule", "1,000 objects", "100,000 objects", "×")
	const opening = "package unique\nviolation[{\"msg\": \"taken\"}] {\n  mine := input.review.object\n"
	for _, rule := range []struct{ name, rego string }{
		{"look-up by key", opening + `  data.inventory.namespace.shop.v1.Service[name]; name == mine.metadata.name }`},
		{"scan of every object", opening + `  data.inventory.namespace[_][_].Service[_].spec.externalName == mine.spec.externalName }`},
	} {
		if err := b.uniqueness(ctx, rule.name, rule.rego); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) uniqueness(ctx context.Context, name, rego string) error {
	ctx, stopAll := context.WithCancel(ctx)
	defer stopAll()
	policy := []doc.Object{{
		"apiVersion": "templates.gatekeeper.sh/v1", "kind": "ConstraintTemplate", "metadata": doc.Object{"name": "unique"},
		"spec": doc.Object{
			"crd":     doc.Object{"spec": doc.Object{"names": doc.Object{"kind": "Unique"}}},
			"targets": []any{doc.Object{"target": "admission.k8s.gatekeeper.sh", "rego": rego}},
		},
	}, {"apiVersion": "constraints.gatekeeper.sh/v1beta1", "kind": "Unique", "metadata": doc.Object{"name": "services"}}}
	services := make([]doc.Object, 100_000)
	for i := range services {
		services[i] = service(i)
	}
	small, smallErr := b.serve(ctx, "small", slices.Concat(policy, services[:1000]))
	large, largeErr := b.serve(ctx, "large", slices.Concat(policy, services))
	if err := errors.Join(smallErr, largeErr); err != nil {
		return err
	}
	cpu, err := b.compare(ctx, []review{reviewOf(service(500), "services", false), reviewOf(service(len(services)), "services", true)}, small, large)
	if err == nil {
		printRow(name, figure(cpu[0]), figure(cpu[1]), ratio(cpu[1], cpu[0]))
	}
	return err
}

func service(n int) doc.Object {
	name := fmt.Sprint("service-", n)
	return doc.Object{
		"apiVersion": "v1", "kind": "Service", "metadata": doc.Object{"name": name, "namespace": "shop"},
		"spec": doc.Object{"type": "ExternalName", "externalName": name + ".example.com"},
	}
}
