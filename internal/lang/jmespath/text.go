package jmespath

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"hash"
	"math"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"github.com/distribution/reference"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/lang/regen"
	"sanmon.dev/sanmon/internal/policy"
)

func textFunctions() []function {
	return []function{{
		signature: "compare(string, string) number",
		summary:   "-1, 0 or 1 as the first string sorts before, with or after the second",
		run:       onTexts(func(a, b string) int64 { return int64(strings.Compare(a, b)) }),
	}, {
		signature: "equal_fold(string, string) bool",
		summary:   "whether two strings are equal but for case",
		run:       onTexts(strings.EqualFold),
	}, {
		signature: "replace(string, string, string, number) string",
		summary:   "the text with the first n occurrences of the second string replaced by the third; a negative n means all",
		run:       pure(func(a arguments) any { return strings.Replace(a.text(0), a.text(1), a.text(2), count(a[3])) }),
	}, {
		signature: "replace_all(string, string, string) string",
		summary:   "the text with every occurrence of the second string replaced by the third",
		run:       pure(func(a arguments) any { return strings.ReplaceAll(a.text(0), a.text(1), a.text(2)) }),
	}, {
		signature: "to_upper(string) string",
		summary:   "the text in upper case",
		run:       onText(strings.ToUpper),
	}, {
		signature: "to_lower(string) string",
		summary:   "the text in lower case",
		run:       onText(strings.ToLower),
	}, {
		signature: "trim(string, string) string",
		summary:   "the text without any of the given characters at either end",
		run:       onTexts(strings.Trim),
	}, {
		signature: "trim_prefix(string, string) string",
		summary:   "the text without the given beginning, if it has it",
		run:       onTexts(strings.TrimPrefix),
	}, {
		signature: "split(string, string) array[string]",
		summary:   "the pieces of the text between occurrences of a separator",
		run:       onTexts(func(text, separator string) []any { return doc.List(strings.Split(text, separator)) }),
	}, {
		signature: "truncate(string, number) string",
		summary:   "at most the first n characters of the text",
		run:       pure(truncate),
	}, {
		signature:  "regex_match(string, string|number) bool",
		summary:    "whether a regular expression matches somewhere in the value",
		withRegexp: func(pattern *regexp.Regexp, a arguments) any { return pattern.MatchString(a.text(1)) },
	}, {
		signature:  "regex_replace_all(string, string|number, string|number) string",
		summary:    "the value with every match of a regular expression replaced; ${1} stands for a group",
		withRegexp: func(pattern *regexp.Regexp, a arguments) any { return pattern.ReplaceAllString(a.text(1), a.text(2)) },
	}, {
		signature: "regex_replace_all_literal(string, string|number, string|number) string",
		summary:   "the value with every match of a regular expression replaced by a fixed text",
		withRegexp: func(pattern *regexp.Regexp, a arguments) any {
			return pattern.ReplaceAllLiteralString(a.text(1), a.text(2))
		},
	}, {
		signature: "pattern_match(string, string|number) bool",
		summary:   "whether a wildcard pattern matches the whole value; * is any run of characters and ? is one",
		run:       onTexts(glob.Match),
	}, {
		signature: "to_boolean(string) bool",
		summary:   "the boolean that the word true or false names, in any case",
		run:       toBoolean,
	}, {
		signature: "base64_decode(string) string",
		summary:   "the text that a base64 string encodes",
		run: func(_ *Env, a arguments) (any, error) {
			decoded, err := base64.StdEncoding.DecodeString(a.text(0))
			return orError(string(decoded), err)
		},
	}, {
		signature: "base64_encode(string) string",
		summary:   "the text in base64",
		run:       onText(func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }),
	}, {
		signature: "path_canonicalize(string) string",
		summary:   "the shortest spelling of a path, without doubled slashes, . and ..",
		run:       onText(func(text string) string { return path.Join(text) }),
	}, {
		signature: "semver_compare(string, string) bool",
		summary:   "whether a semantic version lies in a range such as >=1.2.0 <2.0.0",
		run:       semverCompare,
	}, {
		signature: "random(string) string",
		summary:   "a random text that matches a regular expression",
		run:       func(_ *Env, a arguments) (any, error) { return orError(regen.Text(a.text(0))) },
		effects:   usesChance,
	}, {
		signature: "image_normalize(string) string",
		summary:   "an image reference with its registry and its tag or digest spelled out",
		run:       func(_ *Env, a arguments) (any, error) { return orError(NormalizeImage(a.text(0))) },
	}, {
		signature: "is_external_url(string) bool",
		summary:   "whether a URL's host has neither a loopback nor a private address",
		run:       isExternalURL,
		effects:   usesNetwork,
	}, {
		signature: "md5(string) string",
		summary:   "the MD5 digest of the text, in hexadecimal",
		run:       digest(md5.New),
	}, {
		signature: "sha1(string) string",
		summary:   "the SHA-1 digest of the text, in hexadecimal",
		run:       digest(sha1.New),
	}, {
		signature: "sha256(string) string",
		summary:   "the SHA-256 digest of the text, in hexadecimal",
		run:       digest(sha256.New),
	}}
}

