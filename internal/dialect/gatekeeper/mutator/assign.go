package mutator

import (
	"context"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper/target"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// assignment says where the value of an Assign or AssignMetadata comes from.
type assignment struct {
	Value        any `json:"value"`
	FromMetadata *struct {
		Field string `json:"field"`
	} `json:"fromMetadata"`
	ExternalData *externalData `json:"externalData"`
}

func (c compiler) assign() {
	var parameters struct {
		PathTests []pathTest `json:"pathTests"`
		Assign    assignment `json:"assign"`
	}
	if !c.Decode(c.source, parameterPath(), &parameters) {
		return
	}
	c.setTests(parameters.PathTests)
	c.refuseKeyChange()
	c.setAssignment(parameters.Assign)
	last := c.walk.location.last()
	element, _ := parameters.Assign.Value.(doc.Object)
	switch {
	case parameters.Assign.Value == nil:
		c.refuseListElement()
	case last.inList && last.value == nil:
		c.errorf(locationPath(), "the location cannot end in a * over a list")
	case last.inList && !doc.Equal(element[last.field], last.value):
		c.errorf(parameterPath("assign", "value"), "the value must be an object whose %s is %v, as in the location", last.field, last.value)
	}
}

func (c compiler) assignMetadata() {
	var parameters struct {
		Assign assignment `json:"assign"`
	}
	if !c.Decode(c.source, parameterPath(), &parameters) {
		return
	}
	steps := c.walk.location
	if len(steps) != 3 || steps[0] != (step{field: "metadata"}) || steps[2].inList ||
		steps[1] != (step{field: "labels"}) && steps[1] != (step{field: "annotations"}) {
		c.errorf(locationPath(), "the location must be metadata.labels.NAME or metadata.annotations.NAME")
		return
	}
	c.walk.tests[2] = mustNotExist
	c.setAssignment(parameters.Assign)
	if _, isText := parameters.Assign.Value.(string); parameters.Assign.Value != nil && !isText {
		c.errorf(parameterPath("assign", "value"), "wrong type: expected string, found %s", doc.TypeName(parameters.Assign.Value))
	}
	if external := parameters.Assign.ExternalData; external != nil && external.DataSource != fromUsername {
		c.errorf(parameterPath("assign", "externalData", "dataSource"), "AssignMetadata supports only the data source %s", fromUsername)
	}
}

func (c compiler) setAssignment(a assignment) {
	switch value, metadata, external := a.Value != nil, a.FromMetadata != nil, a.ExternalData != nil; {
	case value && !metadata && !external:
		c.walk.change = setTo(a.Value)
	case metadata && !value && !external:
		c.setFromMetadata(a.FromMetadata.Field)
	case external && !value && !metadata:
		c.setExternal(*a.ExternalData)
	default:
		c.errorf(parameterPath("assign"), "exactly one of value, fromMetadata and externalData is required")
	}
}

func (c compiler) setFromMetadata(field string) {
	switch field {
	case "name":
		c.prepare = func(_ context.Context, request *policy.Request) (change, error) {
			return setTo(kube.Name(request.Object)), nil
		}
	case "namespace":
		c.prepare = func(_ context.Context, request *policy.Request) (change, error) {
			return setTo(target.Of(request).Namespace), nil
		}
	default:
		c.errorf(parameterPath("assign", "fromMetadata", "field"), "%q is neither name nor namespace", field)
	}
}

func setTo(value any) change {
	return func(any, bool) (any, bool, error) { return value, true, nil }
}
