package kyverno

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/jmespath"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

const expressionPrompt = "Enter a jmespath expression and hit Ctrl+D."

func newJP() *cobra.Command {
	return group("jp", "Try out JMESPath expressions with Kyverno's functions", newQuery(), newFunction(), newParse())
}

type query struct {
	input             string
	files             []string
	compact, unquoted bool
}

func newQuery() *cobra.Command {
	var q query
	cmd := &cobra.Command{
		Use:     "query [-i input] [-q file|expression]...",
		Short:   "Evaluate expressions on a JSON or YAML document",
		Example: "  kyverno jp query -i pod.yaml 'spec.containers[].image'",
		RunE:    q.run,
	}
	cmd.Flags().StringVarP(&q.input, "input", "i", "", "File with the document; standard input if not given")
	cmd.Flags().StringSliceVarP(&q.files, "query", "q", nil, "File with an expression")
	cmd.Flags().BoolVarP(&q.compact, "compact", "c", false, "Print each result on one line")
	cmd.Flags().BoolVarP(&q.unquoted, "unquoted", "u", false, "Print a string without its quotes")
	return cmd
}

func (q *query) run(cmd *cobra.Command, args []string) error {
	if len(args)+len(q.files) == 0 && q.input == "" {
		return errors.New("at least one query or input object is required")
	}
	expressions, err := readExpressions(cmd, args, q.files)
	if err != nil {
		return err
	}
	input, err := q.readInput(cmd)
	if err != nil {
		return err
	}
	for _, expression := range expressions {
		program, err := jmespath.Compile(expression)
		if err != nil {
			return fmt.Errorf("failed to compile JMESPath: %s, error: %w", expression, err)
		}
		result, err := program.Eval(&jmespath.Env{Context: cmd.Context()}, input)
		if err != nil {
			return fmt.Errorf("error evaluating JMESPath expression: %w", err)
		}
		text, err := q.render(result)
		if err != nil {
			return fmt.Errorf("error marshalling result to JSON: %w", err)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "# %s\n%s\n", expression, text)
	}
	return nil
}

func (q *query) readInput(cmd *cobra.Command) (any, error) {
	var data []byte
	var err error
	if q.input == "" {
		data, err = prompt(cmd, "Enter input object and hit Ctrl+D.")
	} else {
		data, err = manifest.ReadFile(q.input)
	}
	if err != nil {
		return nil, err
	}
	if data, err = yaml.YAMLToJSON(data); err != nil {
		return nil, fmt.Errorf("error parsing input json: %w", err)
	}
	return doc.Decode(string(data))
}

func (q *query) render(result any) ([]byte, error) {
	if text, ok := result.(string); ok && q.unquoted {
		return []byte(text), nil
	}
	if q.compact {
		return json.Marshal(result)
	}
	return json.MarshalIndent(result, "", "  ")
}

func prompt(cmd *cobra.Command, request string) ([]byte, error) {
	fmt.Fprintf(cmd.OutOrStdout(), "Reading from terminal input.\n%s\n", request)
	return manifest.ReadAll(manifest.StdinName, cmd.InOrStdin())
}

// readExpressions asks for one if neither arguments nor files give any.
func readExpressions(cmd *cobra.Command, args, files []string) ([]string, error) {
	if len(args)+len(files) == 0 {
		typed, err := prompt(cmd, expressionPrompt)
		return []string{string(typed)}, err
	}
	expressions := slices.Clone(args)
	for _, file := range files {
		text, err := manifest.ReadText(file)
		if err != nil {
			return nil, err
		}
		expressions = append(expressions, text)
	}
	return expressions, nil
}

func newParse() *cobra.Command {
	var files []string
	cmd := &cobra.Command{
		Use: "parse [-f file|expression]...", Short: "Print the syntax tree of expressions",
		Example: "  kyverno jp parse 'spec.containers[].image'",
		RunE: func(cmd *cobra.Command, args []string) error {
			expressions, err := readExpressions(cmd, args, files)
			if err != nil {
				return err
			}
			for _, expression := range expressions {
				tree, err := jmespath.Tree(expression)
				if err != nil {
					return err
				}
				fmt.Fprintf(cmd.OutOrStdout(), "# %s\n%s\n", expression, tree)
			}
			return nil
		},
	}
	cmd.Flags().StringSliceVarP(&files, "file", "f", nil, "File with an expression")
	return cmd
}

func newFunction() *cobra.Command {
	return &cobra.Command{
		Use: "function [name]...", Short: "Describe the functions that Kyverno adds to JMESPath",
		Example: "  kyverno jp function truncate",
		RunE: func(cmd *cobra.Command, wanted []string) error {
			var names []string
			for _, f := range jmespath.Functions() {
				names = append(names, f.Name)
				if len(wanted) == 0 || slices.Contains(wanted, f.Name) {
					fmt.Fprintf(cmd.OutOrStdout(), "Name: %s\n  Signature: %s\n  Note:      %s\n\n", f.Name, f.Signature, f.Summary)
				}
			}
			for _, name := range wanted {
				if !slices.Contains(names, name) {
					return fmt.Errorf("Kyverno adds no function %q%s", name, policy.Suggest(name, names))
				}
			}
			return nil
		},
	}
}
