package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/migrate/census"
	"sanmon.dev/sanmon/internal/migrate/draft"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/migrate/window"
	"sanmon.dev/sanmon/internal/report"
	"sanmon.dev/sanmon/internal/suite/contract"
)

// The gates, by the names that --skip-gate takes.
const (
	allGates       = "all"
	contractGate   = "contract"
	diffGate       = "diff"
	shadowGate     = "shadow"
	scansGate      = "scans"
	parametersGate = "parameters"
	probeGate      = "probe"
	verifyGate     = "verify"
	engineGate     = "engine"
	policiesGate   = "policies"
	watchGate      = "watch"
	helmGate       = "helm"
)

// Gates returns the names that --skip-gate takes in a step.
func Gates(step state.Step) []string {
	return append(map[state.Step][]string{
		state.Cutover:  {contractGate, diffGate, shadowGate, scansGate, parametersGate, probeGate},
		state.Rollback: {engineGate},
		state.Retire:   {scansGate, verifyGate, policiesGate, watchGate, helmGate},
	}[step], allGates)
}

// gate is a condition of a step. Its check says what it found, or else with a [Refusal] what is wrong and how to mend it.
type gate struct {
	name  string
	check func(context.Context) (string, error)
}

func (r *run) skips(name string) bool {
	return slices.Contains(r.Skip, name) || slices.Contains(r.Skip, allGates)
}

// pass checks all gates, so that one run shows all that is left to do.
func (r *run) pass(ctx context.Context, gates ...gate) error {
	var closed []string
	heading := func(verdict, name string) string { return fmt.Sprintf("%-9s %-11s", verdict, name) }
	for _, g := range gates {
		if r.skips(g.name) {
			r.tell(heading("SKIPPED", g.name), "because %s", r.Because)
			r.gates = append(r.gates, state.Entry{Event: state.GateSkipped, Name: g.name, Because: r.Because})
			continue
		}
		found, err := g.check(ctx)
		if err != nil {
			first, rest, _ := strings.Cut(err.Error(), "\n")
			r.tell(heading("CLOSED", g.name), "%s", first)
			for line := range strings.Lines(rest) {
				r.tell(heading("", ""), "%s", line)
			}
			closed = append(closed, g.name)
			continue
		}
		r.tell(heading("PASSED", g.name), "%s", found)
		r.gates = append(r.gates, state.Entry{Event: state.GatePassed, Name: g.name, Text: found})
	}
	if closed == nil {
		return nil
	}
	return refuse("nothing was changed, for %s. Mend that, or record the decision: --skip-gate %s --because TEXT", report.Count(len(closed), "closed gate"), strings.Join(closed, ","))
}

// checkContract holds the new side, as the cluster has it, to the policy's contract.
func (r *run) checkContract(ctx context.Context, updated form) (string, error) {
	path := draft.Path(r.Dir, r.id)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return "", refuse("there is no contract at %s\ndraft one: %s", path, r.command("record %s", r.id))
	}
	folder, err := os.MkdirTemp("", "sanmon-contract-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(folder)
	file := filepath.Join(folder, string(state.New))
	if err := state.WriteObjects(file, updated.objects); err != nil {
		return "", err
	}
	result, err := contract.Run(ctx, path, contract.Options{Implementations: map[string]contract.Implementation{"new": {Paths: []string{file}}}})
	if err != nil {
		return "", err
	}
	var problems []string
	for _, failure := range result.Failures() {
		problems = append(problems, fmt.Sprintf("%s%s: %s", failure.Case, failure.Check, report.OneLine(failure.Problem)))
	}
	switch {
	case problems != nil:
		return "", refuse("the new policy does not meet %s\n%s", path, strings.Join(problems, "\n"))
	case result.Passed() == 0:
		return "", refuse("%s has no case that checks anything", path)
	default:
		return "the new policy meets " + report.Count(result.Passed(), "case"), nil
	}
}

