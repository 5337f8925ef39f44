package mutator

import (
	"slices"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper/target"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

const maxNameLength = 63

func locationPath() doc.Path { return doc.Path{"spec", "location"} }

func parameterPath(keys ...string) doc.Path { return doc.Path{"spec", "parameters"}.Child(keys...) }

// spec is what the four kinds have in common. Each decodes its own parameters.
type spec struct {
	ApplyTo    []applyTo    `json:"applyTo"`
	Match      target.Match `json:"match"`
	Location   string       `json:"location"`
	Parameters doc.Object   `json:"parameters"`
}

type pathTest struct {
	SubPath   string    `json:"subPath"`
	Condition condition `json:"condition"`
}

// compiler fills in one mutator.
type compiler struct {
	*policy.Build
	*mutator
}

func (c compiler) errorf(path doc.Path, format string, args ...any) {
	c.Errorf(c.source, path, format, args...)
}

func (c compiler) compile() {
	if len(kube.Name(c.source.Object)) > maxNameLength {
		c.errorf(doc.Path{"metadata", "name"}, "a mutator's name has at most %d characters", maxNameLength)
	}
	var common spec
	if !c.Decode(c.source, doc.Path{"spec"}, &common) {
		return
	}
	c.matcher = common.Match.Compile(c.Build, c.source)
	steps, err := parseLocation(common.Location)
	if err != nil {
		c.errorf(locationPath(), "%v", err)
		return
	}
	c.walk = walk{location: steps, tests: make([]condition, len(steps))}
	if c.kind() == "AssignMetadata" {
		if common.ApplyTo != nil {
			c.Warnf(c.source, doc.Path{"spec", "applyTo"}, "AssignMetadata ignores this field; use match.kinds")
		}
		c.assignMetadata()
		return
	}
	if steps[0].field == "metadata" {
		c.errorf(locationPath(), "%s can't change metadata; AssignMetadata can add labels and annotations", c.kind())
	}
	c.setApplyTo(common.ApplyTo)
	switch c.kind() {
	case "Assign":
		c.assign()
	case "AssignImage":
		c.assignImage()
	default:
		c.modifySet()
	}
}

func (c compiler) setApplyTo(entries []applyTo) {
	path := doc.Path{"spec", "applyTo"}
	if len(entries) == 0 {
		c.errorf(path, "applyTo is required")
	}
	for i, entry := range entries {
		if len(entry.Groups) == 0 || len(entry.Versions) == 0 || len(entry.Kinds) == 0 {
			c.errorf(path.Index(i), "groups, versions and kinds are all required")
		}
		for j, operation := range entry.Operations {
			at := path.Index(i).Child("operations").Index(j)
			c.OneOf(c.source, at, string(operation), "CREATE", "UPDATE", "*")
			if operation == "*" && len(entry.Operations) > 1 || slices.Index(entry.Operations, operation) < j {
				c.errorf(at, "%q overlaps another operation of the list", operation)
			}
		}
	}
	c.applyTo = entries
}

func (c compiler) setTests(tests []pathTest) {
	steps, conditions := c.walk.location, c.walk.tests
	absent := len(steps)
	for i, test := range tests {
		path := parameterPath("pathTests").Index(i)
		if test.Condition != mustExist && test.Condition != mustNotExist {
			c.errorf(path.Child("condition"), "%q is neither %s nor %s", test.Condition, mustExist, mustNotExist)
			continue
		}
		prefix, err := parseLocation(test.SubPath)
		depth := len(prefix) - 1
		switch {
		case err != nil:
			c.errorf(path.Child("subPath"), "%v", err)
		case len(prefix) > len(steps) || !slices.Equal(prefix, steps[:len(prefix)]):
			c.errorf(path.Child("subPath"), "%q is not a prefix of the location", test.SubPath)
		case conditions[depth] != "" && conditions[depth] != test.Condition, test.Condition == mustExist && depth > absent:
			c.errorf(path, "conflicting path test conditions: an earlier test rules this one out")
		default:
			conditions[depth] = test.Condition
			if test.Condition == mustNotExist {
				absent = min(absent, depth)
			}
		}
	}
}

// refuseKeyChange refuses a location that ends in the field by which it has just picked an element.
func (c compiler) refuseKeyChange() {
	steps := c.walk.location
	if n := len(steps); n > 1 && steps[n-2].inList && steps[n-2].field == steps[n-1].field {
		c.errorf(locationPath(), "changing the key of a list element is not allowed")
	}
}

func (c compiler) refuseListElement() {
	if c.walk.location.last().inList {
		c.errorf(locationPath(), "the location of this %s must end in a field, not in a list element", c.kind())
	}
}
