// Package page writes results as one HTML file that needs nothing else, for a reviewer to filter.
//
// The rows travel as JSON, and the page's script puts them into text nodes, a screenful at a
// time. So no text of a policy or an object is ever read as markup, and a large run opens at once.
package page

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Page is the outcome of one command. All its strings are plain text.
type Page struct {
	Title  string  `json:"-"`
	Status Outcome `json:"-"`
	// Summary, Warnings and Errors are the sentences above the chart.
	Summary, Warnings, Errors []string `json:"-"`
	// Outcomes are those that rows have, the worst first. That is the order of the chart and of the rows.
	Outcomes []Outcome `json:"outcomes"`
	Rows     []Row     `json:"rows"`
}

// Outcome is a class of rows, with a colour of its own in the chart.
type Outcome struct {
	Name string `json:"name"`
	Tone Tone   `json:"tone"`
}

// Tone is a colour, by what it means.
type Tone string

// The tones.
const (
	Bad     Tone = "bad"
	Broken  Tone = "broken"
	Warning Tone = "warning"
	Notice  Tone = "notice"
	Good    Tone = "good"
	Neutral Tone = "neutral"
)

// Row is one result or one difference.
type Row struct {
	// Outcome is the name of one of the page's.
	Outcome   string `json:"outcome"`
	Policy    string `json:"policy,omitempty"`
	Rule      string `json:"rule,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Subject   string `json:"subject,omitempty"`
	Message   string `json:"message,omitempty"`
	Source    string `json:"source,omitempty"`
	// Verdicts has one entry for a result, and one for each side of a comparison.
	Verdicts []Verdict `json:"verdicts,omitempty"`
	Exhibits []Exhibit `json:"exhibits,omitempty"`
}

// Verdict is what one side said.
type Verdict struct {
	Side     string          `json:"side,omitempty"`
	Decision policy.Decision `json:"decision,omitempty"`
	Action   policy.Action   `json:"action,omitempty"`
	Message  string          `json:"message,omitempty"`
	// Exhibits are what the side made, such as a patch.
	Exhibits []Exhibit `json:"exhibits,omitempty"`
}

// Exhibit is preformatted text, such as a witness.
type Exhibit struct {
	Title string `json:"title"`
	Text  string `json:"text"`
}

// YAML exhibits a value.
func YAML(title string, value any) Exhibit {
	text, err := doc.YAML(value)
	if err != nil {
		return Exhibit{Title: title, Text: err.Error()}
	}
	return Exhibit{Title: title, Text: strings.TrimSuffix(string(text), "\n")}
}

var (
	//go:embed page.html
	layout string
	//go:embed page.css
	style string
	//go:embed page.js
	script string
)

// Write writes the page.
func (p *Page) Write(w io.Writer) error {
	page, err := template.New("page").Parse(layout)
	if err != nil {
		return err
	}
	// A browser hashes the text with its line ends made alike, whatever a checkout did to them.
	css, js := strings.ReplaceAll(style, "\r", ""), strings.ReplaceAll(script, "\r", "")
	return page.Execute(w, struct {
		*Page
		Security string
		Style    template.CSS
		Script   template.JS
	}{
		Page: p, Style: template.CSS(css), Script: template.JS(js),
		Security: fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'",
			hashSource(css), hashSource(js)),
	})
}

// hashSource is how a Content-Security-Policy allows one inline text and no other.
func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
