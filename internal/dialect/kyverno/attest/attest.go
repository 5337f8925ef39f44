// Package attest turns the attestors of a classic rule into those that [policy.Registries] know.
package attest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/policy"
)

// Plan is who must have signed what, for one entry of verifyImages.
type Plan struct {
	Access       policy.Access
	Signatures   []Set
	Attestations []Attestation
}

// Attestation is a type of statement, and the sets that must each have signed one.
type Attestation struct {
	Name, Type string
	Sets       []Set
}

// Set is met by Required of its entries.
type Set struct {
	Required int
	Entries  []Entry
}

// Entry is an attestor or a nested set.
type Entry struct {
	// Path is where it stands, below the entry of verifyImages.
	Path     doc.Path
	Attestor *policy.Attestor
	Nested   *Set
	// LogURL is never called, as a signature brings its own proof.
	LogURL string
}

// Fault is a mistake in the attestors.
type Fault struct {
	Path doc.Path
	Err  error
}

// Builder reads attestors. Its input may still hold variables, and their values are then not judged.
type Builder struct {
	// Faults keep the rule from running. With Doubts it runs, but an attestor can never be met.
	Faults, Doubts []Fault
	// defaults is what an attestor has unless it says otherwise.
	defaults policy.Attestor
}

// Err returns the first fault.
func (b *Builder) Err() error {
	if len(b.Faults) == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", b.Faults[0].Path, b.Faults[0].Err)
}

func (b *Builder) fault(path doc.Path, message string) {
	b.Faults = append(b.Faults, Fault{path, errors.New(message)})
}

// Plan reads an entry of verifyImages.
func (b *Builder) Plan(written *spec.ImageVerification) *Plan {
	b.defaults = policy.Attestor{Repository: written.Repository, Annotations: written.Annotations, Roots: written.Roots}
	switch {
	case written.Type == spec.Notary:
		b.defaults.Format = policy.Notation
	case written.Type == spec.SigstoreBundle:
		b.defaults.Format = policy.SigstoreBundles
	case written.CosignOCI11:
		b.defaults.Format = policy.CosignReferrers
	}
	plan := &Plan{Access: written.ImageRegistryCredentials.Access()}
	plan.Access.Fresh = written.UseCache != nil && !*written.UseCache
	signers, everywhere := written.Attestors, oldAttestor(written)
	if len(written.Attestations) == 0 {
		signers = slices.Concat(signers, everywhere)
	}
	plan.Signatures = b.Sets(doc.Path{"attestors"}, signers)
	for i, attestation := range written.Attestations {
		path := doc.Path{"attestations"}.Index(i)
		next := Attestation{Name: attestation.Name, Type: cmp.Or(attestation.Type, attestation.PredicateType)}
		if next.Type == "" {
			b.fault(path, "type is required")
		}
		sets := slices.Concat(attestation.Attestors, everywhere)
		if len(sets) == 0 {
			sets = anyone()
		}
		for j := range sets {
			// Of several keys in one entry, an attestation knows only the first.
			next.Sets = append(next.Sets, b.set(path.Child("attestors").Index(j), &sets[j], false))
		}
		plan.Attestations = append(plan.Attestations, next)
	}
	return plan
}

func oldAttestor(written *spec.ImageVerification) []spec.AttestorSet {
	var only spec.Attestor
	switch {
	case written.Key != "":
		only.Keys = &spec.Keys{PublicKeys: written.Key}
	case written.Issuer != "" || written.Subject != "":
		only.Keyless = &spec.Keyless{Issuer: written.Issuer, Subject: written.Subject, AdditionalExtensions: written.AdditionalExtensions}
	default:
		return nil
	}
	return []spec.AttestorSet{{Entries: []spec.Attestor{only}}}
}

// anyone is whom Kyverno takes an attestation from if it names no attestor.
func anyone() []spec.AttestorSet {
	keyless := &spec.Keyless{}
	keyless.CTLog.IgnoreSCT = true
	return []spec.AttestorSet{{Entries: []spec.Attestor{{Keyless: keyless}}}}
}

// Sets reads the list at path.
func (b *Builder) Sets(path doc.Path, written []spec.AttestorSet) []Set {
	sets := make([]Set, len(written))
	for i := range written {
		sets[i] = b.set(path.Index(i), &written[i], true)
	}
	return sets
}

func (b *Builder) set(path doc.Path, written *spec.AttestorSet, splitKeys bool) Set {
	var set Set
	open := false
	for _, attestor := range written.Entries {
		for _, single := range oneKeyEach(attestor, splitKeys) {
			set.Entries = append(set.Entries, b.entry(path.Child("entries").Index(len(set.Entries)), &single, splitKeys))
		}
		open = open || attestor.Keys != nil && template.HasVariable(attestor.Keys.PublicKeys)
	}
	switch set.Required = cmp.Or(written.Count, len(set.Entries)); {
	case len(set.Entries) == 0:
		b.fault(path, "an entry is required")
	case set.Required < 0, set.Required > len(set.Entries) && !open:
		b.fault(path.Child("count"), "must be between 1 and the number of entries")
	}
	return set
}

