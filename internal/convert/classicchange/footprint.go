package classicchange

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/convert/classicchange/change"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/doc"
)

// places are parts of an object, each with all that is below it.
type places []doc.Path

func (p places) overlaps(other places) bool {
	return slices.ContainsFunc(p, func(a doc.Path) bool {
		return slices.ContainsFunc(other, func(b doc.Path) bool { return contains(a, b) || contains(b, a) })
	})
}

func contains(outer, inner doc.Path) bool {
	return len(outer) <= len(inner) && slices.Equal(outer, inner[:len(outer)])
}

// writtenBy returns what a JSON patch changes, the empty parents that it creates aside.
func writtenBy(patch *expr.Expr) places {
	var written places
	for node := range patch.Nodes() {
		if node.Op != expr.OpStruct {
			continue
		}
		fields := map[any]*expr.Expr{}
		for field := range slices.Chunk(node.Args, 2) {
			fields[field[0].Literal] = field[1]
		}
		if value := fields["value"]; value == nil || !value.Is(doc.Object{}) {
			written = append(written, knownPart(fields["path"]))
		}
		if from := fields["from"]; from != nil {
			written = append(written, knownPart(from))
		}
	}
	return written
}

// knownPart returns a JSON pointer as far as it is constant and leads through no list.
func knownPart(pointer *expr.Expr) doc.Path {
	computed := pointer.Op != expr.OpLiteral
	for pointer.Op == expr.OpBinary {
		pointer = pointer.Args[0]
	}
	text, _ := pointer.Literal.(string)
	keys := strings.Split(text, "/")[1:]
	if computed && len(keys) > 0 {
		keys = keys[:len(keys)-1]
	}
	var path doc.Path
	for _, key := range keys {
		if strings.Trim(key, "-0123456789") == "" {
			break
		}
		path = append(path, change.Unescape(key))
	}
	return path
}

// readBy returns what e reads of the object. It does not count asking whether there is a parent of one of created.
func readBy(e *expr.Expr, created places) places {
	if e.Op == expr.OpPresent {
		if path, ok := pathOf(e.Args[0]); ok && slices.ContainsFunc(created, func(child doc.Path) bool { return contains(path, child) }) {
			return nil
		}
	}
	if path, ok := pathOf(e); ok {
		return places{path}
	}
	var read places
	for _, arg := range e.Args {
		read = append(read, readBy(arg, created)...)
	}
	return read
}

// pathOf returns the place that e is, if it is one in the object.
func pathOf(e *expr.Expr) (doc.Path, bool) {
	key, isKey := e.Name, e.Op == expr.OpSelect
	if e.Op == expr.OpIndex {
		key, isKey = e.Args[1].Literal.(string)
	}
	if !isKey {
		return nil, e.IsIdent("object")
	}
	parent, ok := pathOf(e.Args[0])
	return parent.Child(key), ok
}
