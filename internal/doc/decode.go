package doc

import (
	"encoding/json"
	"fmt"
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	// MaxDepth is how deeply a document may nest.
	MaxDepth = 1000
	// TooDeep is the cause given for one that goes further.
	TooDeep = "nested deeper than the limit of 1000 levels"
)

// SyntaxError says where and why a text is not JSON.
type SyntaxError struct {
	Offset int
	Cause  string
}

func (e *SyntaxError) Error() string {
	return fmt.Sprintf("invalid JSON at byte %d: %s", e.Offset, e.Cause)
}

// Decode parses one JSON value. Its strings share text's memory.
func Decode(text string) (any, error) {
	d := NewDecoder(text)
	value := d.Value(nil)
	return value, d.Close()
}

// Decoder reads JSON piece by piece. It exists because decoding is most of an
// admission request's cost, and general decoders can neither pass over unread
// fields nor share the input's memory (see BenchmarkDecode).
//
// After the first error every method returns a zero value; Close reports it.
type Decoder struct {
	text  string
	pos   int
	depth int
	err   *SyntaxError
	// repeated is set once an object has had a key twice.
	repeated bool
	// Members wait on these stacks so that each map and list is allocated once, at its size.
	keys   []string
	values []any
}

// NewDecoder returns a decoder at the start of text.
func NewDecoder(text string) *Decoder { return &Decoder{text: text} }

// Reset points d at another text and keeps its buffers.
func (d *Decoder) Reset(text string) {
	*d = Decoder{text: text, keys: d.keys[:0], values: d.values[:0]}
}

// Close returns the first error, or one if text is left over.
func (d *Decoder) Close() error {
	if d.More() {
		d.fail("text after the value")
	}
	return d.Err()
}

// Err returns the first error.
func (d *Decoder) Err() error {
	if d.err != nil {
		return d.err
	}
	return nil
}

// More reports whether anything but white space is left.
func (d *Decoder) More() bool {
	d.peek()
	return d.pos < len(d.text)
}

// Offset is the position of the next byte to read.
func (d *Decoder) Offset() int { return d.pos }

// RepeatedKey reports whether an object that was decoded has a key twice. The last value counts.
func (d *Decoder) RepeatedKey() bool { return d.repeated }

// Value decodes the selected part of the next value. The rest is still checked.
func (d *Decoder) Value(selection *Selection) any { return d.value(selection.ofObject(), selection) }

func (d *Decoder) value(ofObject, ofList *Selection) any {
	switch d.peek() {
	case '{':
		return d.object(ofObject)
	case '[':
		return d.list(ofList)
	case '"':
		return d.quoted()
	case 't':
		d.literal("true")
		return true
	case 'f':
		d.literal("false")
		return false
	case 'n':
		d.literal("null")
		return nil
	default:
		return d.number()
	}
}

// Null consumes the next value if it is null.
func (d *Decoder) Null() bool {
	if d.peek() != 'n' {
		return false
	}
	d.literal("null")
	return true
}

// Object decodes the selected part of an object. Null reads as nil.
func (d *Decoder) Object(selection *Selection) Object {
	if d.Null() {
		return nil
	}
	return d.object(selection.ofObject())
}

// Text decodes a string. Null reads as "".
func (d *Decoder) Text() string {
	if d.Null() {
		return ""
	}
	return d.quoted()
}

// Fields calls read with each key of the next object; read must consume the value.
// Null reads as an empty object.
func (d *Decoder) Fields(read func(key string)) {
	if d.Null() {
		return
	}
	for more := d.open('{', '}'); more; more = d.next('}') {
		read(d.key())
	}
}

// Elements calls read for each element of the next list; read must consume it.
// Null reads as an empty list.
func (d *Decoder) Elements(read func()) {
	if d.Null() {
		return
	}
	for more := d.open('[', ']'); more; more = d.next(']') {
		read()
	}
}

// Skip checks the next value and returns its text.
func (d *Decoder) Skip() string {
	first := d.peek()
	start := d.pos
	switch first {
	case '{':
		for more := d.open('{', '}'); more; more = d.next('}') {
			d.scanString()
			d.expect(':')
			d.Skip()
		}
	case '[':
		for more := d.open('[', ']'); more; more = d.next(']') {
			d.Skip()
		}
	case '"':
		d.scanString()
	case 't', 'f', 'n':
		d.Value(nil)
	default:
		d.scanNumber()
	}
	return d.text[start:d.pos]
}

func (d *Decoder) object(selection *Selection) Object {
	firstKey, firstValue := len(d.keys), len(d.values)
	for more := d.open('{', '}'); more; more = d.next('}') {
		key := d.key()
		below, selected := selection.Field(key)
		if !selected {
			d.Skip()
			continue
		}
		value := d.Value(below)
		d.keys, d.values = append(d.keys, key), append(d.values, value)
	}
	object := make(Object, len(d.keys)-firstKey)
	for i, key := range d.keys[firstKey:] {
		object[key] = d.values[firstValue+i]
	}
	d.repeated = d.repeated || len(object) < len(d.keys)-firstKey
	d.keys, d.values = d.keys[:firstKey], d.values[:firstValue]
	return object
}

