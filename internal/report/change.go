package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/pmezard/go-difflib/difflib"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Change is an object that policies mutated or, if Before is nil, generated.
type Change struct {
	Resource Resource `json:"resource"`
	// Source is where the object that set the change off was read.
	Source   policy.Location `json:"source,omitzero"`
	Policies []string        `json:"policies"`
	Before   doc.Object      `json:"-"`
	After    doc.Object      `json:"object"`
}

func (c Change) writeText(out io.Writer, style Style) error {
	label := "MUTATED"
	if c.Before == nil {
		label = "GENERATED"
	}
	fmt.Fprintln(out, joinSet("  ", style.Paint(Cyan, fmt.Sprintf("%-17s", label)), OneLine(c.Source.String()),
		style.Paint(Bold, OneLine(c.Resource.String())), style.Paint(Cyan, OneLine(strings.Join(c.Policies, ", ")))))
	if c.Before == nil {
		return nil
	}
	return WriteDiff(out, c.Before, c.After, style)
}

// WriteDiff shows, indented, how the YAML of two objects differs.
func WriteDiff(out io.Writer, before, after doc.Object, style Style) error {
	var sides [2][]string
	for i, object := range []doc.Object{before, after} {
		text, err := doc.YAML(object)
		if err != nil {
			return err
		}
		sides[i] = strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
	}
	write := func(colour Colour, mark string, lines []string) {
		for _, line := range lines {
			fmt.Fprintln(out, style.Paint(colour, "    "+mark+Printable(line)))
		}
	}
	for i, hunk := range difflib.NewMatcherWithJunk(sides[0], sides[1], false, nil).GetGroupedOpCodes(3) {
		if i > 0 {
			write(Faint, "...", []string{""})
		}
		for _, edit := range hunk {
			if edit.Tag == 'e' {
				write(Faint, "  ", sides[0][edit.I1:edit.I2])
				continue
			}
			write(Red, "- ", sides[0][edit.I1:edit.I2])
			write(Green, "+ ", sides[1][edit.J1:edit.J2])
		}
	}
	return nil
}

// WriteYAML writes values as a stream of YAML documents.
func WriteYAML[T any](w io.Writer, values []T) error {
	for _, value := range values {
		text, err := doc.YAML(value)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(w, "---\n%s", text); err != nil {
			return err
		}
	}
	return nil
}
