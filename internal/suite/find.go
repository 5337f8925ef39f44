package suite

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lazyregexp"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

// Format is a kind of test file.
type Format uint8

// The formats of test files.
const (
	KyvernoTest Format = iota + 1
	GatorSuite
	Contract
)

// File is a test file.
type File struct {
	Path   string
	Format Format
}

const gatorGroup, kyvernoGroup = "test.gatekeeper.sh", "cli.kyverno.io"

// A file is known by its text before its documents, so that a broken one is reported and not passed over.
var (
	gatorSuite     = matcher(`(?m)^[\s{]*"?apiVersion"?:\s*["']?test\.gatekeeper\.sh/`)
	kyvernoTest    = matcher(`(?m)^kind:\s*["']?Test\b`)
	oldKyvernoTest = matcher(`(?ms)^policies:.*^results:`)
	contractID     = matcher(`(?mi)^["']?policy[-_]?id["']?\s*:`)
	contractCases  = matcher(`(?m)^["']?(cases|implementations)["']?\s*:`)
)

// matcher compiles on first use, so that other commands do not pay for it as they start.
func matcher(expression string) func(text string) bool {
	compiled := lazyregexp.New(expression)
	return func(text string) bool { return compiled().MatchString(text) }
}

// Find returns the test files at and below paths, in hidden folders too.
func Find(paths ...string) ([]File, error) {
	var files []File
	var errs []error
	seen := map[string]bool{}
	for _, path := range paths {
		listing, err := manifest.ListAll(path)
		errs = append(errs, err)
		for _, file := range listing.Files {
			format, err := formatOf(file)
			switch {
			case err != nil:
				errs = append(errs, err)
			case format == 0 && !listing.Folder:
				errs = append(errs, policy.Diagnostic{Location: policy.Location{File: file}, Message: "not a Kyverno test, a gator Suite or a contract"})
			case format != 0 && !seen[filepath.Clean(file)]:
				seen[filepath.Clean(file)] = true
				files = append(files, File{Path: file, Format: format})
			}
		}
	}
	return files, errors.Join(errs...)
}

func formatOf(file string) (Format, error) {
	name := strings.ToLower(strings.TrimSuffix(filepath.Base(file), filepath.Ext(file)))
	if name == "kyverno-test" {
		return KyvernoTest, nil
	}
	text, err := manifest.ReadText(file)
	if err != nil {
		return 0, err
	}
	mentions := func(word string) bool { return strings.Contains(text, word) }
	// In JSON and in flow style, a key may stand anywhere in its line.
	has := func(wanted func(doc.Object) bool) bool {
		documents, _ := manifest.Parse(file, []byte(text)) // What does not parse has no keys.
		return slices.ContainsFunc(documents, func(document manifest.Document) bool { return wanted(document.Source.Object) })
	}
	switch {
	case mentions(gatorGroup) && (gatorSuite(text) || has(IsGatorSuite)):
		return GatorSuite, nil
	case mentions(kyvernoGroup+"/") && (kyvernoTest(text) || has(isKyvernoTest)), name == "test" && oldKyvernoTest(text):
		return KyvernoTest, nil
	case (mentions("cases") || mentions("implementations")) && (contractID(text) && contractCases(text) || mentions("policyId") && has(isContract)):
		return Contract, nil
	default:
		return 0, nil
	}
}

// IsGatorSuite reports whether object is a Suite.
func IsGatorSuite(object doc.Object) bool {
	return kube.KindOf(object).GroupKind() == schema.GroupKind{Group: gatorGroup, Kind: "Suite"}
}

func isKyvernoTest(object doc.Object) bool {
	return kube.KindOf(object).GroupKind() == schema.GroupKind{Group: kyvernoGroup, Kind: "Test"}
}

func isContract(object doc.Object) bool { return object["policyId"] != nil && object["cases"] != nil }
