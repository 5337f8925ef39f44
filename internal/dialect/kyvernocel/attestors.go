package kyvernocel

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	celgo "github.com/google/cel-go/cel"

	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/lang/cel/validation"
	"sanmon.dev/sanmon/internal/policy"
)

// attestor is one of an ImageValidatingPolicy's.
type attestor struct {
	name     string
	fixed    policy.Attestor
	computed []computedField
}

type computedField struct {
	program *cel.Program
	set     setter
}

type setter func(into *policy.Attestor, value string) error

// attestorCompiler compiles one attestor for Pods, or for the workloads that autogen adds.
type attestorCompiler struct {
	*validation.Compiler
	attestor
	workloads api.Workloads
}

func (u *unit) attestors(compiler *validation.Compiler, written []api.Attestor, workloads api.Workloads) (all []attestor) {
	for i, each := range written {
		path, c := specPath("attestors").Index(i), &attestorCompiler{Compiler: compiler, attestor: attestor{name: each.Name}, workloads: workloads}
		switch {
		case each.Name == "" || slices.ContainsFunc(all, func(earlier attestor) bool { return earlier.name == each.Name }):
			c.errorf(path, "a name of its own is required")
		case (each.Cosign == nil) == (each.Notary == nil):
			c.errorf(path, "exactly one of cosign and notary is required")
		case each.Cosign != nil:
			c.cosign(path.Child("cosign"), each.Cosign)
		default:
			c.fixed.Format = policy.Notation
			if each.Notary.Certs == (api.Text{}) {
				c.errorf(path.Child("notary"), "certs is required")
			}
			c.text(path.Child("notary", "certs"), each.Notary.Certs, func(a *policy.Attestor) *string { return &a.Roots })
			c.text(path.Child("notary", "tsaCerts"), each.Notary.TSACerts, func(a *policy.Attestor) *string { return &a.TimestampChain })
		}
		if c.fixed.TUF.RootFile != "" && u.policy.Namespace != "" {
			c.errorf(path.Child("cosign", "tuf", "root", "path"), "a namespaced policy cannot read the server's files; use data")
		}
		if c.fixed.TUF.Mirror != "" && u.policy.Namespace != "" {
			c.errorf(path.Child("cosign", "tuf", "mirror"), "a namespaced policy cannot call an address of its own; use trustedRoot")
		}
		if err := image.Check(&c.fixed); err != nil {
			u.build.Warnf(u.source, path, "no signature can meet this attestor: %v", err)
		}
		all = append(all, c.attestor)
	}
	return all
}

func (c *attestorCompiler) errorf(path doc.Path, format string, args ...any) {
	c.Build.Errorf(c.Source, path, format, args...)
}

func (c *attestorCompiler) compute(path doc.Path, expression string, set setter) {
	c.computed = append(c.computed, computedField{c.Expression(path, c.workloads.Move(expression), celgo.StringType, celgo.DynType), set})
}

func (c *attestorCompiler) text(path doc.Path, written api.Text, field func(*policy.Attestor) *string) {
	if *field(&c.fixed) = written.Value; written.Expression != "" {
		c.compute(path.Child("expression"), written.Expression, func(into *policy.Attestor, value string) error {
			*field(into) = value
			return nil
		})
	}
}

func (c *attestorCompiler) cosign(path doc.Path, written *api.Cosign) {
	root, err := base64.StdEncoding.DecodeString(written.TUF.Root.Data)
	if err != nil {
		c.errorf(path.Child("tuf", "root", "data"), "is not base64: %v", err)
	}
	if strings.Contains(written.TUF.Root.Path, "://") {
		c.errorf(path.Child("tuf", "root", "path"), "a URL is not supported; give a file, or the root itself as data")
	}
	logs := written.CTLog
	c.fixed = policy.Attestor{
		Format: policy.BundlesOrTags, Annotations: written.Annotations, Repository: written.Source.Repository, TagPrefix: written.Source.TagPrefix,
		IgnoreLog: logs.InsecureIgnoreTlog, IgnoreSCT: logs.InsecureIgnoreSCT, LogKey: logs.RekorPubKey, CTLogKey: logs.CTLogPubKey, TimestampChain: logs.TSACertChain,
		TUF: policy.TUF{Mirror: written.TUF.Mirror, Root: string(root), RootFile: written.TUF.Root.Path},
	}
	for _, secret := range written.Source.PullSecrets {
		c.fixed.PullSecrets = append(c.fixed.PullSecrets, image.SecretName(secret.Name))
	}
	c.text(path.Child("trustedRoot"), written.TrustedRoot, func(a *policy.Attestor) *string { return &a.TrustedRoot })
	switch key, certificate, keyless := written.Key, written.Certificate, written.Keyless; {
	case key != nil && certificate == nil && keyless == nil:
		if c.fixed.Hash = key.HashAlgorithm; key.Expression != "" {
			c.compute(path.Child("key", "expression"), key.Expression, image.SetKey)
		} else if err := image.SetKey(&c.fixed, cmp.Or(key.Data, key.KMS)); err != nil {
			c.errorf(path.Child("key"), "%v", err)
		}
	case certificate != nil && key == nil && keyless == nil && *certificate != (api.Certificate{}):
		c.text(path.Child("certificate", "cert"), certificate.Cert, func(a *policy.Attestor) *string { return &a.Certificate })
		c.text(path.Child("certificate", "certChain"), certificate.CertChain, func(a *policy.Attestor) *string { return &a.Roots })
	case keyless != nil && key == nil && certificate == nil:
		c.keyless(path.Child("keyless"), keyless)
	default:
		c.errorf(path, "exactly one of key, certificate and keyless is required")
	}
}

