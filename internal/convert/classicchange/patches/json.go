package patches

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/classicchange/change"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/schema"
)

// jsonReader reads one patchesJson6902. Kyverno substitutes variables in its text and
// parses it afterwards; here it is parsed with a token in the place of each variable.
type jsonReader struct {
	*Reader
	at        doc.Path
	variables []string
	token     *regexp.Regexp

	operations change.Operations
	// written is what the operations so far have put at some paths.
	written []writtenPlace
	// created are the paths of the parents that they have seen to, and shifted those of the lists whose elements they have moved.
	created, shifted [][]*expr.Expr
	// touched are the paths of all of them.
	touched [][]*expr.Expr
}

type writtenPlace struct {
	keys  []*expr.Expr
	value *expr.Expr
}

func hasPrefix(keys, prefix []*expr.Expr) bool {
	return len(keys) >= len(prefix) && slices.EqualFunc(keys[:len(prefix)], prefix, expr.Equal)
}

func among(keys []*expr.Expr, paths [][]*expr.Expr) bool {
	return slices.ContainsFunc(paths, func(path []*expr.Expr) bool { return slices.EqualFunc(path, keys, expr.Equal) })
}

// JSON reads the patchesJson6902 at a path of the policy.
func (r *Reader) JSON(at doc.Path, text string) change.Operations {
	j := &jsonReader{Reader: r, at: at, token: regexp.MustCompile(`__variable(\d+)__`)}
	var steps []map[string]yaml.Node
	if err := yaml.Unmarshal([]byte(j.tokenize(text)), &steps); err != nil {
		r.Refuse("computed-patch", at, "the patch is a list of operations only once its variables are substituted")
		return nil
	}
	if len(j.variables) > 0 {
		r.Quirk("patch-text", at, "Kyverno pastes a variable into the patch's text, where a quote or a colon breaks it; now it stays one value",
			FailedWith("failed to convert patchesJSON6902", "failed to decode patches"))
		r.noteSpelling(at)
	}
	for _, step := range steps {
		j.step(step)
	}
	for _, loop := range slices.Backward(r.Loops) {
		j.operations = j.operations.Repeat(loop)
	}
	return j.operations
}

