package gator

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	yaml11 "go.yaml.in/yaml/v2"

	"sanmon.dev/sanmon/internal/cli/arguments"
	"sanmon.dev/sanmon/internal/cli/dropin"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

type expandFlags struct {
	paths        []string
	format, file string
}

func newExpandCommand() *cobra.Command {
	var f expandFlags
	command := &cobra.Command{
		Use:     "expand",
		Short:   "Print the objects that workloads imply under ExpansionTemplates and mutators",
		Example: "  gator expand -n expansion/ -n deploy.yaml\n  gator expand -n all.yaml -f json -o pods.json",
		Args:    arguments.None,
		RunE:    func(command *cobra.Command, _ []string) error { return f.run(command) },
	}
	flags := command.Flags()
	flags.StringArrayVarP(&f.paths, "filename", "n", nil, filenameUsage)
	flags.StringVarP(&f.format, "format", "f", "", "yaml (the default) or json")
	flags.StringVarP(&f.file, "outputfile", "o", "", "the file to write, in place of standard output")
	dropin.RefuseFlags(command, imageFlags()...)
	return command
}

func (f *expandFlags) run(command *cobra.Command) error {
	encode := yaml11.Marshal
	if f.format == "json" {
		encode = func(value any) ([]byte, error) { return json.MarshalIndent(value, "", jsonIndent) }
	} else if f.format != "" && f.format != "yaml" {
		return fmt.Errorf("unrecognized value for format flag: %s", f.format)
	}
	implied, err := f.expandInput(command)
	if err != nil {
		return err
	}
	if len(implied) == 0 {
		dropin.Warn(command.ErrOrStderr(), policy.Diagnostic{Message: "no ExpansionTemplate applies to any object"})
	}
	texts := make([]string, len(implied))
	for i, object := range implied {
		text, err := encode(object)
		if err != nil {
			return err
		}
		texts[i] = string(text)
	}
	output := strings.Join(texts, "---\n")
	if f.file == "" {
		_, err = fmt.Fprintln(command.OutOrStdout(), output)
		return err
	}
	fmt.Fprintln(command.OutOrStdout(), "Writing output to file:", f.file)
	return os.WriteFile(f.file, []byte(output), 0o666)
}

// expandInput returns all implied objects in gator's order, which is descending.
func (f *expandFlags) expandInput(command *cobra.Command) ([]doc.Object, error) {
	sources, err := readInput(command, f.paths)
	if err != nil {
		return nil, err
	}
	rules, err := compile(command, sources, gatekeeper.Options{}, gatekeeper.ConfigGroup, gatekeeper.TemplateGroup, gatekeeper.ConstraintGroup)
	if err != nil {
		return nil, err
	}
	snapshot, world := engine.New(rules), newWorld(sources)
	var implied []doc.Object
	for _, source := range sources {
		verdict, err := expandObject(command.Context(), snapshot, world, source)
		if err != nil {
			return nil, err
		}
		implied = append(implied, verdict.Implied...)
	}
	key := func(object doc.Object) string {
		return kube.Name(object) + doc.Get[string](object, "apiVersion") + doc.Get[string](object, "kind")
	}
	slices.SortStableFunc(implied, func(a, b doc.Object) int { return cmp.Compare(key(b), key(a)) })
	return implied, nil
}

// expandObject mutates and expands one object. To gator, a mutator or an expansion that fails is fatal.
func expandObject(ctx context.Context, snapshot *engine.Snapshot, world *policy.World, source *policy.Source) (engine.Verdict, error) {
	verdict := snapshot.Run(ctx, gatekeeper.NewGatorRequest(world, source.Object), policy.Mutate, policy.Expand)
	for _, result := range verdict.Results {
		if culprit := result.Rule.Policy; result.Decision == policy.Error && result.Rule.Stage != policy.Validate {
			return verdict, policy.Diagnostic{
				Location: source.Location,
				Message:  fmt.Sprintf("error expanding resource %s: %s %s: %s", kube.Name(source.Object), culprit.Kind, culprit.Name, result.Message),
			}
		}
	}
	return verdict, nil
}
