package suite

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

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

// A file is known by its text, not by its documents, so that a broken one is reported and not passed over.
var (
	gatorSuite     = regexp.MustCompile(`(?m)^[\s{]*"?apiVersion"?:\s*["']?test\.gatekeeper\.sh/`)
	kyvernoTest    = regexp.MustCompile(`(?m)^kind:\s*["']?Test\b`)
	oldKyvernoTest = regexp.MustCompile(`(?ms)^policies:.*^results:`)
	// A contract's keys stand at the start of a line, unless it is JSON or in flow style.
	contractID    = regexp.MustCompile(`(?mi)^["']?policy[-_]?id["']?\s*:`)
	contractCases = regexp.MustCompile(`(?m)^["']?(cases|implementations)["']?\s*:`)
)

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
	switch {
	case err != nil:
		return 0, err
	case strings.Contains(text, "test.gatekeeper.sh") && gatorSuite.MatchString(text):
		return GatorSuite, nil
	case strings.Contains(text, "cli.kyverno.io/") && kyvernoTest.MatchString(text), name == "test" && oldKyvernoTest.MatchString(text):
		return KyvernoTest, nil
	case isContract(file, text):
		return Contract, nil
	default:
		return 0, nil
	}
}

func isContract(file, text string) bool {
	if !strings.Contains(text, "cases") && !strings.Contains(text, "implementations") {
		return false
	}
	if contractID.MatchString(text) && contractCases.MatchString(text) {
		return true
	}
	if !strings.Contains(text, "policyId") {
		return false
	}
	documents, _ := manifest.Parse(file, []byte(text)) // What does not parse has no keys.
	return slices.ContainsFunc(documents, func(document manifest.Document) bool {
		return document.Source.Object["policyId"] != nil && document.Source.Object["cases"] != nil
	})
}