// checkWindow compares both sides on what the cluster was sent since the new one began to observe.
func (r *run) checkWindow(ctx context.Context, old, updated form) (string, error) {
	if err := errors.Join(old.broken, updated.broken); err != nil {
		return "", err
	}
	pair := window.Pair{ID: r.id, Old: old.side.Rules(), New: updated.side.Rules(), From: r.progress.Observed, Parameters: updated.side.ParametersIn(updated.objects)}
	// A shadow that was emitted begins when it is merged. Until then its silence is no agreement.
	_, stored := r.sides()
	for _, object := range stored.Own() {
		if created := kube.Created(object); created.After(pair.From) {
			pair.From = created
		}
	}
	summary, err := window.Compare(ctx, r.cluster.API, pair, r.Logs)
	switch {
	case err != nil:
		return "", err
	case summary.Verdict == window.Differ:
		return "", refuse("%s\nsee them: %s", summary.Line(), r.command("report %s", r.id))
	case summary.Verdict == window.Empty:
		return "", refuse("%s\nlet the shadow see requests, and name kube-apiserver's log with --audit-log FILE", summary.Line())
	case summary.Verdict == window.ObjectsOnly && len(r.Logs.Audit)+len(r.Logs.Engine) > 0:
		return "", refuse("%s\nthe log has no request to compare; see that it covers the window and the policy's resources", summary.Line())
	case len(summary.Unseen) > 0:
		return summary.Line() + "; not seen: " + strings.Join(summary.Unseen, ", "), nil
	default:
		return summary.Line(), nil
	}
}

// checkScans finds who scans once the old side only observes or, if it is to go, without it.
func (r *run) checkScans(ctx context.Context, old, updated census.Side, oldStays bool) (string, error) {
	scanners, err := r.cluster.Scanners(ctx)
	if err != nil {
		return "", err
	}
	before, after := census.Names(scanners.Of(old)), census.Names(scanners.Of(updated))
	wanted := slices.ContainsFunc(old, (*census.Implementation).WantsScans)
	switch {
	case len(after) > 0:
		return fmt.Sprintf("%s scans with %s", strings.Join(after, " and "), updated), nil
	case len(before) > 0 && oldStays:
		return fmt.Sprintf("%s goes on scanning with %s, which cannot be retired until the new policy has a scanner", strings.Join(before, " and "), old), nil
	case len(before) > 0:
		return "", refuse("%s is the only policy with which existing objects are scanned, by %s\n%s", old, strings.Join(before, " and "), scanAdvice(updated))
	case wanted && oldStays:
		return "", refuse("%s asks for scans of existing objects, and nobody scans with it or with %s\n%s", old, updated, scanAdvice(updated))
	default:
		return "nobody scans with the old policy", nil
	}
}

func scanAdvice(updated census.Side) string {
	if slices.ContainsFunc(updated, (*census.Implementation).IsNative) {
		return "kube-apiserver does not scan. Sanmon does, and so does Kyverno's reports controller for a policy with the label reports.kyverno.io/enabled=true"
	}
	return "see that the new policy has background scans on, and that its engine's scanner runs"
}

// checkParameters finds the two ways in which a native policy goes wrong over its parameters.
func (r *run) checkParameters(ctx context.Context, side census.Side) (string, error) {
	parameters, err := r.cluster.Parameters(ctx, side)
	if err != nil {
		return "", err
	}
	if missing := missingParameters(side, parameters, true); missing != nil {
		return "", refuse("the cluster lacks %s, without which the policy refuses every request or checks none", strings.Join(missing, " and "))
	}
	found := "the new policy has " + report.Count(len(parameters), "parameter object")
	for _, parameter := range side.Where((*census.Implementation).IsNative).ParametersIn(parameters) {
		if kube.KindOf(parameter).GroupKind().String() != "ConfigMap" {
			continue
		}
		if !r.Apply {
			return found + "; --apply also tries whether kube-apiserver follows ConfigMaps", nil
		}
		return found + ", and kube-apiserver follows ConfigMaps", r.tryConfigMaps(ctx, kube.Namespace(parameter))
	}
	return found, nil
}

// missingParameters names the parameter objects that a side refers to and that exist nowhere.
func missingParameters(side census.Side, parameters []doc.Object, alsoOptional bool) (missing []string) {
	for _, i := range side {
		for _, reference := range i.References() {
			if (alsoOptional || !reference.Optional) && !slices.ContainsFunc(parameters, reference.Finds) {
				missing = append(missing, report.Resource{Kind: reference.Kind.Kind, Namespace: reference.Namespace, Name: cmp.Or(reference.Name, "(by label)")}.String())
			}
		}
	}
	return missing
}
