package report

import (
	"strconv"
	"strings"
	"unicode"
)

// Style says how text is written.
type Style struct {
	Colour bool
	// Verbose also lists what passed or was skipped.
	Verbose bool
}

// Colour is an ANSI graphic mode.
type Colour string

// The colours of text output.
const (
	Red    Colour = "31"
	Green  Colour = "32"
	Yellow Colour = "33"
	Cyan   Colour = "36"
	Bold   Colour = "1"
	Faint  Colour = "2"
)

// Paint returns text in colour, if the style has colours.
func (s Style) Paint(colour Colour, text string) string {
	if !s.Colour || text == "" {
		return text
	}
	return "\x1b[" + string(colour) + "m" + text + "\x1b[0m"
}

// OneLine folds white space and escapes control characters, so that text from a
// policy or an object can neither drive the terminal nor fake a line of ours.
func OneLine(text string) string { return Printable(strings.Join(strings.Fields(text), " ")) }

// Printable is [OneLine] for a line whose spaces matter. It also breaks up
// the two marks by which a CI runner takes a line of a log for a command.
func Printable(line string) string {
	if rest, ok := strings.CutPrefix(strings.TrimSpace(line), "::"); ok && rest != "" && unicode.IsLetter(rune(rest[0])) {
		line = strings.Replace(line, "::", `:\x3a`, 1)
	}
	return escapeInLine(line)
}

// PrintableLines is [Printable] for text that an original tool prints on several lines.
func PrintableLines(text string) string {
	lines := strings.Split(strings.ReplaceAll(text, "\t", " "), "\n")
	for i, line := range lines {
		lines[i] = Printable(line)
	}
	return strings.Join(lines, "\n")
}

func escapeInLine(text string) string {
	// GitHub Actions and Azure Pipelines obey these marks anywhere in a line.
	text = strings.ReplaceAll(strings.ReplaceAll(text, "##[", `#\x23[`), "##vso[", `#\x23vso[`)
	var b strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// Count returns "1 policy" or "2,000 policies".
func Count(n int, singular string) string {
	digits := Number(n)
	switch {
	case n == 1:
		return digits + " " + singular
	case strings.HasSuffix(singular, "y"):
		return digits + " " + strings.TrimSuffix(singular, "y") + "ies"
	case strings.HasSuffix(singular, "ch"):
		return digits + " " + singular + "es"
	default:
		return digits + " " + singular + "s"
	}
}

// Number groups the digits of a count in threes.
func Number(n int) string {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
