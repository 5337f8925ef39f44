package kyvernocel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyvernocel/library"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/policy"
)

// imageRun is one evaluation of an ImageValidatingPolicy. It implements [library.Verifier].
type imageRun struct {
	*imageValidator
	ctx     context.Context
	request *policy.Request
	session *image.Session
	// byList is the variable images, and covered all that it holds.
	byList   doc.Object
	covered  []string
	resolved map[string]resolvedAttestor
	evidence *evidence
	// outages has the images about which the registry gave no answer.
	outages map[string]error
}

type resolvedAttestor struct {
	*policy.Attestor
	err error
}

// evidence is what the policies of one scope have found out in one request.
type evidence struct {
	// byImage has nil for an image that passed a check, and else why the last one failed.
	byImage    map[string]error
	statements map[statementKey]doc.Object
}

type statementKey struct {
	image string
	attestation
}

type evidenceKey struct{ namespace string }

func (v *imageValidator) newRun(ctx context.Context, request *policy.Request, activation *cel.Activation) *imageRun {
	run := &imageRun{imageValidator: v, ctx: ctx, request: request, session: image.For(request), outages: map[string]error{}}
	run.evidence = policy.Memo(request, evidenceKey{v.extras.namespace}, func(*policy.Request) *evidence {
		return &evidence{map[string]error{}, map[statementKey]doc.Object{}}
	})
	activation.Input.Extra = &extras{namespace: v.extras.namespace, images: run}
	return run
}

func (r *imageRun) lookup(reference string) image.Lookup {
	return image.Lookup{Session: r.session, Reference: reference, Access: r.access}
}

func (r *imageRun) decide(activation *cel.Activation) policy.Outcome {
	if err := r.extract(activation); err != nil {
		return failed(evaluationFailed, err)
	}
	if unpinned := r.unpinned(); unpinned != "" {
		return policy.Outcome{Decision: policy.Violation, Message: "image " + unpinned + " does not have a digest"}
	}
	r.resolved = make(map[string]resolvedAttestor, len(r.attestors))
	for i := range r.attestors {
		resolved, err := r.attestors[i].resolve(activation)
		r.resolved[r.attestors[i].name] = resolvedAttestor{resolved, err}
	}
	defer image.Ahead(r.ctx, r.lookups())()
	// As in Kyverno, a tag that does not exist is an error whatever the validations ask.
	for _, reference := range r.covered {
		if _, err := r.lookup(reference).Digest(r.ctx); err != nil && !image.Unavailable(err) {
			return failed(evaluationFailed, err)
		}
	}
	outcome := r.validate(activation)
	if outcome.Decision == policy.Allow && r.required {
		if message := r.unverified(); message != "" {
			outcome.Decision, outcome.Message = policy.Violation, message
		}
	}
	// An image that could not be checked has counted as signed, so that it does not excuse the others.
	someAnswered := slices.ContainsFunc(r.covered, func(reference string) bool { return r.outages[reference] == nil })
	if len(r.outages) > 0 && (outcome.Decision == policy.Allow || !someAnswered) {
		return failed(evaluationFailed, r.outages[slices.Min(slices.Collect(maps.Keys(r.outages)))])
	}
	return outcome
}

// unverified says which image no policy has verified, if any.
func (r *imageRun) unverified() string {
	for _, reference := range r.covered {
		switch fault, tried := r.evidence.byImage[reference]; {
		case tried && fault == nil:
		case image.Unavailable(fault):
			r.outages[reference] = fault
		case tried:
			return "image " + reference + " failed signature or attestation verification"
		default:
			return "image " + reference + " is not verified: no policy performed a signature or attestation check on it"
		}
	}
	return ""
}

// extract finds the images that the policy covers, by the names of their lists.
func (r *imageRun) extract(activation *cel.Activation) error {
	lists := map[string][]any{}
	if podSpec := image.PodSpecPath(r.request.Kind.Kind); podSpec != nil && !r.jsonMode {
		for _, name := range image.ContainerLists() {
			lists[name] = nil
			for _, container := range doc.Get[[]any](r.request.Subject(), podSpec.Child(name)...) {
				lists[name] = append(lists[name], doc.Get[any](container, "image"))
			}
		}
	}
	for _, extractor := range r.extractors {
		value, err := activation.Eval(extractor.value)
		if err != nil {
			return err
		}
		tree, err := value.Document()
		list, isList := tree.([]any)
		if lists[extractor.key] = list; !isList {
			return cmp.Or(err, wrongType[[]string](value))
		}
	}
	byList := doc.Object{}
	for _, name := range slices.Sorted(maps.Keys(lists)) {
		kept := []any{}
		for _, element := range lists[name] {
			reference, isText := element.(string)
			if !isText {
				return fmt.Errorf("images.%s holds a %s where an image is expected", name, doc.TypeName(element))
			}
			if covered, err := r.covers(r.ctx, r.request, reference); err != nil {
				return err
			} else if covered {
				kept, r.covered = append(kept, reference), append(r.covered, reference)
			}
		}
		byList[name] = kept
	}
	r.byList = byList
	return nil
}