func (c *attestorCompiler) keyless(path doc.Path, written *api.Keyless) {
	if len(written.Identities) == 0 {
		c.errorf(path, "identities is required")
	}
	c.fixed.Roots, c.fixed.Extensions = written.Roots, written.AdditionalExtensions
	for i, identity := range written.Identities {
		at := path.Child("identities").Index(i)
		c.fixed.Identities = append(c.fixed.Identities, policy.Identity{Subject: identity.Subject, SubjectRegExp: identity.SubjectRegExp, Issuer: identity.Issuer, IssuerRegExp: identity.IssuerRegExp})
		switch {
		case identity == api.Identity{}:
			c.errorf(at, "a subject or an issuer is required")
		case identity.SubjectExpression != "" && identity.SubjectRegExp != "":
			c.errorf(at, "only one of subjectRegExp and subjectExpression can be used")
		case identity.SubjectExpression != "":
			c.compute(at.Child("subjectExpression"), identity.SubjectExpression, func(into *policy.Attestor, value string) error {
				into.Identities[i].SubjectRegExp = value
				return nil
			})
		}
	}
}

// resolve fills in what the attestor computes. An empty value is an error, as it would ask for less than was meant.
func (a *attestor) resolve(activation *cel.Activation) (*policy.Attestor, error) {
	resolved := a.fixed
	resolved.Identities = slices.Clone(a.fixed.Identities)
	for _, field := range a.computed {
		value, err := activation.Eval(field.program)
		var text string
		if err == nil {
			text, err = asText(value)
		}
		if err == nil && text == "" {
			err = errors.New("the value is empty")
		}
		if err == nil {
			err = field.set(&resolved, text)
		}
		if err != nil {
			return nil, fmt.Errorf("failed to evaluate compiled attestor: %s, error: %w", a.name, err)
		}
	}
	return &resolved, nil
}

// attestation is one of an ImageValidatingPolicy's.
type attestation struct {
	kind   string
	inToto bool
}

func (u *unit) attestations(written []api.Attestation) map[string]attestation {
	all := map[string]attestation{}
	for i, each := range written {
		path := specPath("attestations").Index(i)
		switch _, taken := all[each.Name]; {
		case taken || each.Name == "":
			u.build.Errorf(u.source, path, "a name of its own is required")
		case (each.InToto == nil) == (each.Referrer == nil) || cmp.Or(each.InToto, each.Referrer).Type == "":
			u.build.Errorf(u.source, path, "exactly one of intoto.type and referrer.type is required")
		case each.InToto != nil:
			all[each.Name] = attestation{predicateType(each.InToto.Type), true}
		default:
			all[each.Name] = attestation{each.Referrer.Type, false}
		}
	}
	return all
}

// predicateType spells out the short names of cosign attest --type.
func predicateType(written string) string {
	const slsa02, spdx = "https://slsa.dev/provenance/v0.2", "https://spdx.dev/Document"
	return cmp.Or(map[string]string{
		"custom": "https://cosign.sigstore.dev/attestation/v1", "vuln": "https://cosign.sigstore.dev/attestation/vuln/v1",
		"slsaprovenance": slsa02, "slsaprovenance02": slsa02, "slsaprovenance1": "https://slsa.dev/provenance/v1",
		"spdx": spdx, "spdxjson": spdx, "cyclonedx": "https://cyclonedx.org/bom", "link": "https://in-toto.io/Link/v1", "openvex": "https://openvex.dev/ns",
	}[written], written)
}
