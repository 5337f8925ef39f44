package draft

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
	"sanmon.dev/sanmon/internal/suite/contract"
)

const oldImplementation = "old"

const heading = `# A draft by sanmon migrate record: what the old policy does today, right or wrong.
# Review it, and add what it must do beyond that: match, parameters, faults, scanExisting.
`

// write makes the draft beside its place, and moves it there once every case in it passes.
func (d *Drafter) write(ctx context.Context, s *subject) (Result, error) {
	result := Result{PolicyID: s.id, Origins: map[Origin]int{}}
	note := func(count int, cause string) {
		if count > 0 {
			result.Notes = append(result.Notes, fmt.Sprintf("left out %s %s", report.Count(count, "request"), cause))
		}
	}
	note(s.disputed, "that Sanmon decides otherwise than the old engine did; the policy or what it reads may have changed since")
	note(s.failed, "on which a rule fails")
	if s.incomplete != nil {
		result.Notes = append(result.Notes, s.incomplete.Error())
	}
	if len(s.rules) == 0 {
		result.Notes = append(result.Notes, "it validates nothing, and a contract is about validation")
	}
	final := folderOf(d.Dir, s.id)
	folder := filepath.Join(filepath.Dir(final), ".partial-"+filepath.Base(final))
	defer os.RemoveAll(folder)
	for len(s.examples) > 0 {
		cases, err := d.writeInto(ctx, folder, s)
		if err != nil {
			return result, err
		}
		run, err := contract.Run(ctx, contractIn(folder), contract.Options{})
		if err != nil {
			return result, err
		}
		var kept []example
		for i, e := range s.examples {
			if !slices.ContainsFunc(run.Failures(), func(failure report.Record) bool { return failure.Case == cases[i].Name }) {
				kept = append(kept, e)
			}
		}
		if len(kept) == len(s.examples) {
			break
		}
		note(len(s.examples)-len(kept), "whose decision depends on what is redacted, or on more than a contract holds")
		s.examples = kept
	}
	for _, e := range s.examples {
		if result.Origins[e.origin]++; e.decision == policy.Violation {
			result.Violations++
		} else {
			result.Allowed++
		}
	}
	if len(s.examples) == 0 {
		return result, nil
	}
	if result.Violations == 0 || result.Allowed == 0 {
		result.Notes = append(result.Notes, "the draft lacks an allowed request or a violation, so a policy that always answers alike passes it; add one")
	}
	return result, errors.Join(os.RemoveAll(final), os.Rename(folder, final))
}

// writeInto returns a case for each example.
func (d *Drafter) writeInto(ctx context.Context, folder string, s *subject) ([]contract.Case, error) {
	old, err := filepath.Rel(filepath.Dir(contractIn(folder)), d.Dir.Path(s.id, state.Old))
	errs := []error{err, os.RemoveAll(folder)}
	drafted := contract.Contract{Version: contract.Version, PolicyID: s.id, Implementations: map[string]contract.Implementation{oldImplementation: {Paths: []string{filepath.ToSlash(old)}}}}
	save := func(path string, objects ...doc.Object) {
		clean := make([]doc.Object, len(objects))
		for i, object := range objects {
			clean[i] = d.Redactor.Object(object)
		}
		errs = append(errs, state.WriteObjects(filepath.Join(folder, path), clean))
	}
	if inventory := s.inventory(ctx); len(inventory) > 0 {
		save("inventory.yaml", inventory...)
		drafted.Inventory = []contract.Object{{Path: "../inventory.yaml"}}
	}
	for i, e := range s.examples {
		c := d.caseOf(e, i+1)
		save(filepath.Join("fixtures", c.Name+".yaml"), e.Object)
		if c.Fixture.Path = c.Name; e.Old != nil {
			c.OldObject.Path = c.Name + "-before"
			save(filepath.Join("fixtures", c.OldObject.Path+".yaml"), e.Old)
		}
		drafted.Cases = append(drafted.Cases, c)
	}
	text, err := inOrder(drafted)
	return drafted.Cases, errors.Join(append(errs, err, state.WriteFile(contractIn(folder), append([]byte(heading), text...)))...)
}

func (d *Drafter) caseOf(e example, number int) contract.Case {
	c := contract.Case{Expected: contract.Allow, OrSkip: e.decision == policy.Skip, SubResource: e.Subresource}
	if e.decision == policy.Violation {
		c.Expected = contract.Violation
	}
	if d.Redactor.Text(string(e.reason)) == string(e.reason) {
		c.Reason = e.reason
	}
	if e.Operation != policy.Create {
		c.Operation = e.Operation
	}
	if e.User.Username != "" {
		user := d.Redactor.Object(doc.Object{"username": e.User.Username, "groups": doc.List(e.User.Groups)})
		c.User.Username = doc.Get[string](user, "username")
		for _, group := range doc.Get[[]any](user, "groups") {
			c.User.Groups = append(c.User.Groups, doc.Get[string](group))
		}
	}
	c.Name = strings.Join([]string{cmp.Or(string(c.Reason), string(e.decision)), string(e.origin), strings.ToLower(e.kind), strconv.Itoa(number)}, "-")
	return c
}

// inOrder writes YAML with the keys in the format's order, for people to edit.
func inOrder(drafted contract.Contract) ([]byte, error) {
	var root yaml.Node
	text, err := json.Marshal(drafted)
	if err := errors.Join(err, yaml.Unmarshal(text, &root)); err != nil {
		return nil, err
	}
	var unquote func(*yaml.Node)
	unquote = func(node *yaml.Node) {
		// Kubernetes reads a bare yes, no, on or off as a boolean.
		if node.Kind != yaml.ScalarNode || len(node.Value) > 3 || node.Value == oldImplementation {
			node.Style = 0
		}
		for _, child := range node.Content {
			unquote(child)
		}
	}
	unquote(&root)
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err = encoder.Encode(&root)
	return out.Bytes(), err
}
