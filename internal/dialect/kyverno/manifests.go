package kyverno

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyverno/attest"
	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/dialect/kyverno/signedyaml"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// manifestCheck is validate.manifests: the object carries a signed copy of itself.
type manifestCheck struct {
	attestors *template.Template
	domain    string
	ignored   []spec.IgnoredFields
}

func (c *ruleCompiler) manifests(path doc.Path, written *spec.Manifests) check {
	c.Usage.ReadsAll()
	var builder attest.Builder
	attestors := attest.Attestors(builder.Sets(doc.Path{"attestors"}, written.Attestors)...)
	c.reportAttestors(path, &builder)
	if len(written.Attestors) == 0 {
		c.Errorf(path, "attestors is required")
	}
	if written.Repository != "" || slices.ContainsFunc(attestors, func(a *policy.Attestor) bool { return a.Repository != "" }) {
		c.Errorf(path, "repository is not supported: Sanmon reads a manifest's signature only from its annotations")
	}
	if slices.ContainsFunc(attestors, func(a *policy.Attestor) bool { return strings.Contains(a.Key, "BEGIN PGP") }) {
		c.Errorf(path.Child("attestors"), "PGP keys are not supported")
	}
	return &manifestCheck{c.settings(path.Child("attestors"), written.Attestors), cmp.Or(written.AnnotationDomain, "cosign.sigstore.dev"), written.IgnoreFields}
}

func (m *manifestCheck) sets(s *scope.Scope) ([]attest.Set, error) {
	tree, err := m.attestors.Render(s)
	if err != nil {
		return nil, err
	}
	var written []spec.AttestorSet
	if err := doc.Into(tree, &written); err != nil {
		return nil, err
	}
	var builder attest.Builder
	return builder.Sets(doc.Path{"attestors"}, written), builder.Err()
}

func (m *manifestCheck) run(s *scope.Scope, _ doc.Object) policy.Outcome {
	const failing = "error occurred during manifest verification"
	switch {
	case s.Object == nil:
		return policy.Outcome{Decision: policy.NoMatch}
	case s.Request.DryRun:
		return allowed("allowed because of DryRun request")
	}
	sets, err := m.sets(s)
	if err != nil {
		return failed(failing, err)
	}
	var reasons []string
	for _, set := range sets {
		var signers []string
		met, err := set.Meet(func(entry attest.Entry) error {
			signer, err := m.verify(s, *entry.Attestor)
			if err == nil {
				signers = append(signers, "singed by a valid signer: "+signer) // The misspelling is Kyverno's.
			}
			return at(entry.Path, err)
		})
		if image.Unavailable(err) {
			return failed(failing, err)
		} else if err != nil {
			return violated(fmt.Sprintf("manifest verification failed; verifiedCount %d; requiredCount %d; message %v", met, set.Required, err))
		}
		reasons = append(reasons, fmt.Sprintf("manifest verification succeeded; verifiedCount %d; requiredCount %d; message %s", met, set.Required, strings.Join(signers, ",")))
	}
	return allowed("verified manifest signatures; " + strings.Join(reasons, ","))
}

func (m *manifestCheck) verify(s *scope.Scope, attestor policy.Attestor) (signer string, err error) {
	if s.Request.World.Registries == nil {
		return "", image.ErrNoRegistry
	}
	annotations := kube.Annotations(s.Object)
	for _, key := range slices.Sorted(maps.Keys(attestor.Annotations)) {
		if annotations.Get(key) != attestor.Annotations[key] {
			return "", fmt.Errorf("annotations mismatch: %s does not match expected value %s for key %s", annotations.Get(key), attestor.Annotations[key], key)
		}
	}
	blobs, err := signedyaml.Signatures(s.Object, m.domain)
	if err != nil {
		return "", err
	}
	// Kyverno asks the log only about a signature that brings an entry, which whoever sends it can leave out.
	attestor.IgnoreLog = attestor.IgnoreLog || attestor.Key+attestor.KeySecret.Name+attestor.Certificate != ""
	var faults []error
	for _, blob := range blobs {
		if signer, err = s.Request.World.Registries.VerifyBlob(s.Context(), blob, &attestor); err == nil {
			return signer, signedyaml.Compare(blob.Message, s.Object, s.Request.World.Cluster.Types(), m.domain, m.ignored)
		}
		faults = append(faults, err)
	}
	return "", fmt.Errorf("failed to verify signature: %w", errors.Join(faults...))
}