// tokenize takes out each outermost variable.
func (j *jsonReader) tokenize(text string) string {
	var rest strings.Builder
	for {
		start := strings.Index(text, "{{")
		if start < 0 {
			return rest.String() + text
		}
		end, depth := start, 0
		for ; end < len(text) && (end == start || depth > 0); end++ {
			depth += strings.Count(text[end:end+1], "{") - strings.Count(text[end:end+1], "}")
		}
		if before, escaped := strings.CutSuffix(text[:start], `\`); escaped {
			start = len(before)
		}
		fmt.Fprintf(&rest, "%s__variable%d__", text[:start], len(j.variables))
		j.variables, text = append(j.variables, text[start:end]), text[end:]
	}
}

// text puts the variables back. Unless it stands alone and unquoted, a variable gives a string.
func (j *jsonReader) text(tokenized string, quoted bool) *expr.Expr {
	variable := j.Tree(j.at, j.token.ReplaceAllStringFunc(tokenized, func(token string) string {
		i, _ := strconv.Atoi(j.token.FindStringSubmatch(token)[1])
		return j.variables[min(i, len(j.variables)-1)]
	}))
	if !quoted {
		return variable.Expr()
	}
	return variable.Map(func(value *expr.Expr) query.Value {
		switch form := value.Form(); {
		case query.IsNull(value):
			value = expr.Lit("null")
		case form == schema.Object, form == schema.Map, form == schema.List:
			j.Refuse("computed-patch", j.at, "a variable puts the JSON text of a structure into a string of the patch")
		}
		return query.Of(expr.Call("string", value))
	}).Expr()
}

func (j *jsonReader) value(node *yaml.Node) *expr.Expr {
	switch node.Kind {
	case yaml.AliasNode:
		return j.value(node.Alias)
	case yaml.SequenceNode:
		var elements []*expr.Expr
		for _, element := range node.Content {
			elements = append(elements, j.value(element))
		}
		return expr.List(elements...)
	case yaml.MappingNode:
		var entries []expr.Entry
		for entry := range slices.Chunk(node.Content, 2) {
			entries = append(entries, expr.Entry{Key: j.text(entry[0].Value, true), Value: j.value(entry[1])})
		}
		return expr.Map(entries...)
	}
	if node.Style != 0 || j.token.MatchString(node.Value) {
		return j.text(node.Value, node.Style != 0)
	}
	if scalar, isScalar := readScalar(node.Value); isScalar {
		return expr.Lit(scalar)
	}
	return expr.Lit(node.Value)
}

// segments returns the keys and indexes of a JSON pointer.
func (j *jsonReader) segments(pointer string) []*expr.Expr {
	var keys []*expr.Expr
	for _, written := range strings.Split(pointer, "/")[1:] {
		key := j.text(change.Unescape(written), false)
		if index, err := strconv.Atoi(written); err == nil {
			key = expr.Lit(index)
		} else if key.Form() != schema.Integer {
			key = j.text(change.Unescape(written), true)
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		j.Refuse("computed-patch", j.at, "a whole path of the patch is a variable")
		return []*expr.Expr{expr.Lit("")}
	}
	return keys
}

// pointer is the text of a path. As in Kyverno, a computed key is not escaped.
func pointer(keys []*expr.Expr) *expr.Expr {
	path := expr.Lit("")
	for _, key := range keys {
		if key.Op == expr.OpLiteral || key.Form() == schema.Integer {
			path = change.Below(path, key)
		} else {
			path = expr.Add(path, expr.Lit("/"), key)
		}
	}
	return path
}

// current is what a path holds when the next operation is taken.
func (j *jsonReader) current(keys []*expr.Expr) *expr.Expr {
	value := j.Patched
	for i, key := range keys {
		if isIndex(key) && i < len(keys)-1 && among(keys[:i], j.shifted) {
			j.Refuse("shifting-index", j.at, "the patch reaches into an element of %s after it has moved the elements", pointer(keys[:i]))
		}
		value = j.below(value, key)
		for _, place := range j.written {
			if slices.EqualFunc(place.keys, keys[:i+1], expr.Equal) {
				value = place.value
			}
		}
	}
	return value
}

func (j *jsonReader) below(parent, key *expr.Expr) *expr.Expr {
	for _, loop := range j.Loops {
		if expr.Equal(key, loop.Index) && same(loop.Over, parent) {
			return loop.Element
		}
	}
	index, isNumber := key.Literal.(int64)
	switch {
	case isNumber && (parent.Form() == schema.Map || parent.Form() == schema.Object):
		return parent.Field(strconv.FormatInt(index, 10))
	case isNumber && index < 0:
		return parent.At(expr.Binary(expr.Size(parent.Or(expr.List())), "-", expr.Lit(-index)))
	case isNumber && index == 0 && change.NeverEmpty(parent):
		return parent.At(key).Value()
	}
	return parent.At(key)
}

func isIndex(key *expr.Expr) bool { return key.Form() == schema.Integer || key.Is("-") }

func (j *jsonReader) step(written map[string]yaml.Node) {
	op, keys, always := written["op"].Value, j.segments(written["path"].Value), expr.Lit(true)
	path, last := pointer(keys), keys[len(keys)-1]
	operand := written["value"]
	result := expr.None()
	switch op {
	case "add", "replace":
		result = j.value(&operand)
		if list := keys[:len(keys)-1]; op == "add" && last.Is("-") && j.mayRewrite(list) {
			keys, path, result = list, pointer(list), expr.Add(j.current(list).Or(expr.List()), expr.List(result))
		}
		if op == "add" {
			j.createParents(keys)
		} else if j.current(keys).Optional() {
			j.Quirk("replace-missing-key", j.at, "Kyverno fails a replace of a key that is missing; now the key is added", FailedWith("replace operation does not apply"))
		}
		j.operations = append(j.operations, change.Step(always, op, path, "value", result))
	case "remove":
		j.refuseRisingRemoval(last)
		j.operations = append(j.operations, change.Step(expr.Or(expr.Lit(among(keys, j.created)), j.current(keys).Present()), op, path, "", nil))
	case "copy", "move":
		from := j.segments(written["from"].Value)
		result = j.current(from).Value()
		j.operations = append(j.operations, change.Step(always, op, path, "from", pointer(from)))
		if op == "move" {
			j.record("remove", from, expr.None())
		}
	case "test":
		j.Refuse("patch-test", j.at, "a failed test is an error in a classic rule, and only skips the patch in CEL")
		j.operations = append(j.operations, change.Step(always, op, path, "value", j.value(&operand)))
		return
	default:
		j.Refuse("computed-patch", j.at, "the op of an operation is a variable")
		return
	}
	j.record(op, keys, result)
}

func (j *jsonReader) record(op string, keys []*expr.Expr, value *expr.Expr) {
	j.touched = append(j.touched, keys)
	switch last := keys[len(keys)-1]; {
	case last.Is("-"):
	case isIndex(last) && op != "replace":
		j.shifted = append(j.shifted, keys[:len(keys)-1])
	default:
		j.written = slices.DeleteFunc(j.written, func(place writtenPlace) bool { return hasPrefix(place.keys, keys) })
		j.created = slices.DeleteFunc(j.created, func(parent []*expr.Expr) bool { return hasPrefix(parent, keys) })
		j.written = append(j.written, writtenPlace{keys, value})
	}
}

// mayRewrite reports whether a list that may be missing can be written whole, with a new element.
// That is one operation in place of two, if no earlier one and no other turn has changed the list.
func (j *jsonReader) mayRewrite(list []*expr.Expr) bool {
	return len(list) > 0 && !isIndex(list[len(list)-1]) && j.current(list).Optional() &&
		!slices.ContainsFunc(j.touched, func(path []*expr.Expr) bool { return mayOverlap(path, list) }) &&
		!slices.ContainsFunc(j.Loops, func(loop change.Loop) bool {
			return !slices.ContainsFunc(list, func(key *expr.Expr) bool { return expr.Equal(key, loop.Index) })
		})
}

// mayOverlap is false of two paths that part at the names of two fields.
func mayOverlap(a, b []*expr.Expr) bool {
	for i := range min(len(a), len(b)) {
		if a[i].Op == expr.OpLiteral && b[i].Op == expr.OpLiteral && !isIndex(a[i]) && !expr.Equal(a[i], b[i]) {
			return false
		}
	}
	return true
}

// createParents does what Kyverno's add does of itself.
func (j *jsonReader) createParents(keys []*expr.Expr) {
	// What is known to be there has all its parents.
	known := len(keys) - 1
	for known > 0 && j.current(keys[:known]).Optional() {
		known--
	}
	for i := known + 1; i < len(keys); i++ {
		parent, empty := j.current(keys[:i]), expr.Map()
		if isIndex(keys[i]) {
			empty = expr.List()
		}
		if !among(keys[:i], j.created) {
			if isIndex(keys[i-1]) {
				j.notePadding(j.at)
			}
			j.operations = append(j.operations, change.Create(expr.Not(parent.Present()), pointer(keys[:i]), empty))
			j.created = append(j.created, keys[:i])
		}
	}
}

func (j *jsonReader) refuseRisingRemoval(index *expr.Expr) {
	if slices.ContainsFunc(j.Loops, func(loop change.Loop) bool { return !loop.Descending && expr.Equal(loop.Index, index) }) {
		j.Refuse("shifting-index", j.at, "the loop removes elements from first to last, so each removal moves the later ones: give it order: Descending")
	}
}