// count cuts a number down to an int.
func count(value any) int { return int(max(min(toFloat(value), math.MaxInt32), -1)) }

func truncate(a arguments) any {
	text, left := a.text(0), count(a[1])
	for offset := range text {
		if left <= 0 {
			return text[:offset]
		}
		left--
	}
	return a[0]
}

func toBoolean(_ *Env, a arguments) (any, error) {
	word := strings.ToLower(a.text(0))
	if word != "true" && word != "false" {
		return nil, functionError("to_boolean", "lowercase argument must be 'true' or 'false' (provided: '%s')", a.text(0))
	}
	return word == "true", nil
}

func semverCompare(_ *Env, a arguments) (any, error) {
	inRange, err := semver.ParseRange(a.text(1))
	if err != nil {
		return nil, err
	}
	// Kyverno takes what is no version for 0.0.0, which lets any tag pass an upper bound.
	version, err := semver.Parse(a.text(0))
	if err != nil {
		return nil, functionError("semver_compare", "%q is not a semantic version: %w", a.text(0), err)
	}
	return inRange(version), nil
}

// NormalizeImage is the function image_normalize.
func NormalizeImage(image string) (string, error) {
	const defaultRegistry = "docker.io"
	first, _, nested := strings.Cut(image, "/")
	if !nested || (!strings.ContainsAny(first, ".:") && first != "localhost" && first == strings.ToLower(first)) {
		image = defaultRegistry + "/" + image
	}
	parsed, err := reference.Parse(image)
	if err != nil {
		return "", functionError("image_normalize",
			"bad image: %s, defaultRegistry: %s, enableDefaultRegistryMutation: true: %w", image, defaultRegistry, err)
	}
	switch parsed := parsed.(type) {
	case reference.Canonical:
		return parsed.Name() + "@" + parsed.Digest().String(), nil
	case reference.Tagged:
		return image, nil
	default:
		return image + ":latest", nil
	}
}

func isExternalURL(env *Env, a arguments) (any, error) {
	parsed, err := url.Parse(a.text(0))
	if err != nil {
		return nil, err
	}
	addresses, err := env.resolve(parsed.Hostname())
	internal := func(address netip.Addr) bool { return address.Unmap().IsLoopback() || address.Unmap().IsPrivate() }
	return orError(!slices.ContainsFunc(addresses, internal), err)
}

func (e *Env) resolve(host string) ([]netip.Addr, error) {
	if address, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{address}, nil
	}
	if host == "localhost" {
		return []netip.Addr{netip.IPv6Loopback()}, nil
	}
	if e == nil || e.Resolver == nil {
		return nil, fatalError{fmt.Errorf("lookup %s: %w: names are not resolved here", host, policy.ErrUnavailable)}
	}
	addresses, err := e.Resolver.LookupHost(e.context(), host)
	if err != nil {
		return nil, fatalError{err}
	}
	return addresses, nil
}

func digest(newHash func() hash.Hash) body {
	return onText(func(text string) string {
		sum := newHash()
		sum.Write([]byte(text))
		return hex.EncodeToString(sum.Sum(nil))
	})
}
