package signature

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sigstore/sigstore-go/pkg/fulcio/certificate"
	"github.com/sigstore/sigstore/pkg/cryptoutils"

	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/policy"
)

func firstName(leaf *x509.Certificate) string {
	return cmp.Or(cryptoutils.GetSubjectAlternateNames(leaf)...)
}

func checkIdentity(attestor *policy.Attestor, leaf *x509.Certificate) error {
	extensions, err := certificate.ParseExtensions(leaf.Extensions)
	if err != nil {
		return err
	}
	names := cryptoutils.GetSubjectAlternateNames(leaf)
	var mismatches []string
	for _, identity := range attestor.Identities {
		switch {
		case !matches(attestor, identity.Subject, identity.SubjectRegExp, names...):
			mismatches = append(mismatches, fmt.Sprintf("subject mismatch: expected %s, received %s", cmp.Or(identity.Subject, identity.SubjectRegExp), strings.Join(names, ", ")))
		case !matches(attestor, identity.Issuer, identity.IssuerRegExp, extensions.Issuer):
			mismatches = append(mismatches, fmt.Sprintf("issuer mismatch: expected %s, received %s", cmp.Or(identity.Issuer, identity.IssuerRegExp), extensions.Issuer))
		}
	}
	if len(mismatches) > 0 && len(mismatches) == len(attestor.Identities) {
		return errors.New(strings.Join(mismatches, "; "))
	}
	for _, key := range slices.Sorted(maps.Keys(attestor.Extensions)) {
		value, known := extension(extensions, key)
		if !known {
			return fmt.Errorf("invalid certificate extension %s", key)
		}
		if !glob.Match(attestor.Extensions[key], value) {
			return fmt.Errorf("extension mismatch: expected %s for key %s, received %s", attestor.Extensions[key], key, value)
		}
	}
	return nil
}

// matches reports whether one of values is both the text and a match of the expression, as far as those are given.
func matches(attestor *policy.Attestor, text, expression string, values ...string) bool {
	return text == "" && expression == "" || slices.ContainsFunc(values, func(value string) bool {
		matched, _ := regexp.MatchString(expression, value) // The attestor has been checked.
		return matched && (text == "" || text == value || attestor.Wildcards && glob.Match(text, value))
	})
}

// extension knows those that cosign does, by name and by number.
func extension(all certificate.Extensions, key string) (string, bool) {
	for i, known := range []struct{ name, value string }{
		{"oidcIssuer", all.Issuer}, {"githubWorkflowTrigger", all.GithubWorkflowTrigger}, {"githubWorkflowSha", all.GithubWorkflowSHA},
		{"githubWorkflowName", all.GithubWorkflowName}, {"githubWorkflowRepository", all.GithubWorkflowRepository}, {"githubWorkflowRef", all.GithubWorkflowRef},
	} {
		if key == known.name || key == fmt.Sprint("1.3.6.1.4.1.57264.1.", i+1) {
			return known.value, true
		}
	}
	return "", false
}
