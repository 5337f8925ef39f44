package report

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/policy"
)

// Format is a value of -o. It implements pflag.Value.
type Format string

// The output formats.
const (
	Text         Format = "text"
	JSONL        Format = "jsonl"
	JSON         Format = "json"
	SARIF        Format = "sarif"
	JUnit        Format = "junit"
	GitHub       Format = "github"
	PolicyReport Format = "policyreport"
	HTML         Format = "html"
)

// Formats lists the names of all formats.
func Formats() []string {
	return []string{string(Text), string(JSONL), string(JSON), string(SARIF), string(JUnit), string(GitHub), string(PolicyReport), string(HTML)}
}

// Set chooses the format by name.
func (f *Format) Set(name string) error {
	if !slices.Contains(Formats(), name) {
		return fmt.Errorf("not one of %s%s", strings.Join(Formats(), ", "), policy.Suggest(name, Formats()))
	}
	*f = Format(name)
	return nil
}

func (f *Format) String() string { return string(*f) }

// Type names the flag's value in help.
func (*Format) Type() string { return "format" }

// ShowsOnlyProblems reports whether the format leaves out what passed or was skipped.
func (f *Format) ShowsOnlyProblems() bool { return *f == Text || *f == SARIF || *f == GitHub }

// Report is the output of one command.
type Report struct {
	Records []Record `json:"results"`
	// Summary holds the command's counts by name.
	Summary map[string]int `json:"summary"`
	Changes []Change       `json:"changes,omitempty"`
}

// Write writes the report in format. Only text uses style.
func (r *Report) Write(w io.Writer, format Format, style Style) error {
	out := bufio.NewWriterSize(w, 64<<10)
	var err error
	switch format {
	case Text:
		err = r.writeText(out, style)
	case JSONL:
		err = WriteJSONL(out, r.Records)
	case JSON:
		whole := *r
		whole.Records = append([]Record{}, r.Records...)
		err = WriteJSON(out, whole)
	case SARIF:
		err = WriteJSON(out, r.sarif())
	case JUnit:
		err = r.writeJUnit(out)
	case GitHub:
		r.writeGitHub(out)
	case PolicyReport:
		err = WriteYAML(out, r.policyReports())
	case HTML:
		err = r.Page().Write(out)
	}
	if err != nil {
		return err
	}
	return out.Flush()
}

// WriteJSONL writes one value a line.
func WriteJSONL[T any](w io.Writer, values []T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	for i := range values {
		if err := encoder.Encode(&values[i]); err != nil {
			return err
		}
	}
	return nil
}

// WriteJSON writes one indented value.
func WriteJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// joinSet joins the parts that are not empty.
func joinSet(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}