func oneKeyEach(written spec.Attestor, split bool) (each []spec.Attestor) {
	const end = "-----END PUBLIC KEY-----"
	if !split || written.Keys == nil || strings.Count(written.Keys.PublicKeys, end) < 2 {
		return []spec.Attestor{written}
	}
	for key := range strings.SplitAfterSeq(written.Keys.PublicKeys, end) {
		if strings.HasSuffix(key, end) {
			single := written
			single.Keys = new(*written.Keys)
			single.Keys.PublicKeys = key
			each = append(each, single)
		}
	}
	return each
}

func (b *Builder) entry(path doc.Path, written *spec.Attestor, splitKeys bool) Entry {
	kinds := slices.DeleteFunc([]bool{written.Keys != nil, written.Certificates != nil, written.Keyless != nil, written.Attestor != nil}, func(set bool) bool { return !set })
	if len(kinds) != 1 {
		b.fault(path, "exactly one of keys, certificates, keyless and attestor is required")
		return Entry{Path: path, Nested: &Set{Required: 1}}
	}
	if written.Attestor != nil {
		return Entry{Path: path, Nested: new(b.set(path.Child("attestor"), written.Attestor, splitKeys))}
	}
	a := b.defaults
	a.Repository, a.Hash = cmp.Or(written.Repository, a.Repository), written.SignatureAlgorithm
	if written.Annotations != nil {
		a.Annotations = written.Annotations
	}
	var logs spec.Logs
	switch {
	case a.Format == policy.Notation && written.Certificates == nil:
		b.fault(path, "the type Notary needs an attestor with certificates")
	case written.Keys != nil:
		path, logs = path.Child("keys"), written.Keys.Logs
		b.keys(path, written.Keys, &a)
	case written.Certificates != nil:
		if logs = written.Certificates.Logs; a.Format != policy.Notation {
			path = path.Child("certificates")
		}
		if written.Certificates.Cert+written.Certificates.CertChain == "" {
			b.fault(path, "cert or certChain is required")
		}
		a.Certificate, a.Roots = written.Certificates.Cert, written.Certificates.CertChain
	default:
		keyless := written.Keyless
		path, logs = path.Child("keyless"), keyless.Logs
		if a.Format == policy.SigstoreBundles && (keyless.Subject+keyless.SubjectRegExp == "" || keyless.Issuer+keyless.IssuerRegExp == "") {
			b.fault(path, "the type SigstoreBundle needs an attestor with both a subject and an issuer")
		}
		a.Identities = []policy.Identity{{Subject: keyless.Subject, SubjectRegExp: keyless.SubjectRegExp, Issuer: keyless.Issuer, IssuerRegExp: keyless.IssuerRegExp}}
		a.Roots, a.Extensions, a.Wildcards = cmp.Or(keyless.Roots, a.Roots), keyless.AdditionalExtensions, a.Format != policy.SigstoreBundles
	}
	a.IgnoreLog, a.LogKey = logs.Rekor.IgnoreTlog, logs.Rekor.PublicKey
	a.IgnoreSCT, a.CTLogKey, a.TimestampChain = logs.CTLog.IgnoreSCT, logs.CTLog.PublicKey, logs.CTLog.TSACertChain
	// Kyverno does not look for an SCT in a bundle's certificate, and GitHub's private instance issues none.
	a.IgnoreSCT = a.IgnoreSCT || a.Format == policy.SigstoreBundles && a.CTLogKey == ""
	b.judge(path, &a)
	return Entry{Path: path, Attestor: &a, LogURL: logs.Rekor.URL}
}

func (b *Builder) keys(path doc.Path, written *spec.Keys, a *policy.Attestor) {
	// A cluster fills in sha256 at both levels.
	if written.SignatureAlgorithm != "" && (written.SignatureAlgorithm != "sha256" || a.Hash == "") {
		a.Hash = written.SignatureAlgorithm
	}
	key, field := written.PublicKeys, "publicKeys"
	switch {
	case key != "":
	case written.Secret != nil:
		key, field = "k8s://"+written.Secret.Namespace+"/"+written.Secret.Name, "secret"
	case written.KMS != "":
		key, field = written.KMS, "kms"
	}
	if strings.HasPrefix(strings.TrimSpace(key), "{{") {
		a.Key = key
	} else if err := image.SetKey(a, key); err != nil {
		b.Faults = append(b.Faults, Fault{path.Child(field), err})
	}
}

func (b *Builder) judge(path doc.Path, a *policy.Attestor) {
	if a.Format == policy.Notation && len(a.Annotations) > 0 {
		b.fault(path, "annotations are not supported with the type Notary")
	}
	if err := image.Check(a); err != nil && !template.HasVariable(fmt.Sprint(a.Key, a.Hash, a.Certificate, a.Roots, a.LogKey, a.CTLogKey, a.TimestampChain)) {
		b.Doubts = append(b.Doubts, Fault{path, err})
	}
}
