package manifest

import (
	"strconv"
	"strings"

	yaml11 "go.yaml.in/yaml/v2"

	"sanmon.dev/sanmon/internal/doc"
)

// blockReader reads the YAML that kubectl and most charts write: ASCII, in block style, with
// one scalar a line. It is ten times as fast as the library (see BenchmarkYAML), which would
// otherwise take most of a large check's time. At anything else, errors included, it gives up
// and the library reads the document; FuzzBlockReader holds the two together.
type blockReader struct {
	rest string
	// line is the current one, from column indent on. At the end indent is -1.
	line   string
	indent int
	gaveUp bool
}

const (
	maxBlockIndent = 200
	// maxKeyLength is below the distance that YAML looks ahead for a key's colon.
	maxKeyLength = 1000
)

func readBlock(text string) (doc.Object, bool) {
	for i := range len(text) {
		if c := text[i]; c < ' ' && c != '\n' || c > '~' {
			return nil, false
		}
	}
	r := &blockReader{rest: text}
	if r.advance(); r.indent < 0 {
		return nil, false
	}
	object := r.mapping()
	return object, !r.gaveUp && r.indent < 0
}

// advance moves to the next line that is neither blank nor a comment.
func (r *blockReader) advance() {
	for r.indent = -1; r.rest != "" && !r.gaveUp; {
		var line string
		line, r.rest, _ = strings.Cut(r.rest, "\n")
		if r.line = strings.TrimLeft(line, " "); r.line != "" && r.line[0] != '#' {
			r.indent, r.line = len(line)-len(r.line), strings.TrimRight(r.line, " ")
			if r.indent > maxBlockIndent || isMarker(line) {
				r.giveUp()
			}
			return
		}
	}
}

func (r *blockReader) giveUp() { r.gaveUp, r.indent = true, -1 }

func (r *blockReader) atElement() bool { return r.line == "-" || strings.HasPrefix(r.line, "- ") }

func (r *blockReader) mapping() doc.Object {
	object := doc.Object{}
	for indent := r.indent; r.indent == indent && !r.gaveUp; {
		key, rest, ok := cutKey(r.line)
		if _, repeated := object[key]; !ok || repeated {
			r.giveUp()
			break
		}
		if rest != "" && rest[0] != '#' {
			object[key] = r.scalarLine(rest, indent)
			continue
		}
		switch r.advance(); {
		case r.indent >= indent && r.atElement():
			object[key] = r.list()
		case r.indent > indent:
			object[key] = r.mapping()
		default:
			object[key] = nil
		}
		if r.indent > indent {
			r.giveUp()
		}
	}
	return object
}

func (r *blockReader) list() []any {
	var list []any
	for indent := r.indent; r.indent == indent && r.atElement(); {
		rest := strings.TrimLeft(r.line[1:], " ")
		if _, _, isMapping := cutKey(rest); isMapping {
			r.indent, r.line = indent+len(r.line)-len(rest), rest
			list = append(list, r.mapping())
		} else {
			list = append(list, r.scalarLine(rest, indent))
		}
		if r.indent > indent {
			r.giveUp()
		}
	}
	return list
}

// scalarLine reads the value that ends the line. A deeper line after it would continue it.
func (r *blockReader) scalarLine(text string, indent int) any {
	value, ok := scalar(text)
	if r.advance(); !ok || r.indent > indent {
		r.giveUp()
	}
	return value
}

func cutKey(line string) (key, rest string, ok bool) {
	if key, rest, ok = cutQuoted(line); ok {
		ok = rest == ":" || strings.HasPrefix(rest, ": ")
		return key, strings.TrimLeft(strings.TrimPrefix(rest, ":"), " "), ok && len(line)-len(rest) < maxKeyLength
	}
	if key, rest, ok = strings.Cut(line, ": "); !ok {
		key, ok = strings.CutSuffix(line, ":")
	}
	if !ok || key == "<<" || len(key) >= maxKeyLength || strings.HasSuffix(key, " ") || strings.Contains(key, " #") || !startsPlain(key) {
		return "", "", false
	}
	return key, strings.TrimLeft(rest, " "), isPlainString(key)
}

// cutQuoted splits off a quoted scalar that needs no unescaping.
func cutQuoted(text string) (quoted, rest string, ok bool) {
	if text == "" || text[0] != '"' && text[0] != '\'' {
		return "", "", false
	}
	quoted, rest, ok = strings.Cut(text[1:], text[:1])
	return quoted, rest, ok && !strings.Contains(quoted, `\`)
}

func startsPlain(text string) bool {
	return text != "" && !strings.ContainsAny(text[:1], "[]{},#&*!|>'\"%@`?:") && text != "-" && !strings.HasPrefix(text, "- ")
}

func scalar(text string) (any, bool) {
	if quoted, rest, ok := cutQuoted(text); ok {
		return quoted, rest == "" || rest[0] == ' ' && strings.HasPrefix(strings.TrimLeft(rest, " "), "#")
	}
	text, _, _ = strings.Cut(text, " #")
	switch text = strings.TrimRight(text, " "); {
	case text == "{}":
		return doc.Object{}, true
	case text == "[]":
		return []any{}, true
	case text == "true", text == "false":
		return text == "true", true
	case !startsPlain(text), strings.Contains(text, ": "), strings.HasSuffix(text, ":"):
		return nil, false
	case isPlainString(text):
		return text, true
	}
	if number, err := strconv.ParseInt(text, 10, 64); err == nil && (text == "0" || text[0] > '0') {
		return number, true
	}
	var entry map[string]any
	if err := yaml11.Unmarshal([]byte("value: "+text), &entry); err != nil {
		return nil, false
	}
	value, err := fromYAML(entry["value"], 0)
	return value, err == nil
}

// isPlainString is true only of what YAML 1.1 cannot take for a number, a time, a boolean or null.
func isPlainString(text string) bool {
	if strings.ContainsAny(text[:1], "0123456789+-.") {
		return text == "." || strings.Trim(text, "0123456789abcdefABCDEFxXoO_+-.,: iInNtTzZ") != ""
	}
	if len(text) > len("false") {
		return true
	}
	switch strings.ToLower(text) {
	case "y", "yes", "n", "no", "true", "false", "on", "off", "null", "~":
		return false
	default:
		return true
	}
}