func (d *Decoder) list(selection *Selection) []any {
	first := len(d.values)
	for more := d.open('[', ']'); more; more = d.next(']') {
		value := d.value(selection, selection)
		d.values = append(d.values, value)
	}
	list := make([]any, len(d.values)-first)
	copy(list, d.values[first:])
	d.values = d.values[:first]
	return list
}

// open enters an object or list and reports whether it has a first member.
func (d *Decoder) open(opening, closing byte) bool {
	d.expect(opening)
	if d.peek() == closing {
		d.pos++
		return false
	}
	if d.depth++; d.depth > MaxDepth {
		d.fail(TooDeep)
	}
	return d.err == nil
}

// next moves past a member and reports whether another follows.
func (d *Decoder) next(closing byte) bool {
	if d.peek() == ',' {
		d.pos++
		return true
	}
	d.expect(closing)
	d.depth--
	return false
}

func (d *Decoder) key() string {
	key := d.quoted()
	d.expect(':')
	return key
}

func (d *Decoder) quoted() string {
	literal, plain := d.scanString()
	if d.err != nil {
		return ""
	}
	if plain || utf8.ValidString(literal) && !strings.Contains(literal, `\`) {
		return literal[1 : len(literal)-1]
	}
	var text string
	if err := json.Unmarshal([]byte(literal), &text); err != nil {
		d.fail(err.Error())
	}
	return text
}

// scanString returns a string with its quotes, and whether it is ASCII without escapes.
func (d *Decoder) scanString() (literal string, plain bool) {
	d.expect('"')
	text, start := d.text, d.pos-1
	plain = true
	for i := skipPlain(text, d.pos); i < len(text); i = skipPlain(text, i) {
		switch c := text[i]; {
		case c == '"':
			d.pos = i + 1
			return text[start:d.pos], plain
		case c >= utf8.RuneSelf:
			i++
		case c == '\\' && escapeLength(text[i:]) > 0:
			i += escapeLength(text[i:])
		default:
			d.pos = i
			d.fail("a control character or a bad escape in a string")
			return "", false
		}
		plain = false
	}
	d.fail("a string that does not end")
	return "", false
}

// skipPlain returns the first position from i on that holds a quote, a backslash,
// a control character or a byte beyond ASCII. It looks at eight bytes at once.
func skipPlain(text string, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(text); i += 8 {
		s := text[i : i+8]
		word := uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
			uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
		if found := (word | (word - ones*' ') | (word ^ ones*'"' - ones) | (word ^ ones*'\\' - ones)) & highs; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(text) && text[i] >= ' ' && text[i] < utf8.RuneSelf && text[i] != '"' && text[i] != '\\' {
		i++
	}
	return i
}

// escapeLength returns the length of the escape that starts text, or 0 if it is invalid.
func escapeLength(text string) int {
	if len(text) >= 2 && strings.IndexByte(`"\/bfnrt`, text[1]) >= 0 {
		return 2
	}
	if len(text) >= 6 && text[1] == 'u' && strings.Trim(text[2:6], "0123456789abcdefABCDEF") == "" {
		return 6
	}
	return 0
}

func (d *Decoder) number() any {
	literal, integral := d.scanNumber()
	if integral {
		if i, err := strconv.ParseInt(literal, 10, 64); err == nil {
			return i
		}
	}
	f, err := strconv.ParseFloat(literal, 64)
	if err != nil {
		d.fail("a number out of range")
	}
	return f
}

func (d *Decoder) scanNumber() (literal string, integral bool) {
	start := d.pos
	d.accept("-")
	if !d.accept("0") {
		d.digits()
	}
	end := d.pos
	if d.accept(".") {
		d.digits()
	}
	if d.accept("eE") {
		d.accept("+-")
		d.digits()
	}
	return d.text[start:d.pos], d.pos == end
}

func (d *Decoder) digits() {
	start := d.pos
	for d.pos < len(d.text) && d.text[d.pos]-'0' <= 9 {
		d.pos++
	}
	if d.pos == start {
		d.fail("expected a value")
	}
}

func (d *Decoder) accept(oneOf string) bool {
	if d.pos < len(d.text) && strings.IndexByte(oneOf, d.text[d.pos]) >= 0 {
		d.pos++
		return true
	}
	return false
}

func (d *Decoder) literal(word string) {
	if !strings.HasPrefix(d.text[d.pos:], word) {
		d.fail("expected " + word)
		return
	}
	d.pos += len(word)
}

func (d *Decoder) expect(c byte) {
	if d.peek() != c {
		d.fail("expected " + strconv.QuoteRune(rune(c)))
		return
	}
	d.pos++
}

// peek skips white space and returns the next byte, or 0 at the end.
func (d *Decoder) peek() byte {
	for ; d.pos < len(d.text); d.pos++ {
		if c := d.text[d.pos]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

// fail records the first error and jumps to the end, which stops every loop.
func (d *Decoder) fail(cause string) {
	if d.err == nil {
		d.err = &SyntaxError{Offset: d.pos, Cause: cause}
	}
	d.pos = len(d.text)
}
