package status

import (
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

func TestADefinitionOfGatekeepersStaysWhileItKeepsTheParameters(t *testing.T) {
	parse := func(schema string) any {
		return corpustest.Object(t, "{apiVersion: v1, kind: A, schema: "+schema+"}")["schema"]
	}
	const list = "{type: object, properties: {hosts: {type: array, items: {type: object, properties: {name: {type: string}}}}}}"
	for _, c := range []struct {
		served, declared string
		stays            bool
	}{
		{list, list, true},
		{list, "{properties: {hosts: {description: prose}}}", true},
		{"{x-kubernetes-preserve-unknown-fields: true}", list, true},
		{list, "{properties: {ports: {type: array}}}", false},
		{list, "{properties: {hosts: {type: string}}}", false},
		{list, "{properties: {hosts: {items: {properties: {port: {type: integer}}}}}}", false},
	} {
		version := doc.Set(doc.Object{"name": "v1beta1"}, doc.Path{"schema", "openAPIV3Schema", "properties", "spec", "properties", "parameters"}, parse(c.served))
		known := kube.Type{Versions: []string{"v1beta1"}, Definition: doc.Object{"spec": doc.Object{"versions": []any{version}}}}
		template := doc.Set(nil, doc.Path{"spec", "crd", "spec", "validation", "openAPIV3Schema"}, parse(c.declared))
		if fits(known, nil, template) != c.stays {
			t.Errorf("%s for %s: want %t", c.served, c.declared, c.stays)
		}
	}
}
