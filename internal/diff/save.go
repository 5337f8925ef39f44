package diff

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"sigs.k8s.io/yaml"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
	"sanmon.dev/sanmon/internal/suite/contract"
)

// Saved says what saved test cases are to be run against: the new side, as it was compared.
type Saved struct {
	Paths, Inventory []string
	Engine           string
	Raw              bool
}

// Save writes each witness to folder as NN.yaml, and sets its File. For each policy it writes
// contracts/ID.yaml, which demands the old answers of the new side and so fails until that is
// mended. Witnesses that no cluster would show go to offline/. No existing file is replaced.
func (r *Report) Save(folder string, against Saved) error {
	contracts := filepath.Join(folder, "contracts")
	number, unsafeInFileName := 0, regexp.MustCompile(`[^\w.-]`)
	for _, pair := range r.Pairs {
		agreed := contract.Contract{Version: contract.Version, PolicyID: pair.ID(), Defaults: !against.Raw}
		for _, difference := range pair.Differences {
			if difference.Witness == nil {
				continue
			}
			if err := difference.save(folder, &number); err != nil {
				return err
			}
			if test, ok := difference.asCase(relativeTo(contracts, difference.File)[0]); ok {
				test.Name = fmt.Sprintf("witness-%02d", number)
				agreed.Cases = append(agreed.Cases, test)
			}
		}
		if len(agreed.Cases) == 0 {
			continue
		}
		agreed.Implementations = map[string]contract.Implementation{"new": {Paths: relativeTo(contracts, against.Paths...), Engine: against.Engine}}
		for _, path := range relativeTo(contracts, against.Inventory...) {
			agreed.Inventory = append(agreed.Inventory, contract.Object{Path: path})
		}
		name, copies := unsafeInFileName.ReplaceAllString(pair.ID(), "_"), 0
		if _, err := writeNew("", agreed, func() string {
			if copies++; copies > 1 {
				return filepath.Join(contracts, fmt.Sprintf("%s-%d.yaml", name, copies))
			}
			return filepath.Join(contracts, name+".yaml")
		}); err != nil {
			return err
		}
	}
	return nil
}

func (d Difference) save(folder string, number *int) (err error) {
	if d.OfflineOnly {
		folder = filepath.Join(folder, "offline")
	}
	d.File, err = writeNew("# "+d.Line(report.Style{})+"\n", d.Object, func() string {
		*number++
		return filepath.Join(folder, fmt.Sprintf("%02d.yaml", *number))
	})
	return err
}

// asCase fails for a difference that a contract cannot state, such as one between mutated objects.
func (d Difference) asCase(fixture string) (contract.Case, bool) {
	test := contract.Case{
		Expected: contract.Allow, OrSkip: !d.Old.objects(), Fixture: contract.Object{Path: fixture}, SubResource: d.SubResource,
		OldObject: contract.Object{Inline: d.OldObject}, Parameters: d.Parameters, User: d.Requester, Fault: contract.NoFault,
	}
	switch d.Old.Decision {
	case policy.Violation:
		test.Expected, test.Reason = contract.Violation, d.Old.Reason
	case policy.Error:
		test.Expected = contract.ExecutionFailure
	default:
	}
	if d.Old.Decision == d.New.Decision && d.Old.Message != d.New.Message && d.Class == Evidence {
		test.Message = d.Old.Message
	}
	if d.Class == Action {
		test.Admitted = new(d.Old.force < forceOfAction(policy.ActionDeny))
	}
	if d.Operation != policy.Create {
		test.Operation = d.Operation
	}
	if d.ParametersMissing {
		test.Fault = contract.MissingParameter
	}
	for _, object := range d.Inventory {
		test.Inventory = append(test.Inventory, contract.Object{Inline: object})
	}
	return test, d.Old.objects() || d.New.objects()
}

// writeNew writes value to the first file that next names and that does not exist.
func writeNew[T doc.Object | contract.Contract](heading string, value T, next func() string) (string, error) {
	text, err := yaml.Marshal(value)
	if err != nil {
		return "", err
	}
	for {
		path := next()
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return "", err
		}
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if errors.Is(err, os.ErrExist) {
			continue
		}
		if err != nil {
			return "", err
		}
		_, err = file.Write(slices.Concat([]byte(heading), text))
		return path, errors.Join(err, file.Close())
	}
}

func relativeTo(folder string, paths ...string) []string {
	relative := slices.Clone(paths)
	base, _ := filepath.Abs(folder)
	for i, path := range paths {
		// A path that cannot be made relative, such as one on another drive, stays absolute.
		relative[i], _ = filepath.Abs(path)
		if shorter, err := filepath.Rel(base, relative[i]); err == nil {
			relative[i] = filepath.ToSlash(shorter)
		}
	}
	return relative
}
