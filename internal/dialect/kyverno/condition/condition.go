// Package condition compiles Kyverno's preconditions and deny conditions.
package condition

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Block is the conditions under any and all. The nil Block holds.
type Block struct {
	// anyOf is nil if any is absent. An empty one does not hold.
	anyOf, allOf []condition
	separator    string
	clause       *policy.Clause
}

type condition struct {
	key, value *template.Template
	operator   operator
	message    string
	decided    func(bool)
	clause     *policy.Clause
}

// Compile compiles the conditions at path: a list, or an object with any and all.
func Compile(c *template.Compiler, path doc.Path, written any) *Block {
	if written == nil {
		return nil
	}
	if _, isList := written.([]any); isList {
		var list []spec.Condition
		decode(c, path, written, &list)
		return &Block{allOf: compileList(c, path, list), separator: ";", clause: declareBlock(c, path)}
	}
	var lists spec.Conditions
	decode(c, path, written, &lists)
	return &Block{anyOf: compileList(c, path.Child("any"), lists.Any), allOf: compileList(c, path.Child("all"), lists.All), separator: "; ", clause: declareBlock(c, path)}
}

// decode takes its value from written, which autogen may have rewritten, and the faults from the source.
// Kyverno stores conditions with unknown fields, so those are only warned of.
func decode(c *template.Compiler, path doc.Path, written, target any) {
	lenient := c.Build.Lenient
	c.Build.Lenient = true
	sound := c.Build.Decode(c.Source, path, target)
	c.Build.Lenient = lenient
	reflect.ValueOf(target).Elem().SetZero()
	if err := doc.Into(written, target); err != nil && sound {
		c.Errorf(path, "%v", err)
	}
}

func compileList(c *template.Compiler, path doc.Path, written []spec.Condition) []condition {
	if written == nil {
		return nil
	}
	list := make([]condition, len(written))
	for i, entry := range written {
		at := path.Index(i)
		check(c, at, entry)
		list[i] = condition{
			key: c.Tree(at.Child("key"), entry.Key), value: c.Tree(at.Child("value"), entry.Value),
			operator: operatorNamed(entry.Operator), message: entry.Message, clause: declare(c, at, entry),
		}
		// The message is rendered later, as part of the rule's; this notes what it reads.
		c.Message(at.Child("message"), entry.Message)
		if c.Build.Probe != nil {
			list[i].decided = c.Build.Probe(fmt.Sprintf("%v %s %v", entry.Key, entry.Operator, entry.Value))
		}
	}
	return list
}

// check finds the conditions that could never hold, and so would never deny.
func check(c *template.Compiler, path doc.Path, written spec.Condition) {
	if written.Operator == "" {
		c.Errorf(path, "operator is required")
	}
	c.Build.OneOf(c.Source, path.Child("operator"), written.Operator, operators()...)
	// Kyverno looks no further into the conditions of loops, targets, exceptions and cleanups.
	if len(path) < 2 || path[1] != "rules" || slices.Contains(path, "foreach") || slices.Contains(path, "targets") {
		return
	}
	if written.Key == nil || written.Value == nil {
		c.Errorf(path, "both key and value are required")
	}
	if key, _ := written.Key.(string); strings.ReplaceAll(key, " ", "") != "{{request.operation}}" {
		return
	}
	values, isList := written.Value.([]any)
	if !isList {
		values = []any{written.Value}
	}
	for _, value := range values {
		if operation := text(value); !template.HasVariable(operation) {
			c.Build.OneOf(c.Source, path.Child("value"), operation, "CREATE", "UPDATE", "DELETE", "CONNECT")
		}
	}
}

// Evaluate decides the block. The message joins those of the conditions that settled it.
// Even where any does not hold, all is evaluated and can fail.
func (b *Block) Evaluate(scope template.Scope) (holds bool, message string, err error) {
	if b == nil {
		return true, "", nil
	}
	if b.clause != nil {
		return b.evaluateTraced(scope)
	}
	holds = b.anyOf == nil
	var ifTrue, ifFalse string
	for i := range b.anyOf {
		if holds, err = b.anyOf[i].holds(scope); err != nil {
			return false, "", err
		} else if holds {
			ifTrue = b.anyOf[i].message
			break
		}
		ifFalse = Join(ifFalse, b.separator, b.anyOf[i].message)
	}
	for i := range b.allOf {
		if held, err := b.allOf[i].holds(scope); err != nil {
			return false, "", err
		} else if !held {
			return false, Join(ifFalse, b.separator, b.allOf[i].message), nil
		}
		ifTrue = Join(ifTrue, b.separator, b.allOf[i].message)
	}
	if holds {
		return true, ifTrue, nil
	}
	return false, ifFalse, nil
}

// Holds decides the block as exceptions and cleanup policies do: all comes first, and an empty any holds.
func (b *Block) Holds(scope template.Scope) (bool, error) {
	if b == nil {
		return true, nil
	}
	if b.clause != nil {
		return b.holdsTraced(scope)
	}
	for i := range b.allOf {
		if held, err := b.allOf[i].holds(scope); err != nil || !held {
			return false, err
		}
	}
	for i := range b.anyOf {
		if held, err := b.anyOf[i].holds(scope); err != nil || held {
			return held, err
		}
	}
	return len(b.anyOf) == 0, nil
}

func (c *condition) holds(scope template.Scope) (bool, error) {
	key, err := c.key.Render(scope)
	if err != nil {
		return false, fmt.Errorf("failed to substitute variables in condition key: %w", err)
	}
	value, err := c.value.Render(scope)
	if err != nil {
		return false, fmt.Errorf("failed to substitute variables in condition value: %w", err)
	}
	held := c.operator(key, value)
	if c.decided != nil {
		c.decided(held)
	}
	if c.clause != nil {
		c.note(key, value, held)
	}
	return held, nil
}

// Join joins two messages, either of which may be empty.
func Join(first, separator, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + separator + second
}
