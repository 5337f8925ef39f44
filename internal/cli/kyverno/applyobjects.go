package kyverno

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
	"sanmon.dev/sanmon/internal/suite/kyvernorun"
)

// writeObjects prints what was mutated and generated, or saves it under --output.
func (a *apply) writeObjects(out io.Writer, responses []kyvernorun.Response) error {
	files := map[string][]byte{}
	if a.outputIsFile() {
		files[a.output] = nil
	}
	write := func(response kyvernorun.Response, name string, object doc.Object, targets []string) {
		if a.output == "" {
			a.printObject(out, response, object, targets)
			return
		}
		file := a.output
		if !a.outputIsFile() {
			// A name comes from the input, and must not lead out of the folder.
			file = filepath.Join(a.output, strings.NewReplacer("/", "_", `\`, "_").Replace(name)+".yaml")
		}
		files[file] = append(files[file], wideYAML(object)+"\n---\n\n"+strings.Join(targets, "")...)
	}
	for _, response := range responses {
		var targets []string
		for _, answer := range response.Answers {
			if answer.Target != nil {
				targets = append(targets, wideYAML(answer.Target)+"\n---\n")
			}
			for _, generated := range answer.Generated {
				write(response, response.Policy.Name+"-generated", generated, nil)
				fmt.Fprint(out, "\n\nGenerate:\nGeneration completed successfully.")
			}
		}
		if response.Stage == policy.Mutate && !response.VerifiesImages || response.Mutates() && response.Executor == policy.Kyverno || len(targets) > 0 {
			write(response, kube.Name(response.Resource)+"-mutated", response.Patched, targets)
			fmt.Fprint(out, "\n\nMutation:\nMutation has been applied successfully.")
		}
	}
	return a.save(files)
}

func (a *apply) outputIsFile() bool {
	return strings.HasSuffix(a.output, ".yaml") || strings.HasSuffix(a.output, ".yml")
}

func (a *apply) printObject(out io.Writer, response kyvernorun.Response, object doc.Object, targets []string) {
	if !a.piped {
		fmt.Fprintf(out, "\npolicy %s applied to %s:", report.OneLine(response.Policy.Name), report.OneLine(kyvernorun.Describe(response.Resource)))
	}
	fmt.Fprintf(out, "\n%s\n---\n", wideYAML(object))
	if len(targets) > 0 {
		fmt.Fprintln(out, "patched targets: ")
	}
	for _, target := range targets {
		fmt.Fprintf(out, "\n%s\n", target)
	}
}

// save keeps the files private, since a generated object may be a Secret.
func (a *apply) save(files map[string][]byte) error {
	if a.output == "" {
		return nil
	}
	folder := a.output
	if a.outputIsFile() {
		folder = filepath.Dir(a.output)
	}
	errs := []error{os.MkdirAll(folder, 0o750)}
	for _, file := range slices.Sorted(maps.Keys(files)) {
		errs = append(errs, os.WriteFile(file, files[file], 0o600))
	}
	return errors.Join(errs...)
}