// unpinned returns an image that lacks its digest, unless an outage kept that from being pinned.
func (r *imageRun) unpinned() string {
	for _, reference := range r.covered {
		if !r.verifyDigest || strings.Contains(reference, "@") {
			continue
		}
		var err error
		if r.pins && r.request.Origin != policy.KyvernoCLI {
			_, err = r.lookup(reference).Digest(r.ctx)
		}
		if !image.Unavailable(err) {
			return reference
		}
		r.outages[reference] = err
	}
	return ""
}

// lookups returns all that the policy's functions may ask. They will get the errors themselves.
func (r *imageRun) lookups() (all []func(context.Context)) {
	for _, reference := range r.covered {
		all = append(all, func(ctx context.Context) { _, _ = r.lookup(reference).Digest(ctx) })
		for _, attestor := range r.resolved {
			if attestor.err != nil {
				continue
			}
			if r.checksSignatures {
				all = append(all, func(ctx context.Context) { _ = r.lookup(reference).Verify(ctx, attestor.Attestor) })
			}
			for _, wanted := range r.attestations {
				if r.checksAttestations && wanted.inToto == (attestor.Format != policy.Notation) {
					all = append(all, func(ctx context.Context) { _, _ = r.lookup(reference).Statements(ctx, attestor.Attestor, wanted.kind) })
				}
			}
		}
	}
	return all
}

// count returns how many of the attestors pass check, or might but for an outage.
func (r *imageRun) count(reference string, names []string, check func(*policy.Attestor) error) (passed int, err error) {
	if covered, err := r.covers(r.ctx, r.request, reference); !covered {
		return 0, err
	}
	for _, name := range names {
		attestor, known := r.resolved[name]
		if !known || attestor.err != nil {
			return 0, cmp.Or(attestor.err, errors.New("the list must hold only entries of attestors"))
		}
		fault := check(attestor.Attestor)
		if earlier, tried := r.evidence.byImage[reference]; !tried || earlier != nil && !image.Unavailable(earlier) || fault == nil {
			r.evidence.byImage[reference] = fault
		}
		if image.Unavailable(fault) {
			r.outages[reference] = fmt.Errorf("failed to verify image %s: %w", reference, fault)
		} else if fault != nil {
			continue
		}
		passed++
	}
	return passed, nil
}

func (r *imageRun) Signatures(reference string, attestors []string) (int, error) {
	return r.count(reference, attestors, func(attestor *policy.Attestor) error { return r.lookup(reference).Verify(r.ctx, attestor) })
}

func (r *imageRun) Attestations(reference, name string, attestors []string) (int, error) {
	wanted, known := r.attestations[name]
	if !known {
		return 0, fmt.Errorf("attestation not found in policy: %s", name)
	}
	return r.count(reference, attestors, func(attestor *policy.Attestor) error {
		if wanted.inToto == (attestor.Format == policy.Notation) {
			return errors.New("cosign signs in-toto statements, and Notation referrers")
		}
		statements, err := r.lookup(reference).Statements(r.ctx, attestor, wanted.kind)
		if len(statements) == 0 {
			return cmp.Or(err, fmt.Errorf("required predicate type %s not found", wanted.kind))
		}
		r.evidence.statements[statementKey{reference, wanted}] = statements[len(statements)-1]
		return nil
	})
}

// Payload returns a whole in-toto statement, or the content of a referrer. Only a referrer can be read unverified.
func (r *imageRun) Payload(reference, name string) (any, error) {
	wanted, known := r.attestations[name]
	statement, verified := r.evidence.statements[statementKey{reference, wanted}]
	switch {
	case !known:
		return nil, fmt.Errorf("attestation not found in policy: %s", name)
	case verified && wanted.inToto:
		return statement, nil
	case verified:
		return statement["predicate"], nil
	case r.outages[reference] != nil:
		return nil, r.outages[reference]
	case wanted.inToto:
		return nil, errors.New("failed to get payload: intoto attestation payload cannot be fetch before verifying intoto attestation")
	}
	statements, err := r.lookup(reference).Statements(r.ctx, &policy.Attestor{Format: policy.Unsigned}, wanted.kind)
	if err != nil {
		return nil, fmt.Errorf("failed to get payload: %w", err)
	}
	return statements[0]["predicate"], nil
}

func (r *imageRun) Metadata(reference string) (doc.Object, error) {
	data, err := library.ImageData(r.ctx, r.lookup(reference))
	if err != nil {
		return nil, fmt.Errorf("failed to get imagedata: %w", err)
	}
	return data, nil
}
