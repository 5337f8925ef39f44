package kyverno

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"sanmon.dev/sanmon/internal/cli/dropin"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
	"sanmon.dev/sanmon/internal/suite/kyvernorun"
)

// audited reports whether --audit-warn shows a failure as a warning. Kyverno takes
// every policy but a classic one that enforces for an audit.
func (a *apply) audited(answer kyvernorun.Answer) bool {
	return a.auditWarn && (answer.Rule.Executor != policy.Kyverno || answer.Action != policy.ActionDeny)
}

// shown is an answer's status in tables and reports.
func (a *apply) shown(answer kyvernorun.Answer) kyvernorun.Status {
	switch {
	case answer.Status == kyvernorun.Fail && a.audited(answer):
		return kyvernorun.Warn
	case answer.FailedToClone():
		return kyvernorun.Skip
	default:
		return answer.Status
	}
}

// count decides the exit code. Here only classic validation can end in a warning.
func (a *apply) count(responses []kyvernorun.Response) map[kyvernorun.Status]int {
	counts := map[kyvernorun.Status]int{}
	for _, response := range responses {
		for _, answer := range response.Answers {
			status := a.shown(answer)
			if status == kyvernorun.Warn && (response.Executor != policy.Kyverno || response.Stage != policy.Validate && !response.VerifiesImages) {
				status = kyvernorun.Fail
			}
			// The summary line is Kyverno's, oddities included.
			switch {
			case response.Executor == policy.KyvernoCEL && response.Stage == policy.Mutate:
				counts[status] += 2
			case status != kyvernorun.Skip || response.Executor != policy.VAP:
				counts[status]++
			}
		}
	}
	return counts
}

func (a *apply) writeResults(cmd *cobra.Command, out io.Writer, responses []kyvernorun.Response, counts map[kyvernorun.Status]int) {
	switch {
	case a.report:
		a.writeReports(out, responses)
	case a.generateExceptions:
		a.writeExceptions(out, responses)
	case a.table:
		writeTable(out, a.rows(responses), a.detailed, styleFor(cmd, a.plain))
	default:
		for _, response := range responses {
			a.writeText(cmd, out, response)
		}
		fmt.Fprintf(out, "\npass: %d, fail: %d, warn: %d, error: %d, skip: %d \n",
			counts[kyvernorun.Pass], counts[kyvernorun.Fail], counts[kyvernorun.Warn], counts[kyvernorun.Error], counts[kyvernorun.Skip])
	}
}

func (a *apply) writeText(cmd *cobra.Command, out io.Writer, response kyvernorun.Response) {
	about := func() string {
		return report.OneLine("policy " + response.Policy.Name + " -> resource " + kyvernorun.Describe(response.Resource))
	}
	var failed []kyvernorun.Answer
	heading := "failed as audit warning:"
	for _, answer := range response.Answers {
		switch isError := answer.Status == kyvernorun.Error; {
		case answer.Status == kyvernorun.Fail, answer.Status == kyvernorun.Warn:
			failed = append(failed, answer)
			if !a.audited(answer) {
				heading = "failed:"
			}
		case answer.Status == kyvernorun.Skip && response.Mutates():
			fmt.Fprintln(out, "\nskipped mutate", about())
		case answer.FailedToClone():
			dropin.Warn(cmd.ErrOrStderr(), policy.Diagnostic{Location: answer.Rule.Location, Message: about() + " is skipped: " + answer.Message})
		case isError && response.Mutates():
			fmt.Fprintln(out, "\nerror while applying mutate", about(), "\nerror: ", report.PrintableLines(answer.Message))
		case isError && response.Stage == policy.Generate:
			fmt.Fprintln(out, "\nerror while applying generate", about(), "\nerror:", report.PrintableLines(answer.Message))
		case isError:
			// Kyverno only counts these.
			dropin.Warn(cmd.ErrOrStderr(), policy.Diagnostic{Location: answer.Rule.Location, Message: about() + " could not be evaluated: " + answer.Message})
		}
	}
	if len(failed) > 0 {
		fmt.Fprintln(out, about(), heading)
	}
	for i, answer := range failed {
		fmt.Fprintln(out, i+1, "-", report.OneLine(answer.Name), report.PrintableLines(cmp.Or(answer.Message, "validation failed")))
	}
}

func (a *apply) rows(responses []kyvernorun.Response) []row {
	var rows []row
	for _, response := range responses {
		id := kyvernorun.IdentityOf(response.Resource)
		for _, answer := range response.Answers {
			status := string(a.shown(answer))
			r := row{
				policy: qualified(response.Policy.Namespace, response.Policy.Name), resource: qualified(id.Namespace, id.Kind+"/"+id.Name),
				result: strings.ToUpper(status[:1]) + status[1:], message: answer.Message,
			}
			if response.Executor == policy.Kyverno && response.Stage != policy.Cleanup {
				r.rule = answer.Name
			}
			rows = append(rows, r)
		}
	}
	return rows
}

func qualified(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return namespace + "/" + name
}
