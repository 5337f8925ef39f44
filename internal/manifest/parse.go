// Package manifest reads YAML and JSON files into documents that know their file and line.
package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"strings"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Document is one YAML or JSON document of any shape.
type Document struct {
	Value any
	// Source.Object is nil unless Value is an object.
	Source *policy.Source
	// Repeated reports a key that the document sets twice. The last value counts.
	Repeated *policy.Diagnostic
}

// chunk is the text of one document.
type chunk struct {
	text  string
	start policy.Location
	json  bool
}

// Parse returns the documents of one file, without the empty ones.
func Parse(file string, data []byte) ([]Document, error) {
	text := decodeText(data)
	if at := strings.IndexByte(text, 0); at >= 0 {
		return nil, faultAt(file, text[:at], "a NUL byte: the file is binary, or UTF-16 without a byte order mark; save it as UTF-8")
	}
	chunks, isJSON := splitJSON(file, text)
	if !isJSON {
		chunks = splitYAML(file, text)
	}

	documents, errs := make([]Document, len(chunks)), make([]error, len(chunks))
	var group errgroup.Group
	workers := min(runtime.GOMAXPROCS(0), len(chunks))
	for worker := range workers {
		group.Go(func() error {
			for i := worker; i < len(chunks); i += workers {
				documents[i], errs[i] = chunks[i].parse()
			}
			return nil
		})
	}
	_ = group.Wait() // Errors are in errs, in the file's order.

	kept := documents[:0]
	for _, document := range documents {
		if document.Value != nil {
			kept = append(kept, document)
		}
	}
	return kept, errors.Join(errs...)
}

// decodeText follows a byte order mark. Bytes that it cannot decode are left for the parser to report.
func decodeText(data []byte) string {
	if len(data) > 0 && data[0] >= utf8.RuneSelf {
		if decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data); err == nil {
			data = decoded
		}
	}
	// YAML takes a lone carriage return for a line break, and so must whatever splits documents and counts lines.
	text := strings.ReplaceAll(strings.ReplaceAll(string(data), "\r\n", "\n"), "\r", "\n")
	// Files that were joined with cat each bring their mark.
	return strings.ReplaceAll(text, "\n\ufeff", "\n")
}

// splitJSON splits a stream of JSON values. Anything else, flow-style YAML included, is left to YAML.
func splitJSON(file, text string) (chunks []chunk, ok bool) {
	if trimmed := strings.TrimSpace(text); !strings.HasPrefix(trimmed, "{") && !strings.HasPrefix(trimmed, "[") {
		return nil, false
	}
	decoder, line, counted := doc.NewDecoder(text), 1, 0
	for decoder.More() {
		line += strings.Count(text[counted:decoder.Offset()], "\n")
		counted = decoder.Offset()
		chunks = append(chunks, chunk{text: decoder.Skip(), start: policy.Location{File: file, Line: line}, json: true})
	}
	// One good value followed by a bad one is a broken stream, which YAML would explain badly.
	if failure, failed := errors.AsType[*doc.SyntaxError](decoder.Err()); failed {
		last := &chunks[len(chunks)-1]
		if last.text = text[counted:]; failure.Cause == doc.TooDeep {
			return chunks, true
		}
		return chunks, len(chunks) > 1 && failure.Offset > counted && strings.HasPrefix(last.text, "{")
	}
	return chunks, true
}

// splitYAML splits at document markers, which YAML allows nowhere else at a line's start.
func splitYAML(file, text string) []chunk {
	var chunks []chunk
	begin, offset := 0, 0
	start := policy.Location{File: file, Line: 1}
	for number, line := range numberedLines(text) {
		if isMarker(line) {
			chunks = append(chunks, chunk{text: text[begin:offset], start: start})
			begin, start = offset+len("---"), policy.Location{File: file, Line: number}
		} else if template, ok := strings.CutPrefix(line, "# Source: "); ok && file == StdinName && strings.TrimSpace(text[begin:offset]) == "" {
			// Helm names the template, which says more than a line of its piped output.
			begin, start = offset+len(line), policy.Location{File: strings.TrimSpace(template), Line: 1}
		} else if strings.HasPrefix(line, "%YAML") && strings.TrimSpace(text[begin:offset]) == "" {
			begin, start.Line = offset+len(line), number+1
		}
		offset += len(line)
	}
	return append(chunks, chunk{text: text[begin:], start: start})
}

func isMarker(line string) bool {
	return (strings.HasPrefix(line, "---") || strings.HasPrefix(line, "...")) &&
		(len(line) == 3 || strings.IndexByte(" \t\r\n", line[3]) >= 0)
}

func numberedLines(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.Lines(text) {
			if number++; !yield(number, line) {
				return
			}
		}
	}
}

func (c chunk) parse() (Document, error) {
	var document Document
	var err error
	if c.json {
		document.Value, document.Repeated, err = c.decodeJSON()
	} else {
		document.Value, document.Repeated, err = c.decodeYAML()
	}
	if err != nil {
		return Document{}, err
	}
	object, _ := document.Value.(doc.Object)
	document.Source = &policy.Source{Object: object, Location: c.at(c.firstLine()), Lines: c.lineFinder()}
	if strings.Contains(c.text, "{{") {
		if path := unrenderedField(object); path != nil {
			return Document{}, policy.Diagnostic{Location: document.Source.At(path), Message: path.String() + ": " + unrendered}
		}
	}
	return document, nil
}

func (c chunk) decodeJSON() (value any, repeated *policy.Diagnostic, err error) {
	decoder := doc.NewDecoder(c.text)
	value = decoder.Value(nil)
	if failure, ok := errors.AsType[*doc.SyntaxError](decoder.Close()); ok {
		return nil, nil, c.errorf(1+strings.Count(c.text[:failure.Offset], "\n"), "invalid JSON: %s", failure.Cause)
	}
	if decoder.RepeatedKey() {
		repeated = cmp.Or(c.repeatedKey(), new(c.errorf(1, "duplicate key")))
	}
	return value, repeated, nil
}

// firstLine is the first line that is neither blank nor a comment.
func (c chunk) firstLine() int {
	for number, line := range numberedLines(c.text) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			return number
		}
	}
	return 1
}

// at turns a line of the chunk into a location.
func (c chunk) at(line int) policy.Location {
	return policy.Location{File: c.start.File, Line: c.start.Line + line - 1}
}

func (c chunk) errorf(line int, format string, args ...any) policy.Diagnostic {
	return policy.Diagnostic{Location: c.at(line), Message: fmt.Sprintf(format, args...)}
}

// faultAt is a fault of the file at the end of the text before it.
func faultAt(file, before, message string) policy.Diagnostic {
	return policy.Diagnostic{Location: policy.Location{File: file, Line: 1 + strings.Count(before, "\n")}, Message: message}
}
